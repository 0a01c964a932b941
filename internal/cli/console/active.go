package console

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/masters"
	"github.com/saltweir/saltweir/report"
)

// ErrNoneActive says that some minions can be reached from no master.
var ErrNoneActive = errors.New("no master is active")

// Active says where to run jobs. Its JSON form is a promise.
type Active struct {
	Master  string   `json:"master"`  // empty unless one master will do for every pool
	Masters []Place  `json:"masters"` // all that are active
	Chosen  []string `json:"-"`       // the addresses to print
	Caution string   `json:"-"`
}

// ActiveOf finds the one master whose jobs reach every pool's minions, or else all that are active.
func ActiveOf(status report.Status, all bool) (Active, error) {
	a := Active{Masters: []Place{}}
	var everyone, homes, lacking []string
	for _, pool := range status.Pools {
		for _, address := range masters.Active(pool) {
			a.Masters, homes = append(a.Masters, Place{pool.Name, address}), append(homes, fmt.Sprintf("%q on %s", pool.Name, address))
			if !slices.Contains(everyone, address) {
				everyone = append(everyone, address)
			}
		}
	}
	common := slices.Clone(everyone)
	for _, pool := range status.Pools {
		reaching := reach(status, pool)
		common = slices.DeleteFunc(common, func(address string) bool { return !slices.Contains(reaching, address) })
		if len(reaching) == 0 {
			lacking = append(lacking, fmt.Sprintf("in pool %q (%s)", pool.Name, roles(pool)))
		}
		if pool.Policy == config.Spread && len(reaching) > 1 && !all && !pool.AnyMaster {
			a.Caution = fmt.Sprintf("pool %q is spread over %d masters; unless they are a cluster, a job reaches only its own master's minions, and --all lists them",
				pool.Name, len(reaching))
		}
	}
	if len(common) > 0 {
		a.Master, a.Chosen = common[0], common[:1]
	}
	if all {
		a.Chosen = everyone
	}
	switch {
	case len(lacking) > 0 || len(everyone) == 0:
		return a, fmt.Errorf("%w %s; `saltweir status` says what to do", ErrNoneActive, strings.Join(lacking, ", nor "))
	case len(a.Chosen) == 0:
		return a, fmt.Errorf("the pools are on different masters: %s; pick one with --pool, or give --all", some(homes))
	}
	return a, nil
}

// reach returns the masters whose jobs reach a pool's minions. A lane's minions listen to the other lanes too.
func reach(status report.Status, pool report.PoolStatus) (addresses []string) {
	for _, other := range status.Pools {
		if other.Name == pool.Name || other.Policy == config.Lane && pool.Policy == config.Lane {
			addresses = append(addresses, masters.Active(other)...)
		}
	}
	return addresses
}

func roles(pool report.PoolStatus) string {
	if len(pool.Masters) == 0 {
		return "no master's name resolves"
	}
	var said []string
	for _, m := range pool.Masters {
		said = append(said, m.Address+" "+masters.Role(m))
	}
	return some(said)
}
