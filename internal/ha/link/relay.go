package link

import (
	"slices"

	"github.com/saltweir/saltweir/report"
)

// Describe adds to a status where jobs can be run, and which masters hold their pool's keys.
func (l *Links) Describe(status report.Status) report.Status {
	l.keys.describe(status)
	for i, pool := range status.Pools {
		anyMaster := slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Active })
		for _, from := range pool.Masters {
			for _, to := range pool.Masters {
				anyMaster = anyMaster && (!from.State.Live() || !to.Active || l.relays(from.Address, to.Address))
			}
		}
		status.Pools[i].AnyMaster = anyMaster
	}
	return status
}

// relays reports whether a job of one master reaches the minions of another, and its returns come back.
func (l *Links) relays(from, to string) bool {
	fromHears, on := l.relaysWith(from)
	toHears, _ := l.relaysWith(to)
	return on && (from == to || slices.Contains(fromHears, to) && slices.Contains(toHears, from))
}

// MarkRelayed returns a sink that passes all on to next, and says which publishes an engine will see to.
func (l *Links) MarkRelayed(next report.Sink) report.Sink {
	return func(event report.Event) {
		if p, ok := event.(*report.Publish); ok && p.Outcome == report.NoMinions {
			_, p.Relayed = l.relaysWith(p.Master)
		}
		next(event)
	}
}

// relaysWith returns the masters whose jobs a master hears, and whether it relays at all.
func (l *Links) relaysWith(name string) (peers []string, on bool) {
	if l.resuming(name) {
		return l.resumption.up[name].Hears, l.resumption.up[name].Relays
	}
	m := l.master(name)
	if m == nil || m.session.Load() == nil {
		return nil, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.heard, m.want.role.Relays && m.heard != nil
}
