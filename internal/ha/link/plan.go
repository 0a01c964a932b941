package link

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// plan is the connections that there should be.
type plan struct {
	masters map[string]assignment
	pairs   map[pair]bool
}

// assignment is how to reach a master's engine, and what to tell it.
type assignment struct {
	target engine.Target
	role   engine.Role
	// decided is false while a starting pool awaits its first verdicts. An engine that was
	// told "not active" then would fire two events at each restart of saltweir.
	decided bool
}

// pair is a master that copies, and the one that it copies from.
type pair struct{ puller, server string }

func makePlan(settings map[string]config.Link, status report.Status, timeout time.Duration) plan {
	p := plan{masters: map[string]assignment{}, pairs: map[pair]bool{}}
	for _, pool := range status.Pools {
		link, linked := settings[pool.Name]
		if !linked {
			continue
		}
		active := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Active })
		decided := active >= 0 || !slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.State == report.Unknown })
		for i, m := range pool.Masters {
			if _, earlier := p.masters[m.Address]; !earlier {
				p.masters[m.Address] = assignment{targetOf(m.Address, link, timeout), engine.Role{Active: i == active, Minions: pool.Subscribers}, decided}
			}
			for _, other := range pool.Masters {
				if other.Address != m.Address {
					p.pairs[pair{m.Address, other.Address}] = true
				}
			}
		}
	}
	return p
}
