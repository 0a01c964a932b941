package session

import "time"

// LoadingTime is how long a minion that has just subscribed is left to load its
// modules. It would see a close only after that, with the port open again.
const LoadingTime = 2 * time.Second

// close makes minions reconnect, which makes them sign in again. Those that are
// loading go together later, so that they do not keep the port paused in turn.
func (m *Machine) close(sessions []*Session) {
	now, first, paused := m.now(), m.closeAt.IsZero(), false
	for _, s := range sessions {
		loaded := s.joined.Add(LoadingTime)
		switch s.Closing = s.State != Closed && now.Before(loaded); {
		case s.Closing && first && loaded.After(m.closeAt):
			m.closeAt = loaded
		case s.Closing || s.State == Closed:
		default:
			if !paused {
				m.do(Action{Verb: PausePort})
			}
			paused = true
			m.closeNow(s)
		}
	}
}

func (m *Machine) closeNow(s *Session) {
	m.disconnect(s, Closed)
	m.do(Action{Verb: Close, Session: s})
}

// closeDue takes up the closes that were put off.
func (m *Machine) closeDue() {
	now := m.now()
	if m.closeAt.IsZero() || now.Before(m.closeAt) {
		return
	}
	var due []*Session
	m.closeAt = time.Time{}
	for s := range m.sessions {
		if s.Closing && m.Masters[s.Master].Live {
			due = append(due, s)
		} else if s.Closing { // a minion that cannot sign in restarts
			m.closeAt = now.Add(VerdictTime)
		}
	}
	m.close(due)
}
