package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/saltweir/saltweir/internal/observe/masters"
	"github.com/saltweir/saltweir/report"
)

// Nearest returns the known word that was most likely meant, if any is near.
func Nearest(typed string, known []string) (string, bool) {
	if len(known) == 0 || typed == "" {
		return "", false
	}
	distance := func(word string) int {
		return levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(word))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if i := slices.IndexFunc(known, func(word string) bool { return strings.HasPrefix(word, typed) }); i >= 0 && distance(nearest) > 1 {
		return known[i], true
	}
	return nearest, distance(nearest) <= max(2, len(nearest)/3)
}

// Suggest completes an error about a mistyped word: with the nearest of the
// known ones, or with them all if none is near.
func Suggest(typed string, known []string) string {
	return suggest(typed, known, known)
}

func suggest(typed string, known, choices []string) string {
	if nearest, ok := Nearest(typed, known); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(choices) == 0 {
		return "there is none to choose from"
	}
	return "choose from " + some(choices)
}

// Place is a master in one pool.
type Place struct {
	Pool   string `json:"pool"`
	Master string `json:"master"`
}

// PoolNames lists the pools.
func PoolNames(status report.Status) (names []string) {
	for _, pool := range status.Pools {
		names = append(names, pool.Name)
	}
	return names
}

// InPool leaves only the named pool in status. An empty name leaves them all.
func InPool(status report.Status, name string) (report.Status, error) {
	if name == "" {
		return status, nil
	}
	i := slices.Index(PoolNames(status), name)
	if i < 0 {
		return status, fmt.Errorf("there is no pool %q; %s", name, Suggest(name, PoolNames(status)))
	}
	status.Pools = status.Pools[i : i+1]
	return status, nil
}

// MasterNames lists each master's address, and its name if it has one.
func MasterNames(status report.Status) (names []string) {
	for _, pool := range status.Pools {
		for _, m := range pool.Masters {
			names = append(names, m.Address)
			if !strings.Contains(m.Address, m.Name) {
				names = append(names, m.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// FindMaster returns the places of the one master that an operator means by
// its address, with or without the port, or by its name in the config.
func FindMaster(status report.Status, typed string) ([]Place, error) {
	addresses, known := masters.Find(status, typed)
	if len(addresses) > 1 {
		return nil, fmt.Errorf("%q is %d masters; give one of %s", typed, len(addresses), some(addresses))
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("there is no master %q; %s", typed, suggest(typed, known, MasterNames(status)))
	}
	// Another pool may list the same address under another name.
	var places []Place
	for _, pool := range status.Pools {
		if _, _, ok := lookUp(status, Place{pool.Name, addresses[0]}); ok {
			places = append(places, Place{pool.Name, addresses[0]})
		}
	}
	return places, nil
}

func lookUp(status report.Status, place Place) (report.PoolStatus, report.MasterStatus, bool) {
	for _, pool := range status.Pools {
		for _, m := range pool.Masters {
			if pool.Name == place.Pool && m.Address == place.Master {
				return pool, m, true
			}
		}
	}
	return report.PoolStatus{}, report.MasterStatus{}, false
}
