package proxy

import (
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/report"
	"github.com/saltweir/saltweir/proxy/internal/fanout"
)

// topicsTime is how long a minion with zmq_filtering is given to name its second topic.
const topicsTime = 250 * time.Millisecond

// returning keeps track of the zeromq minions that were present when saltweir
// last stopped. They take 1 to 11 s to subscribe again, and are then given what
// they missed. A minion that has itself just started must be given no old job:
// it is told from the others by signing in first.
type returning struct {
	awaited map[string]struct{} // by id, as the roster writes it
	until   time.Time
	late    map[*subscriber]time.Time // subscribed then, and not yet caught up
	serving map[*master]time.Time     // since when; zero for those of the first choice
}

// newReturning returns nil if nobody is awaited.
func (b *broadcast) newReturning(now time.Time) *returning {
	if b.settings.RestartReplay == 0 || !b.settings.SubscriberIDs || len(b.memory.Present) == 0 {
		return nil
	}
	r := &returning{
		awaited: make(map[string]struct{}, len(b.memory.Present)), until: now.Add(b.settings.RestartReplay),
		late: map[*subscriber]time.Time{}, serving: map[*master]time.Time{},
	}
	for _, id := range b.memory.Present {
		r.awaited[id] = struct{}{}
	}
	b.hub.Keep(true)
	return r
}

// cross takes an id off the list, and reports whether it was awaited.
func (r *returning) cross(id string) bool {
	if r == nil {
		return false
	}
	id = report.Text(id)
	_, awaited := r.awaited[id]
	delete(r.awaited, id)
	return awaited
}

// tookOver notes from when m's publishes count: the same as for the minions that were there at the change.
func (r *returning) tookOver(m *master, since, now time.Time) {
	if r == nil || m == nil {
		return
	}
	if oldest := now.Add(-fanout.ReplayWindow); since.Before(oldest) {
		since = oldest
	}
	if _, known := r.serving[m]; !known {
		r.serving[m] = since
	}
}

// keeps reports whether some minion may yet be given what m publishes now.
func (b *broadcast) keeps(m *master) bool {
	return b.returning != nil && (b.served == nil || slices.Contains(b.serving, m))
}

// catchUp gives each minion that has returned the publishes since its master began to serve.
func (b *broadcast) catchUp(now time.Time) {
	r := b.returning
	maps.DeleteFunc(r.serving, func(m *master, _ time.Time) bool { return !slices.Contains(b.serving, m) })
	for _, m := range b.serving {
		r.tookOver(m, b.reported.Time, now)
	}
	over := now.After(r.until)
	for s, subscribed := range r.late {
		switch outlet := b.joined[s]; {
		case outlet == nil:
		case over, s.master != nil && (outlet.TakesAll() || now.Sub(subscribed) >= topicsTime):
			b.hub.CatchUp(outlet, r.serving[s.master], now)
		default:
			continue
		}
		delete(r.late, s)
	}
	if over || len(r.awaited)+len(r.late) == 0 {
		b.returning = nil
		b.hub.Keep(false)
	}
}
