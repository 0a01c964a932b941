package console

import (
	"slices"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
)

// has takes a Place as a filter, in which an empty field selects all. What names
// no pool, or no master, concerns every one.
func (only Place) has(pool string, masters ...string) bool {
	return (only.Pool == "" || pool == "" || pool == only.Pool) &&
		(only.Master == "" || slices.Contains(masters, only.Master) || masters[0] == "")
}

// hasEvent is stricter than has, or a master's events would be lost among the fleet's.
func (only Place) hasEvent(e journal.Entry) bool {
	return (only.Pool == "" || e.Pool == only.Pool) && (only.Master == "" || slices.Contains([]string{e.Master, e.From, e.To}, only.Master))
}

func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

// Only narrows the lists. The verdict stays whole, so that no filter can make a fleet look safe.
func (o Overview) Only(only Place) Overview {
	o.Findings = keep(o.Findings, func(f findings.Finding) bool { return only.has(f.Pool, f.Master, f.Subject) })
	o.Standbys = keep(o.Standbys, func(s readiness.Standby) bool { return only.has(s.Pool, s.Address) })
	o.Pools = keep(o.Pools, func(p report.PoolStatus) bool { return only.has(p.Name, only.Master) })
	for i := range o.Pools {
		o.Pools[i].Masters = keep(o.Pools[i].Masters, func(m report.MasterStatus) bool { return only.has("", m.Address) })
	}
	o.Pools = keep(o.Pools, func(p report.PoolStatus) bool { return only.Master == "" || len(p.Masters) > 0 })
	return o
}

// DriftOf leaves the pairs that concern a master, or the pools of status. Two lanes' masters are listed under only one of them.
func DriftOf(drift mirror.Drift, status report.Status, only Place) mirror.Drift {
	drift.Pairs = keep(drift.Pairs, func(pair mirror.Pair) bool {
		return only.has("", pair.Masters[:]...) && slices.ContainsFunc(status.Pools, func(p report.PoolStatus) bool {
			return p.Name == pair.Pool || p.Policy == config.Lane &&
				slices.ContainsFunc(p.Masters, func(m report.MasterStatus) bool { return slices.Contains(pair.Masters[:], m.Address) })
		})
	})
	return drift
}
