package fanout

import "time"

const (
	// minWindow takes a slow master, at 20 sign-ins a second, a third of a minion's patience.
	minWindow = 32
	// A minion starts its sign-in about 100 ms after the publish. One that has
	// not after leaseTime is taken to need none, as with a cluster's shared key.
	leaseTime = 500 * time.Millisecond
	// maxLease keeps publishes moving even if the master's backlog never clears.
	maxLease = 5 * time.Second
)

// pacer releases the subscribers whose key is stale. A publish that a minion cannot decrypt
// makes it sign in, and if it runs out of tries it loses the job. So each
// release takes a lease, each sign-in that the master answers ends one, and
// only a window of leases is out at a time.
type pacer struct {
	line    []*Subscriber // may still list some that were released or have left
	waiting int
	leases  []time.Time // oldest first
	window  int
	// The sign-ins answered and the leases that lapsed, since the time counted.
	answered, lapsed int
	counted          time.Time
}

func (p *pacer) enqueue(s *Subscriber) {
	p.line = append(p.line, s)
	p.waiting++
}

func (h *Hub) release(f *feed, now time.Time) {
	for len(f.line) > 0 && len(f.leases) < max(f.window, minWindow) {
		s := f.line[0]
		f.line[0], f.line = nil, f.line[1:]
		if s.feed == f && s.held != nil {
			f.leases = append(f.leases, now)
			h.unhold(s)
			f.lastPublish = now
		}
	}
}

func (h *Hub) unhold(s *Subscriber) {
	if s.held != nil {
		s.feed.waiting--
	}
	for _, p := range s.held {
		h.send(s, p)
	}
	s.staleKey, s.former, s.held, s.heldSize = false, nil, nil, 0
}

// Rekey says that all of master's subscribers must sign in again.
func (h *Hub) Rekey(master string) {
	for s := range h.feed(master).subscribers {
		s.staleKey = true
		s.dropAhead()
	}
}

// SignedIn says that master has answered a sign-in.
func (h *Hub) SignedIn(master, id string, accepted bool, now time.Time) {
	f := h.feeds[master]
	if f == nil {
		return
	}
	f.answered++
	if len(f.leases) > 0 {
		f.leases = f.leases[1:]
	}
	if accepted {
		for _, s := range h.byID[id] {
			if s.feed == f {
				s.dropAhead()
				h.unhold(s)
			}
		}
	}
	h.release(f, now)
}

// Tick lets time pass. backlog says how many sign-ins wait for a master.
func (h *Hub) Tick(now time.Time, backlog func(master string) int) {
	for master, f := range h.feeds {
		h.forget(f, now)
		f.expire(now, backlog(master))
		h.release(f, now)
		if len(f.subscribers) == 0 && len(f.recent) == 0 && now.After(f.graceEnd) && now.Sub(f.lastPublish) > ReplayWindow {
			delete(h.feeds, master)
		}
	}
}

func (p *pacer) expire(now time.Time, backlog int) {
	keepsUp := backlog < minWindow/2
	for len(p.leases) > 0 {
		if age := now.Sub(p.leases[0]); age < leaseTime || age < maxLease && !keepsUp {
			break
		}
		p.leases = p.leases[1:]
		if keepsUp {
			p.lapsed++
			p.window = max(p.window, minWindow) + 1 // doubles with each round that needs no sign-in
		}
	}
	// The window is what the master gets through in about half a second.
	if now.Sub(p.counted) >= time.Second {
		if p.lapsed == 0 || !keepsUp {
			p.window = p.answered / 2
		}
		p.answered, p.lapsed, p.counted = 0, 0, now
	}
}

// Paced returns how many subscribers wait for a publish.
func (h *Hub) Paced() (n int) {
	for _, f := range h.feeds {
		n += f.waiting
	}
	return n
}

// Pacing reports whether some of master's subscribers wait for a publish, or
// have just been given one that makes them sign in.
func (h *Hub) Pacing(master string) bool {
	f := h.feeds[master]
	return f != nil && (f.waiting > 0 || len(f.leases) > 0)
}
