package proxy

import (
	"maps"
	"net/netip"
	"time"
)

// A minion subscribes within signInMemory of its sign-in.
const signInMemory = 5 * time.Second

// strays finds the tcp minions that signed in just before their master changed
// or restarted. Such a one names itself under a key that its master lacks, and
// would never get a job. Without a key a subscriber is known only by its
// address, so each address's subscriptions are counted against its sign-ins.
type strays map[netip.Addr]*arrivals

// life is a master between two restarts.
type life struct {
	master   *master
	restarts int
}

// arrivals is what has lately come from one address.
type arrivals struct {
	life       life
	signedIn   map[string]struct{} // in that life: an id for each subscription to come
	lastSignIn time.Time
	lives      map[string]life // of each id's last sign-in
	staleUntil time.Time       // a sign-in of another life may be followed by its subscription
	suspects   []*subscriber   // that came meanwhile
	// A balancer in front holds the name of a minion that signs in while the publish
	// port is shut. That minion can sign in again before its name arrives, so no count shows it.
	early, uncountable bool
}

func (a *arrivals) turnTo(m *master) {
	if now := (life{m, m.restarts}); a.life != now {
		a.early, a.uncountable = false, a.uncountable || a.early && len(a.signedIn) > 0
		a.life, a.signedIn, a.staleUntil = now, map[string]struct{}{}, a.lastSignIn.Add(signInMemory)
	}
}

// allCurrent reports whether every minion has signed in again since the change.
func (a *arrivals) allCurrent() bool {
	for _, l := range a.lives {
		if l != a.life {
			return false
		}
	}
	return true
}

// inherit assumes that another master accepted a sign-in from an address at that time, unseen by this process.
func (all strays) inherit(address netip.Addr, then, now time.Time) {
	if all[address] == nil && now.Sub(then) < signInMemory {
		all[address] = &arrivals{lastSignIn: then, lives: map[string]life{"": {}}}
	}
}

func (all strays) signedIn(address netip.Addr, id string, m *master, portShut bool, now time.Time) {
	a := all[address]
	if a == nil {
		a = &arrivals{lives: map[string]life{}}
		all[address] = a
	}
	a.turnTo(m)
	a.early = portShut || a.early && len(a.signedIn) > 0
	a.signedIn[id], a.lives[id], a.lastSignIn = struct{}{}, a.life, now
}

// subscribed returns the subscribers among which there is a stray, if s shows that there is one.
func (all strays) subscribed(s *subscriber, now time.Time) (suspects []*subscriber) {
	a := all[s.peer.Address.Addr()]
	if a == nil {
		return nil
	}
	a.turnTo(s.master)
	if now.Before(a.staleUntil) {
		a.suspects = append(a.suspects, s)
	}
	for id := range a.signedIn {
		delete(a.signedIn, id)
		return nil
	}
	// A 3007.1 minion sometimes subscribes twice, so one too many proves nothing by itself.
	if a.allCurrent() {
		return nil
	}
	suspects, a.suspects = a.suspects, nil
	return suspects
}

// forget returns the suspects that could not be counted, once no more can come.
func (all strays) forget(now time.Time) (suspects []*subscriber) {
	maps.DeleteFunc(all, func(_ netip.Addr, a *arrivals) bool {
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
