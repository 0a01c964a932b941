// Package offenders names the addresses and minion ids that cause the most
// requests, connections and refusals. Metrics cannot: a label that a peer
// chooses would let any peer fill the memory.
package offenders

import (
	"net/netip"
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Tracker counts reports by address and by id. Its methods may be called from
// any goroutine.
type Tracker struct {
	started   time.Time
	addresses tallies[netip.Addr]
	ids       tallies[string]

	mu         sync.Mutex        // guards subscribed
	subscribed map[uint64]string // the id of each open subscription that has one, by serial
}

type tallies[K comparable] struct {
	requests, opened, refusals window[K]
	open                       census[K]
}

// New returns a Tracker that has counted nothing.
func New() *Tracker {
	return &Tracker{started: time.Now(), subscribed: map[uint64]string{}}
}

// Report is a report.Sink.
func (t *Tracker) Report(e report.Event) {
	switch e := e.(type) {
	case *report.Request:
		now := t.period()
		t.addresses.requests.add(e.Peer.Addr().Unmap(), now)
		t.ids.requests.add(e.MinionID, now)
	case *report.Refusal:
		now := t.period()
		t.addresses.refusals.add(e.Peer.Addr().Unmap(), now)
		t.ids.refusals.add(e.MinionID, now)
	case *report.Connection:
		address := e.Peer.Addr().Unmap()
		if e.Open {
			t.addresses.opened.add(address, t.period())
			t.addresses.open.add(address, 1)
		} else {
			t.addresses.open.add(address, -1)
		}
	case *report.Subscription:
		t.subscription(e)
	}
}

// subscription counts connections by id; only a subscriber's has one.
func (t *Tracker) subscription(s *report.Subscription) {
	t.mu.Lock()
	id, known := t.subscribed[s.Serial]
	// A known subscription that is open again has only changed master.
	opened, closed := s.Open && !known && s.MinionID != "", !s.Open && known
	if opened {
		t.subscribed[s.Serial] = s.MinionID
	} else if closed {
		delete(t.subscribed, s.Serial)
	}
	t.mu.Unlock()

	if opened {
		t.ids.opened.add(s.MinionID, t.period())
		t.ids.open.add(s.MinionID, 1)
	} else if closed {
		t.ids.open.add(id, -1)
	}
}

func (t *Tracker) period() int { return int(time.Since(t.started) / periodLength) }
