package proxy

import (
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/placement"
	"github.com/saltweir/saltweir/report"
)

// place is the one place where a minion's master is chosen, for its requests
// and its subscription alike. It returns nil while no master serves.
func (pl *pool) place(id string, address netip.Addr) *master {
	switch {
	case len(pl.serving) == 0:
		return nil
	case len(pl.serving) == 1:
		return pl.serving[0]
	case pl.settings.PlaceBy != config.ByID || id == "":
		id = address.String()
	}
	return pl.serving[placement.Pick(pl.seats, placement.Key(id))]
}

// choose places a request, unless its connection is still with an earlier master.
func (pl *pool) choose(r *request) *master {
	c := r.client
	if r.Kind != report.KindEncrypted {
		return pl.place(r.MinionID, c.peer.Address.Addr())
	}
	if m := c.pinned; m == nil || !m.live() || m.falls != c.pinnedFalls || !slices.Contains(m.pools, pl) {
		if c.pinned = pl.place(r.MinionID, c.peer.Address.Addr()); c.pinned != nil {
			c.pinnedFalls = c.pinned.falls
		}
	}
	return c.pinned
}

// route queues r for its master, or holds it if there is none.
func (pl *pool) route(r *request, now time.Time) {
	r.master = pl.choose(r)
	if err := r.queue().Add(&r.ticket); err != nil {
		r.shed(err, now)
	} else if r.master != nil {
		r.master.dispatch(now)
	}
}

// reroute moves each waiting request whose master would now be another.
func (pl *pool) reroute(now time.Time) {
	var moving []*request
	for r := range pl.requests {
		if r.pool == pl && r.ticket.Waiting() && pl.choose(r) != r.master {
			moving = append(moving, r)
		}
	}
	slices.SortFunc(moving, func(a, b *request) int { return a.received.Compare(b.received) })
	for _, r := range moving {
		r.queue().Remove(&r.ticket)
		r.master = pl.choose(r)
		if err := r.queue().Add(&r.ticket); err != nil {
			r.shed(err, now)
		}
	}
	// Only now, so that admission picks among them all.
	for _, mb := range pl.members {
		mb.dispatch(now)
	}
}

// source returns the master whose publishes s should get.
func (pl *pool) source(s *subscriber) *master {
	m := pl.place(s.id, s.peer.Address.Addr())
	switch {
	case m == nil:
		return s.master // it may yet thaw, and nothing is better
	case pl.settings.Policy == config.Lane && !pl.ownsLane(m):
		return nil // the minion has that master's publishes from that master's lane
	}
	return m
}

// ownsLane reports whether the pool is a lane and m is its own master.
func (pl *pool) ownsLane(m *master) bool {
	if pl.settings.Policy != config.Lane {
		return false
	}
	mb := findMember(pl.members, m.name)
	return mb != nil && mb.first
}
