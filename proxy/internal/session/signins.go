package session

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

// A minion subscribes within signInMemory of its sign-in.
const signInMemory = 5 * time.Second

// SignedIn says that a master has accepted a minion. portPaused says that its subscription cannot follow at once.
func (m *Machine) SignedIn(address netip.Addr, id, master string, portPaused bool) {
	m.signIns.add(address, id, m.run(master), portPaused, m.now())
	m.confirm(id, func(s *Session) bool { return s.Master == master && m.announce(s) })
}

// Restarted says that an earlier saltweir may have just had minions accepted under another key. Starting
// on the same master does not rule that out: the pool may have only just moved to it, or it may have restarted.
func (m *Machine) Restarted() { m.signIns.inherited = m.now() }

func (m *Machine) run(master string) run { return run{master, m.Masters[master].Restarts} }

// ofUnknownKey leaves out the Sessions that have ended, or whose id is sure to be given under their master's key.
func (m *Machine) ofUnknownKey(sessions []*Session) []*Session {
	return slices.DeleteFunc(sessions, func(s *Session) bool {
		key := m.Masters[s.Master].Key
		return s.State == Closed || s.Master == "" || s.Key != nil && (s.State == AwaitingKey || key != nil && key.Equal(s.Key))
	})
}

// signIns finds the minions that signed in just before their master changed or
// restarted. Such a one gives its id under a key that its master lacks, and
// would never get a job. Without a key a subscriber is known only by its
// address, so each address's subscriptions are counted against its sign-ins.
type signIns struct {
	sharesKeys func(from, to string) bool
	byAddress  map[netip.Addr]*arrivals
	inherited  time.Time // when another master may have accepted anyone, unseen by this process
}

// run is a master between two restarts.
type run struct {
	master   string
	restarts int
}

// arrivals is what has lately come from one address.
type arrivals struct {
	run        run
	expected   map[string]struct{} // in that run: an id for each subscription to come
	lastSignIn time.Time
	runs       map[string]run // of each id's last sign-in
	staleUntil time.Time      // a sign-in of another run may be followed by its subscription
	suspects   []*Session     // that came meanwhile
	// A balancer in front holds the id of a minion that signs in while the publish
	// port is paused. That minion can sign in again before its id arrives, so no count shows it.
	held, uncountable bool
}

// from returns what has come from an address, which is nil if nothing has.
func (all *signIns) from(address netip.Addr, now time.Time) *arrivals {
	if all.byAddress[address] == nil && now.Sub(all.inherited) < signInMemory {
		all.byAddress[address] = &arrivals{lastSignIn: all.inherited, runs: map[string]run{"": {}}}
	}
	return all.byAddress[address]
}

// sameKey reports whether a minion that signed in during one run can give its id in another.
func (all *signIns) sameKey(then, now run) bool {
	return then == now || all.sharesKeys(then.master, now.master)
}

func (all *signIns) turnTo(a *arrivals, now run) {
	if all.sameKey(a.run, now) {
		a.run = now
	} else {
		a.held, a.uncountable = false, a.uncountable || a.held && len(a.expected) > 0
		a.run, a.expected, a.staleUntil = now, map[string]struct{}{}, a.lastSignIn.Add(signInMemory)
	}
}

func (all *signIns) add(address netip.Addr, id string, in run, portPaused bool, now time.Time) {
	a := all.from(address, now)
	if a == nil {
		a = &arrivals{runs: map[string]run{}}
		all.byAddress[address] = a
	}
	all.turnTo(a, in)
	a.held = portPaused || a.held && len(a.expected) > 0
	a.expected[id], a.runs[id], a.lastSignIn = struct{}{}, in, now
}

// subscribed returns the Sessions among which one has a stale key, if s shows that one has.
func (all *signIns) subscribed(s *Session, in run, now time.Time) (suspects []*Session) {
	a := all.from(s.Address, now)
	if a == nil {
		return nil
	}
	if all.turnTo(a, in); now.Before(a.staleUntil) {
		a.suspects = append(a.suspects, s)
	}
	for id := range a.expected {
		delete(a.expected, id)
		return nil
	}
	// A 3007.1 minion sometimes subscribes twice, so one too many proves nothing
	// if every minion has signed in again since the change.
	for _, last := range a.runs {
		if !all.sameKey(last, in) {
			suspects, a.suspects = a.suspects, nil
			break
		}
	}
	return suspects
}

// expire returns the suspects that could not be counted, once no more can come.
func (all *signIns) expire(now time.Time) (suspects []*Session) {
	maps.DeleteFunc(all.byAddress, func(_ netip.Addr, a *arrivals) bool {
		if a.uncountable && now.After(a.staleUntil) {
			suspects, a.suspects, a.uncountable = append(suspects, a.suspects...), nil, false
		}
		if now.Sub(a.staleUntil) > signInMemory {
			a.suspects = nil
		}
		return now.Sub(a.lastSignIn) > signInMemory
	})
	return suspects
}
