package fanout

// Ahead gives p, a publish whose only use is to make a minion sign in, to those
// of master's subscribers that must and have no job that will. It reports
// false if it has left some out for now, and should be called again.
func (h *Hub) Ahead(master string, p *Publish) (done bool) {
	f := h.feeds[master]
	if f == nil {
		return true
	}
	p.ahead, p.parts[0] = true, p.Wire
	done = true
	for s := range f.subscribers {
		switch {
		case !s.cold || s.held != nil:
		case s.deferred, s.former != nil && !p.Received.After(s.former.graceEnd):
			done = false // it may yet be given a job under the key that it holds
		default:
			s.held = []*Publish{p}
			f.enqueue(s)
		}
	}
	h.release(f, p.Received)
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
