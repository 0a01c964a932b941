// Package fanout hands each master's publishes to the subscribers placed on
// it: in order, once, and after a change of master no faster than that master
// signs minions in. It does no I/O, reads no clock and takes no lock.
package fanout

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
)

const (
	// ReplayWindow bounds the age of a publish that is delivered at a change of master.
	ReplayWindow = 5 * time.Second
	replayBytes  = 64 << 20
	// GraceTime is how long a job can be on its way out of a master.
	GraceTime = time.Second
)

// Conn is a subscriber's connection. A Hub calls only Queue and
// Abort, which must not block.
type Conn interface {
	Queue(parts ...[]byte)
	Flush()
	Abort(cause error)
}

// Publish is one message. All subscribers share its bytes.
type Publish struct {
	Topic    []byte // what subscriptions are matched against
	Wire     []byte
	Received time.Time
	serial   uint64
	ahead    bool
	parts    [1][]byte // Wire, as an argument list that is made once for all subscribers
}

// Delivery says how many subscribers were given a Publish.
type Delivery struct {
	*Publish
	Subscribers, Paced int
}

// Subscriber is one subscription.
type Subscriber struct {
	Conn   Conn
	id     string
	topics []string
	feed   *feed
	// last is the newest publish that it was given or came too late for. No
	// older one reaches it, so none is reordered or repeated.
	last uint64

	// After a planned move it can read its former master's publishes, until it is given one of the new or signs in.
	former *feed

	deferred bool
	staleKey bool // it must sign in before it can read its master's publishes
	held     []*Publish
	heldSize int64
	dirty    bool
}

// feed is one master's side of a Hub.
type feed struct {
	subscribers map[*Subscriber]struct{}
	recent      []*Publish
	recentSize  int
	lastPublish time.Time // that some subscriber was given
	graceEnd    time.Time
	pacer
}

// Hub serves one pool.
type Hub struct {
	maxHeld int64
	feeds   map[string]*feed
	byID    map[string][]*Subscriber
	topics  topics
	serial  uint64
	dirty   []*Subscriber
	keeping bool
}

// New returns a Hub that holds at most maxHeld bytes for a paced subscriber.
func New(maxHeld int64) *Hub {
	return &Hub{maxHeld: maxHeld, feeds: map[string]*feed{}, byID: map[string][]*Subscriber{}}
}

func (h *Hub) feed(master string) *feed {
	f := h.feeds[master]
	if f == nil {
		f = &feed{subscribers: map[*Subscriber]struct{}{}}
		h.feeds[master] = f
	}
	return f
}

// Join adds a subscriber to master, which may be "" for none. Its key is stale if
// it may hold another master's key.
func (h *Hub) Join(conn Conn, id, master string, staleKey bool) *Subscriber {
	s := &Subscriber{Conn: conn, id: id, feed: h.feed(master), last: h.serial, staleKey: staleKey}
	s.feed.subscribers[s] = struct{}{}
	if id != "" {
		h.byID[id] = append(h.byID[id], s)
	}
	return s
}

// Leave removes s.
func (h *Hub) Leave(s *Subscriber) {
	for len(s.topics) > 0 {
		h.Cancel(s, s.topics[0])
	}
	s.detach()
	if h.byID[s.id] = slices.DeleteFunc(h.byID[s.id], func(other *Subscriber) bool { return other == s }); len(h.byID[s.id]) == 0 {
		delete(h.byID, s.id)
	}
}

// detach drops what is held, which no key from another master could decrypt.
func (s *Subscriber) detach() {
	delete(s.feed.subscribers, s)
	if s.held != nil {
		s.feed.waiting--
	}
	s.feed, s.former, s.held, s.heldSize = nil, nil, nil, 0
}

// Publish hands p to master's subscribers, and keeps it briefly in case that
// master is about to take over.
func (h *Hub) Publish(master string, p *Publish) Delivery {
	h.serial++
	p.serial, p.parts[0] = h.serial, p.Wire
	f := h.feed(master)
	f.recent, f.recentSize = append(f.recent, p), f.recentSize+len(p.Wire)
	h.forget(f, p.Received)
	return h.deliver(f, p, p.Received)
}

// Give hands p to s alone, as a tcp master has, and reports whether it is paced.
func (h *Hub) Give(s *Subscriber, p *Publish) (paced bool) {
	h.serial++
	p.serial, p.parts[0] = h.serial, p.Wire
	d := Delivery{Publish: p}
	h.give(s, &d, p.Received)
	h.release(s.feed, p.Received)
	return d.Paced > 0
}

func (h *Hub) forget(f *feed, now time.Time) {
	for len(f.recent) > 0 && (!h.keeping && now.Sub(f.recent[0].Received) > ReplayWindow || f.recentSize > replayBytes && len(f.recent) > 1) {
		f.recentSize -= len(f.recent[0].Wire)
		f.recent[0], f.recent = nil, f.recent[1:]
	}
}

func (h *Hub) deliver(f *feed, p *Publish, now time.Time) Delivery {
	d := Delivery{Publish: p}
	if len(f.subscribers) == 0 && now.After(f.graceEnd) {
		return d
	}
	for s := range h.topics.match(p.Topic) {
		if s.feed == f {
			h.give(s, &d, now)
		} else if s.former == f && !s.deferred && s.held == nil && !now.After(f.graceEnd) && p.serial > s.last {
			s.last = p.serial
			d.Subscribers++
			h.send(s, p)
		}
	}
	h.release(f, now)
	return d
}

func (h *Hub) give(s *Subscriber, d *Delivery, now time.Time) {
	if d.serial <= s.last {
		return
	}
	d.Subscribers++
	if s.deferred {
		return
	}
	s.last, s.former, s.feed.lastPublish = d.serial, nil, now
	if !s.staleKey {
		h.send(s, d.Publish)
		return
	}
	d.Paced++
	if s.held == nil {
		s.feed.enqueue(s)
	} else if s.heldSize += int64(len(d.Wire)); s.heldSize > h.maxHeld {
		s.Conn.Abort(netio.Behind(h.maxHeld))
		return
	}
	s.held = append(s.held, d.Publish)
}

func (h *Hub) send(s *Subscriber, p *Publish) {
	s.Conn.Queue(p.parts[:]...)
	if !s.dirty {
		s.dirty = true
		h.dirty = append(h.dirty, s)
	}
}

// Move puts subscribers on master, and gives them what it has published after
// since, when their old master was last heard. With sharedKeys, the key that
// each holds is as good as it was, and so is whatever is held for it.
func (h *Hub) Move(subscribers []*Subscriber, master string, sharedKeys bool, since, now time.Time) []Delivery {
	f := h.feed(master)
	for _, s := range subscribers {
		held, size := s.held, s.heldSize
		s.detach()
		s.feed, s.staleKey = f, s.staleKey || !sharedKeys
		if f.subscribers[s] = struct{}{}; sharedKeys && held != nil {
			s.held, s.heldSize = held, size
			f.enqueue(s)
		}
	}
	var replayed []Delivery
	for _, p := range f.recent {
		if !p.Received.After(since) || now.Sub(p.Received) > ReplayWindow {
			continue
		}
		d := Delivery{Publish: p}
		for _, s := range subscribers {
			if s.wants(p.Topic) {
				h.give(s, &d, now)
			}
		}
		if d.Subscribers > 0 {
			replayed = append(replayed, d)
		}
	}
	h.release(f, now)
	return replayed
}

// MovePlanned is Move for a planned move between independent masters. A job that is
// already on its way out of the old one still reaches the minions that can
// read it: those known by id that have not begun to sign in anew.
func (h *Hub) MovePlanned(subscribers []*Subscriber, master string, sharedKeys bool, now time.Time) {
	former := make([]*feed, len(subscribers))
	for i, s := range subscribers {
		if !s.staleKey && (s.id != "" || sharedKeys) {
			former[i], s.feed.graceEnd = s.feed, now.Add(GraceTime)
		}
	}
	h.Move(subscribers, master, sharedKeys, now, now)
	for i, s := range subscribers {
		s.former = former[i]
	}
}

// SigningIn says that a sign-in of this id has arrived.
func (h *Hub) SigningIn(id string) {
	for _, s := range h.byID[id] {
		s.former = nil
	}
}

// TakeDirty returns the subscribers that have had something queued since the
// last call, for the caller to flush.
func (h *Hub) TakeDirty() []*Subscriber {
	dirty := h.dirty
	h.dirty = nil
	for _, s := range dirty {
		s.dirty = false
	}
	return dirty
}

// Dirty reports whether TakeDirty would return any.
func (h *Hub) Dirty() bool { return len(h.dirty) > 0 }

// Published notes a publish of master's that has bypassed the Hub.
func (h *Hub) Published(master string, now time.Time) { h.feed(master).lastPublish = now }

// LastPublish returns when one of master's publishes last went to a subscriber.
func (h *Hub) LastPublish(master string) time.Time {
	if f := h.feeds[master]; f != nil {
		return f.lastPublish
	}
	return time.Time{}
}
