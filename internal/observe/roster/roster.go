// Package roster knows which minions there are, and which of them are connected.
//
// Ids are kept as report.Text makes them, so every id that leaves the package
// is safe to show.
package roster

import (
	"net/netip"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/internal/state/store"
	"github.com/saltweir/saltweir/report"
)

// Options are a Roster's settings.
type Options struct {
	Grace        time.Duration // from a minion's leaving until it is lost
	StartupGrace time.Duration // for those present in the last run to come back
	ForgetAfter  time.Duration // of absence; 0 is never
	MaxMinions   int
	// Named holds the pools whose subscribers give their id. In any other,
	// presence cannot be known.
	Named map[string]bool
}

// Roster is safe for concurrent use. It has no goroutine and reads no clock.
type Roster struct {
	opts Options

	index index

	// mu guards the rest. The data path takes it, so work on many minions lets
	// go of it between them.
	mu       sync.Mutex
	minions  map[string]*minion // verified, or subscribed just now
	subs     map[uint64]*subscription
	unread   map[place]unread // tcp subscriptions whose id saltweir has no key to read
	counts   Counts
	entered  uint64
	added    []*minion // verified, and not yet in the index
	unsaved  []*minion
	moved    []*minion // whose change of master is yet to be saved
	unshown  []*minion
	cloned   map[*minion]struct{} // those that may be subscribed from two addresses
	turnedAt time.Time            // when a minion last found the roster full

	clock    time.Duration // the time for which saltweir has been running, less its stalls
	settling timers[*subscription]
	restored timers[*minion]
	leaving  timers[*minion]
	review   timers[*minion] // due at once

	vouchedUntil time.Duration
}

// minion has its flags side by side, which keeps it within 256 bytes.
type minion struct {
	id   string
	subs []*subscription
	left time.Duration // when a subscription of it last ended

	presence     presence
	verified     bool // a master is known to have accepted it; only then is it in the roster
	unsaved      bool // it is in Roster.unsaved
	moved        bool // it is in Roster.moved
	vouched      bool // the other host of a pair has it
	shownPresent bool
	shownSince   int64
	savedRequest int64 // LastRequest as it was last saved
	facts
}

// facts is a minion's record in the state file. Times are Unix milliseconds.
type facts struct {
	Present        bool           `json:"present,omitempty"`
	Since          int64          `json:"since,omitempty"`
	Pool           string         `json:"pool"`
	Master         string         `json:"master,omitempty"`
	Address        netip.Addr     `json:"address"`
	Version        int            `json:"version,omitempty"`
	Fingerprint    string         `json:"key,omitempty"`
	FingerprintPEM string         `json:"pem,omitempty"`
	Refused        report.Outcome `json:"refused,omitempty"` // the answer to its own key, if it is no longer accepted
	LastSignIn     int64          `json:"sign_in,omitempty"`
	LastRequest    int64          `json:"request,omitempty"`
}

// place is all that tells of whom a subscription without an id may be.
type place struct {
	pool    string
	address netip.Addr
}

type unread struct {
	count  int
	newest time.Duration // when it opened
}

type subscription struct {
	serial  uint64
	minion  *minion // nil if it gave no id
	slot    int     // its place in minion.subs; -1 once closed
	pool    string
	master  string
	address netip.Addr
	opened  time.Duration
	settled bool
	unread  bool
}

// New returns the roster that stored holds.
func New(opts Options, stored store.Contents) *Roster {
	r := &Roster{
		opts:    opts,
		minions: make(map[string]*minion, len(stored[store.Roster])),
		subs:    map[uint64]*subscription{},
		unread:  map[place]unread{},
		cloned:  map[*minion]struct{}{},
	}
	for id, f := range store.Records[facts](stored, store.Roster) {
		// A pool that no longer names its subscribers cannot say that one is lost.
		f.Present = f.Present && opts.Named[f.Pool]
		m := &minion{id: id, verified: true, facts: f, shownPresent: f.Present, shownSince: f.Since, savedRequest: f.LastRequest}
		if f.Present {
			m.presence = presence{present: true, lostAt: opts.StartupGrace}
			r.restored.add(opts.StartupGrace, m)
			r.counts.Present++
		}
		r.minions[id] = m
		r.index.sorted = append(r.index.sorted, m)
	}
	r.counts.Known = len(r.minions)
	return r
}

// Report is the roster's report.Sink.
func (r *Roster) Report(event report.Event) {
	switch e := event.(type) {
	case *report.Request:
		if e.MinionID == "" {
			return
		}
		// Before protocol 3 a master does not read the id of an encrypted request.
		if e.Verified && (e.Kind == report.KindSignIn || e.Version >= 3) {
			r.served(e)
		} else if e.Outcome == report.Pending || e.Outcome == report.Rejected {
			r.refused(e)
		}
	case *report.Subscription:
		r.subscription(e)
	}
}

// A busy minion's last request is saved no more often than this, and at a clean stop.
const saveRequestEvery = 10 * time.Minute

func (r *Roster) served(e *report.Request) {
	id, now := report.Text(e.MinionID), e.Received.UnixMilli()
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.minions[id]
	if m == nil || !m.verified {
		if r.counts.Known >= r.opts.MaxMinions {
			r.turnedAt = e.Received
			return
		}
		m = r.enter(id, m)
	}
	if m.Version != e.Version || m.Refused != "" {
		m.Version, m.Refused = e.Version, ""
		r.touch(m)
	}
	if m.presence.settled == 0 {
		r.seenAt(m, e.Pool, e.Master, e.Peer.Addr())
	}
	if e.Kind == report.KindSignIn {
		m.Fingerprint, m.FingerprintPEM, m.LastSignIn = e.Fingerprint.Body, e.Fingerprint.PEM, now
		r.touch(m)
	}
	if m.LastRequest = max(m.LastRequest, now); m.LastRequest-m.savedRequest > saveRequestEvery.Milliseconds() {
		r.touch(m)
	}
}

func (r *Roster) seenAt(m *minion, pool, master string, address netip.Addr) {
	if m.Pool != pool || m.Address != address {
		r.touch(m)
	} else if m.Master != master && !m.moved {
		m.moved, r.moved = true, append(r.moved, m)
	}
	m.Pool, m.Master, m.Address = pool, master, address
}

// enter puts an id in the roster. m is its subscriber so far, if it has one.
func (r *Roster) enter(id string, m *minion) *minion {
	if m == nil {
		m = &minion{id: id}
		r.minions[id] = m
	} else {
		r.counts.Unverified--
		r.review.add(0, m)
	}
	m.verified = true
	r.counts.Known++
	r.entered++
	r.added = append(r.added, m)
	return m
}

// refused notes that a master has turned a minion's own key away. Another key
// under its id says nothing about the minion.
func (r *Roster) refused(e *report.Request) {
	id := report.Text(e.MinionID)
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.minions[id]; m != nil && m.verified && m.Fingerprint == e.Fingerprint.Body && m.Refused != e.Outcome {
		m.Refused = e.Outcome
		r.touch(m)
	}
}

func (r *Roster) subscription(e *report.Subscription) {
	id := report.Text(e.MinionID)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch s := r.subs[e.Serial]; {
	case s == nil && e.Open:
		r.subscribe(id, e)
	case s != nil && e.Open:
		s.master = e.Master
		if s.minion != nil && s.settled {
			r.locate(s.minion)
		}
	case s != nil:
		r.unsubscribe(s)
	}
}

func (r *Roster) subscribe(id string, e *report.Subscription) {
	s := &subscription{serial: e.Serial, pool: e.Pool, master: e.Master, address: e.Peer.Addr(), opened: r.clock}
	r.subs[e.Serial] = s
	if id == "" {
		r.counts.Unnamed++
		if s.unread = transports.Named(e.Transport).PerMinion; s.unread {
			at := place{s.pool, s.address}
			r.unread[at] = unread{r.unread[at].count + 1, r.clock}
		}
		return
	}
	m := r.minions[id]
	if m == nil {
		m = &minion{id: id}
		r.minions[id] = m
		r.counts.Unverified++
	}
	s.minion, s.slot = m, len(m.subs)
	m.subs = append(m.subs, s)
	m.presence.open++
	r.settling.add(r.clock+settleTime, s)
}

func (r *Roster) unsubscribe(s *subscription) {
	delete(r.subs, s.serial)
	m := s.minion
	if m == nil {
		r.counts.Unnamed--
		if at := (place{s.pool, s.address}); s.unread {
			if u := r.unread[at]; u.count > 1 {
				r.unread[at] = unread{u.count - 1, u.newest}
			} else {
				delete(r.unread, at)
			}
		}
		return
	}
	last := len(m.subs) - 1
	m.subs[s.slot] = m.subs[last]
	m.subs[s.slot].slot = s.slot
	m.subs[last], m.subs = nil, m.subs[:last]
	s.slot, m.left = -1, r.clock

	graceBegan := m.presence.leave(s.settled, r.clock, r.opts.Grace)
	switch {
	case !m.verified && last == 0:
		delete(r.minions, m.id)
		r.counts.Unverified--
	case !m.verified:
	case graceBegan:
		r.leaving.add(m.presence.lostAt, m)
	case last == 0:
		r.review.add(0, m)
	case s.settled:
		r.locate(m)
	}
}

// mayBeUnread reports whether m may be subscribed without its id being known,
// as when a master refuses saltweir's identity. A subscription that is much
// older than the end of m's own is another minion's.
func (r *Roster) mayBeUnread(m *minion) bool {
	u, ok := r.unread[place{m.Pool, m.Address}]
	return ok && u.newest >= m.left-cloneAfter
}

// maxListed bounds the subscriptions of one id that are looked at, since a peer
// can open thousands under it.
const maxListed = 16

func (m *minion) listed() []*subscription { return m.subs[:min(len(m.subs), maxListed)] }

// locate takes a minion's whereabouts from its oldest subscription, so that a
// later claim to its id does not move it.
func (r *Roster) locate(m *minion) {
	var oldest *subscription
	for _, s := range m.listed() {
		if s.settled && (oldest == nil || s.serial < oldest.serial) {
			oldest = s
		}
	}
	if !m.verified || oldest == nil {
		return
	}
	r.seenAt(m, oldest.pool, oldest.master, oldest.address)
	if len(m.addresses(r.clock)) > 1 {
		r.cloned[m] = struct{}{}
	}
}

func (r *Roster) touch(m *minion) {
	if !m.unsaved {
		m.unsaved = true
		r.unsaved = append(r.unsaved, m)
	}
}
