package fanout

import (
	"iter"
	"slices"
	"time"
)

// Keep has the Hub keep publishes past ReplayWindow for CatchUp, or stop that.
// The bound on their bytes still holds, and the oldest go first.
func (h *Hub) Keep(on bool) { h.keeping = on }

// Trim drops what was kept from before a time, but for each master's last such
// publish: the other host of a pair may name that one as the last that it gave.
func (h *Hub) Trim(before time.Time) {
	for _, f := range h.feeds {
		for len(f.recent) > 1 && f.recent[1].Received.Before(before) {
			f.recentSize -= len(f.recent[0].Wire)
			f.recent[0], f.recent = nil, f.recent[1:]
		}
	}
}

// Recent returns what is kept of master's publishes, oldest first.
func (h *Hub) Recent(master string) []*Publish { return h.feed(master).recent }

// Subscribers yields them all.
func (h *Hub) Subscribers() iter.Seq[*Subscriber] {
	return func(yield func(*Subscriber) bool) {
		for _, f := range h.feeds {
			for s := range f.subscribers {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// Defer has s given nothing until CatchUp. Its topics come one by one, and what
// it missed under each must be merged into one order.
func (s *Subscriber) Defer() { s.deferred = true }

// Unsent returns the first publish that is held for s, or that is among the bytes which its connection has queued.
func (s *Subscriber) Unsent(queued int64) (first *Publish) {
	if i := slices.IndexFunc(s.held, func(p *Publish) bool { return !p.ahead }); i >= 0 {
		return s.held[i]
	}
	for _, p := range slices.Backward(s.feed.recent) {
		if queued <= 0 {
			break
		}
		if p.serial <= s.last && s.wants(p.Topic) {
			first, queued = p, queued-int64(len(p.Wire))
		}
	}
	return first
}

// TakesAll reports whether s has subscribed to every topic.
func (s *Subscriber) TakesAll() bool { return slices.Contains(s.topics, "") }

// CatchUp gives a deferred s what its master has published after since: as much
// of the newest as leaves room in its queue for what follows.
func (h *Hub) CatchUp(s *Subscriber, since, now time.Time) {
	var missed []*Publish
	room := h.maxHeld / 2
	for _, p := range slices.Backward(s.feed.recent) {
		if !s.wants(p.Topic) {
			continue
		}
		if room -= int64(len(p.Wire)); p.serial <= s.last && (room < 0 || !p.Received.After(since)) {
			break
		}
		missed = append(missed, p)
	}
	s.deferred, s.last = false, 0
	for _, p := range slices.Backward(missed) {
		h.give(s, &Delivery{Publish: p}, now)
	}
	s.last = h.serial
	h.release(s.feed, now)
}
