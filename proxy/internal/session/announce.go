package session

import (
	"slices"
	"time"
)

const (
	// A master does not answer a subscriber's id, and ignores one whose key it has not
	// accepted. So an id is given again until the minion is seen to sign in there.
	firstBackoff   = 2 * time.Second
	longestBackoff = 30 * time.Second
	// Each costs the master's one publisher a signature check.
	announceEvery = 250 * time.Millisecond
	maxAnnounced  = 5
)

// announce gives a minion's id to its master once more, and reports whether it could.
func (m *Machine) announce(s *Session) bool {
	key := m.Masters[s.Master].Key
	if s.State != Relayed || key == nil {
		return false
	}
	s.Key, s.backoff = key, min(2*s.backoff, longestBackoff)
	s.announceAt = m.now().Add(s.backoff)
	m.do(Action{Verb: Announce, Session: s, Key: key})
	return true
}

func (m *Machine) announceDue() {
	now := m.now()
	if now.Sub(m.announced) < announceEvery {
		return
	}
	m.announced = now
	count := 0
	for _, sessions := range m.unconfirmed {
		for _, s := range sessions {
			if now.After(s.announceAt) && m.announce(s) {
				if count++; count == maxAnnounced {
					return
				}
			}
		}
	}
}

// confirm stops announcing those Sessions of an id that are done.
func (m *Machine) confirm(id string, done func(*Session) bool) {
	if rest := slices.DeleteFunc(m.unconfirmed[id], done); len(rest) > 0 {
		m.unconfirmed[id] = rest
	} else {
		delete(m.unconfirmed, id)
	}
}
