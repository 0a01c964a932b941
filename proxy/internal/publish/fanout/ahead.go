package fanout

import "time"

// Ahead gives a publish whose only use is to make a minion sign in to those of
// master's subscribers that must, and have no job that will. It reports false
// if it has left some out for now, and should be called again.
func (h *Hub) Ahead(master string, plain, filtered []byte, now time.Time) (done bool) {
	f := h.feeds[master]
	if f == nil {
		return true
	}
	forAll := &Publish{Wire: plain, parts: [1][]byte{plain}, ahead: true}
	byTopic := &Publish{Wire: filtered, parts: [1][]byte{filtered}, ahead: true}
	done = true
	for s := range f.subscribers {
		switch {
		case !s.staleKey || s.held != nil:
		case s.deferred, s.former != nil && !now.After(s.former.graceEnd):
			done = false // it may yet be given a job under the key that it holds
		default:
			if s.held = []*Publish{forAll}; len(s.topics) > 0 && !s.TakesAll() {
				s.held[0] = byTopic
			}
			f.enqueue(s)
		}
	}
	h.release(f, now)
	return done
}

// dropAhead takes back a publish of Ahead, which a minion would log as undecryptable.
func (s *Subscriber) dropAhead() {
	if len(s.held) == 0 || !s.held[0].ahead {
		return
	}
	if s.held = s.held[1:]; len(s.held) == 0 {
		s.held = nil
		s.feed.waiting--
	}
}
