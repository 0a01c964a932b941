package link

import (
	"maps"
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

func makePlan(settings map[string]config.Link, status report.Status, landing map[string]bool, timeout time.Duration) plan {
	p := plan{masters: map[string]assignment{}, pairs: map[pair]bool{}}
	for _, pool := range status.Pools {
		link, linked := settings[pool.Name]
		if !linked {
			continue
		}
		group := groupOf(status, pool)
		active, decided := activeOf(group)
		var peers []report.MasterStatus
		minions := 0
		for _, member := range group {
			peers, minions = append(peers, member.Masters...), minions+member.Subscribers
		}
		for _, m := range pool.Masters {
			if _, earlier := p.masters[m.Address]; !earlier {
				p.masters[m.Address] = assignment{targetOf(m.Address, link, timeout), engine.Role{Active: m.Address == active, Minions: minions}, decided}
			}
			if pool.Policy != config.Lane {
				want := p.masters[m.Address]
				want.role.Relays = true
				want.role.Serves = want.role.Serves || m.Active
				want.role.Landing = want.role.Landing || m.Active && landing[pool.Name]
				p.masters[m.Address] = want
			}
			for _, other := range peers {
				if other.Address != m.Address {
					p.pairs[pair{m.Address, other.Address}] = true
				}
			}
		}
	}
	// A reload reaches the status before the settings, so a lane of a group may have no link yet.
	maps.DeleteFunc(p.pairs, func(two pair, _ bool) bool { _, linked := p.masters[two.server]; return !linked })
	p.countServers()
	return p
}

func (p plan) countServers() {
	for name, want := range p.masters {
		for other, theirs := range p.masters {
			if theirs.role.Serves && (other == name || p.pairs[pair{name, other}]) {
				want.role.Servers++
			}
		}
		p.masters[name] = want
	}
}

// groupOf returns, in order, the pools whose masters mirror those of pool.
func groupOf(status report.Status, pool report.PoolStatus) []report.PoolStatus {
	if pool.LinkGroup == "" {
		return []report.PoolStatus{pool}
	}
	return slices.DeleteFunc(slices.Clone(status.Pools), func(other report.PoolStatus) bool { return other.LinkGroup != pool.LinkGroup })
}

// activeOf returns the master that serves the first pool which has one.
func activeOf(group []report.PoolStatus) (master string, decided bool) {
	for _, pool := range group {
		if i := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Active }); i >= 0 {
			return pool.Masters[i].Address, true
		}
		if slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.State == report.Unknown }) {
			return "", false
		}
	}
	return "", true
}
