package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// Drift is how masters differ in what they serve. Its JSON form is served at
// /api/v1/drift, so its field names are a promise.
type Drift struct {
	Pairs []Pair `json:"pairs"` // every two masters that share a pool, or a Group of lanes
}

// Pair is two masters of a pool.
type Pair struct {
	Pool    string    `json:"pool"`
	Masters [2]string `json:"masters"`
	// Compared says that both are linked, and have been compared. If not, Reason says why, and Differences may be old or wanting.
	Compared    bool         `json:"compared"`
	Reason      string       `json:"reason,omitempty"`
	Count       int          `json:"count"`
	Differences []Difference `json:"differences"` // the oldest of Count, oldest first
}

// Difference is one thing on which a Pair differs.
type Difference struct {
	Kind   string    `json:"kind"`
	Env    string    `json:"env"`
	Path   string    `json:"path"`
	OnlyOn string    `json:"only_on"` // the one master that has it; empty if both have, differently
	Since  time.Time `json:"since"`
}

// String names the thing that differs: "file base:top.sls".
func (d Difference) String() string {
	if d.Env == "" {
		return d.Kind + " " + d.Path
	}
	return d.Kind + " " + d.Env + ":" + d.Path
}

// drift is one master's side of a Pair.
type drift struct {
	compared    bool
	count       int
	differences []difference
}

type difference struct {
	thing
	how   string
	since time.Time
}

type thing struct{ kind, env, path string }

// readDrift moves each time from the master's clock, which may be off, to saltweir's.
func readDrift(told engine.Drift, masterNow float64, at time.Time) drift {
	d := drift{compared: told.Compared, count: told.Count}
	for _, one := range head(told.Differences, maxListed) {
		d.differences = append(d.differences, difference{
			thing{text(one.Kind, report.MaxText), text(one.Env, report.MaxText), text(one.Path, maxSentence)},
			text(one.How, report.MaxText), at.Add(-span(masterNow - one.Since)),
		})
	}
	return d
}

// Drift lists each difference once for each pair.
func (t *Tracker) Drift(status report.Status) Drift {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := Drift{Pairs: []Pair{}}
	for _, pool := range status.Pools {
		group := Group(status, pool)
		for i, a := range pool.Masters {
			for _, b := range group.Masters[i+1:] {
				pair := Pair{Pool: pool.Name, Masters: [2]string{a.Address, b.Address}, Differences: []Difference{}}
				if HasLink(pool) {
					t.compare(&pair)
				} else {
					pair.Reason = fmt.Sprintf("pool %q has no link; set link.key_file, and run the engine on its masters", pool.Name)
				}
				all.Pairs = append(all.Pairs, pair)
			}
		}
	}
	return all
}

// compare takes both sides, since one whose engine has restarted has forgotten how old a difference is.
func (t *Tracker) compare(pair *Pair) {
	found := map[thing]Difference{}
	for i, here := range pair.Masters {
		m, there := t.master(here), pair.Masters[1-i]
		if !m.Up {
			pair.Reason = fmt.Sprintf("the link to %s is down: %s", here, cmp.Or(m.failure, "it is being dialled"))
		}
		// An engine keeps its last comparison when the tunnel is cut.
		side := m.drift[there]
		pair.Compared, pair.Count = pair.Compared || side.compared && m.sources[there].connected, max(pair.Count, side.count)
		for _, d := range side.differences {
			if other, both := found[d.thing]; !both || d.since.Before(other.Since) {
				found[d.thing] = Difference{d.kind, d.env, d.path, map[string]string{"only_here": here, "only_there": there}[d.how], d.since.UTC()}
			}
		}
	}
	for i, here := range pair.Masters {
		if from := t.master(here).sources[pair.Masters[1-i]]; pair.Reason == "" && from.problem != "" {
			pair.Reason = fmt.Sprintf("%s cannot reach %s: %s", here, pair.Masters[1-i], from.problem)
		}
	}
	if pair.Reason == "" && !pair.Compared {
		pair.Reason = "their engines have yet to do it, have lost each other, or have saltweir:drift turned off"
	}
	pair.Compared, pair.Count = pair.Reason == "", max(pair.Count, len(found))
	for _, d := range found {
		pair.Differences = append(pair.Differences, d)
	}
	slices.SortFunc(pair.Differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Since.Unix(), b.Since.Unix()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Env, b.Env), cmp.Compare(a.Path, b.Path))
	})
}
