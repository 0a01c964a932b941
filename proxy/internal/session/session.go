// Package session knows, for each minion whose publishes are relayed one to one,
// which master's key it holds and what it is waiting for. It does no I/O and takes no lock.
//
// Such a master knows a subscriber by a message that holds its id, under that
// master's AES key. If saltweir cannot read the id, only the minion can give it
// to another master, so its connection is closed. If saltweir has the keys, it
// gives the id itself, and the connection stays open. So it does, with no
// change of state, on a move between masters that share their keys.
//
//	state        waits for                        then
//	Unplaced     a master to serve                AwaitingKey, or without an id Stale
//	Connecting   its connection to the master     Relayed
//	Relayed      nothing                          Broken, or as Unplaced when its master changes
//	Broken       the verdict on its master        AwaitingKey, or without an id is closed
//	AwaitingKey  its master's key                 Connecting, or without that key is closed
//	Stale        its connection to be closed      Closed
//
// A close waits, in any state, until the minion has loaded its modules and a master is live.
package session

import (
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// VerdictTime is how long a broken relay waits to learn that its master died.
const VerdictTime = time.Second

// State is what a Session is waiting for.
type State uint8

// The states.
const (
	Unplaced State = iota
	Connecting
	Relayed
	Broken
	AwaitingKey
	Stale
	Closed
)

// Session is one publish connection of a minion.
type Session struct {
	Address netip.Addr
	ID      string // empty unless it has been read
	Master  string // empty for none
	State   State
	Closing bool                 // its close has been put off
	Key     *saltcrypt.Crypticle // under which its id was last given; nil unless that has been read

	joined          time.Time
	broke           time.Time
	falls, restarts int // of its master, when it was connected
	announceAt      time.Time
	backoff         time.Duration
}

// Master is what a Machine must know of one.
type Master struct {
	Live            bool
	Falls, Restarts int
	Key             *saltcrypt.Crypticle // nil unless it is known and current
	KeyPending      bool                 // a sign-in is about to tell
}

// Verb is what an Action asks for.
type Verb uint8

// The verbs.
const (
	Connect     Verb = iota // relay the Session from its master, giving its id under Key, or as it came if that is nil
	Disconnect              // end that relay
	Announce                // give its id once more, under Key
	Pace                    // its id is known, so its publishes can be paced; StaleKey says that they must be
	PausePort               // have the publish port refuse connections for a moment
	Close                   // close the minion's connection
	RecheckKey              // have the identity sign in to Master again
	SignInAhead             // some of Master's minions lack its key
)

// Action is something for the caller to do.
type Action struct {
	Verb     Verb
	Session  *Session
	Master   string
	Key      *saltcrypt.Crypticle
	StaleKey bool
}

// Machine holds the Sessions of one pool.
type Machine struct {
	// Masters is for the caller to keep current. One that it lacks is not live.
	Masters map[string]Master

	now      func() time.Time
	actions  []Action
	sessions map[*Session]struct{}
	review   bool      // some Session may be Broken or AwaitingKey, or its master may have restarted
	closeAt  time.Time // when the closes that were put off are due; zero if there is none
	signIns  signIns

	unconfirmed map[string][]*Session // by id: those whose master may have ignored it
	announced   time.Time
}

// New returns a Machine that reads the time from now, and asks sharesKeys whether two masters count as one.
func New(now func() time.Time, sharesKeys func(from, to string) bool) *Machine {
	return &Machine{
		Masters: map[string]Master{}, now: now, sessions: map[*Session]struct{}{},
		signIns: signIns{sharesKeys: sharesKeys, byAddress: map[netip.Addr]*arrivals{}}, unconfirmed: map[string][]*Session{},
	}
}

// Actions returns what is to be done since the last call, in order.
func (m *Machine) Actions() (actions []Action) {
	actions, m.actions = m.actions, nil
	return actions
}

func (m *Machine) do(a Action) { m.actions = append(m.actions, a) }

// Join adds a minion that has given its id. The caller sets Address and Master, and ID and Key if it could read that.
func (m *Machine) Join(s *Session) {
	s.joined, m.sessions[s] = m.now(), struct{}{}
	if s.Key != nil {
		m.identified(s, false)
	}
	if s.Master == "" {
		return
	}
	m.close(m.ofUnknownKey(m.signIns.subscribed(s, m.run(s.Master), s.joined)))
	if s.State == Unplaced {
		m.connect(s, nil)
	}
}

// Identify gives a Session the id that a key of master, just learnt, has opened.
func (m *Machine) Identify(s *Session, id string, key *saltcrypt.Crypticle, master string) {
	s.ID, s.Key = id, key
	m.identified(s, s.Master == master)
}

// identified makes a Session wait if it may hold a key other than its master's.
func (m *Machine) identified(s *Session, keyIsFresh bool) {
	master := m.Masters[s.Master]
	stale := master.Key != nil && !master.Key.Equal(s.Key)
	m.do(Action{Verb: Pace, Session: s, StaleKey: stale})
	if stale {
		m.do(Action{Verb: SignInAhead, Master: s.Master})
	}
	if stale || master.KeyPending && !keyIsFresh {
		m.disconnect(s, AwaitingKey)
	}
}

// Connected says that a Session's Connect has succeeded.
func (m *Machine) Connected(s *Session) {
	if s.State == Connecting {
		s.State = Relayed
	}
}

// Broke says that the connection of a Session's Connect has ended, with no Disconnect.
func (m *Machine) Broke(s *Session) {
	if s.State == Connecting || s.State == Relayed {
		s.State, s.broke, m.review = Broken, m.now(), true
	}
}

// Leave removes a Session whose minion's connection has ended.
func (m *Machine) Leave(s *Session) {
	m.disconnect(s, Closed)
	m.confirm(s.ID, func(other *Session) bool { return other == s })
	delete(m.sessions, s)
}

// Move puts Sessions on another master. With none to go to, a minion is best left believing in its connection.
func (m *Machine) Move(sessions []*Session, to string) {
	var unknown []*Session
	for _, s := range sessions {
		switch s.Master = to; {
		case to == "":
			m.disconnect(s, Unplaced)
		case s.Key != nil:
			m.disconnect(s, AwaitingKey)
		default:
			m.disconnect(s, Stale)
			unknown = append(unknown, s)
		}
	}
	if m.close(unknown); to != "" && len(unknown) < len(sessions) {
		m.recheckKey(to) // a standby may have rotated its key unseen
		m.do(Action{Verb: SignInAhead, Master: to})
	}
}

// Movable reports whether s is known to have given its id under its master's key.
func (s *Session) Movable() bool {
	return !s.Closing && (s.State == Connecting || s.State == Relayed || s.State == Broken)
}

// JoinedBefore reports whether s is older than that.
func (s *Session) JoinedBefore(then time.Time) bool { return s.joined.Before(then) }

// Follow puts a Movable Session on a master that shares the keys of its last. The caller makes that connection, or has already.
func (m *Machine) Follow(s *Session, to string, connected bool) {
	master := m.Masters[to]
	if s.Master, s.State, s.falls, s.restarts = to, Connecting, master.Falls, master.Restarts; connected {
		s.State = Relayed
	}
}

// Review says that a master has restarted, or that more is known of its key.
func (m *Machine) Review() {
	var lost []*Session
	m.review = false
	for s := range m.sessions {
		if !s.Closing && !m.resume(s) {
			lost = append(lost, s)
		}
	}
	m.close(lost)
}

// resume makes a relay anew if that is due and saltweir can. It reports false if only the minion can.
func (m *Machine) resume(s *Session) bool {
	if s.State == Connecting || s.State == Relayed || s.State == Broken {
		switch lost, alone := m.examine(s); {
		case !lost:
		case s.Key != nil:
			if alone && !m.Masters[s.Master].KeyPending {
				m.recheckKey(s.Master) // it may have been rotated unseen
			}
			m.disconnect(s, AwaitingKey)
		case alone:
			m.closeNow(s) // which must not pause the port for the rest
		default:
			return false
		}
	}
	switch master := m.Masters[s.Master]; {
	case s.State != AwaitingKey:
	case master.KeyPending || !master.Live:
		m.review = true
	case master.Key == nil:
		return false
	default:
		// The peers of a cluster have one key, and accept the same minions.
		if !master.Key.Equal(s.Key) && !slices.Contains(m.unconfirmed[s.ID], s) {
			m.unconfirmed[s.ID] = append(m.unconfirmed[s.ID], s)
		}
		s.Key, s.backoff, s.announceAt = master.Key, firstBackoff, m.now().Add(firstBackoff)
		m.connect(s, s.Key)
	}
	return true
}

// examine reports whether a master has lost a relay: in a restart, or by dropping it alone.
func (m *Machine) examine(s *Session) (lost, alone bool) {
	master := m.Masters[s.Master]
	broken, reconnected := s.State == Broken, master.Restarts != s.restarts
	switch {
	case !broken && !reconnected:
	case !master.Live:
		m.review = true
	case reconnected && (broken || master.Falls != s.falls):
		return true, false
	case !broken:
		// Only saltweir's own subscription is known to be cut; Broke tells if this one was too.
	case m.now().Sub(s.broke) < VerdictTime:
		m.review = true
	default:
		return true, true
	}
	return false, false
}

// Tick does what is due to time alone.
func (m *Machine) Tick() {
	if m.review {
		m.Review()
	}
	m.announceDue()
	m.close(m.ofUnknownKey(m.signIns.expire(m.now())))
	m.closeDue()
}

func (m *Machine) connect(s *Session, key *saltcrypt.Crypticle) {
	master := m.Masters[s.Master]
	s.State, s.falls, s.restarts = Connecting, master.Falls, master.Restarts
	m.do(Action{Verb: Connect, Session: s, Key: key})
}

func (m *Machine) disconnect(s *Session, next State) {
	if s.State == Connecting || s.State == Relayed || s.State == Broken {
		m.do(Action{Verb: Disconnect, Session: s})
	}
	if s.State != Closed {
		s.State, m.review = next, m.review || next == AwaitingKey
	}
}

func (m *Machine) recheckKey(name string) {
	master := m.Masters[name]
	master.Key, master.KeyPending = nil, true
	m.Masters[name] = master
	m.do(Action{Verb: RecheckKey, Master: name})
}
