package main

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
)

const (
	// settleTime is how long a subscription must last before it makes a minion present.
	settleTime = 2 * time.Second
	// lag is how much later than a minion saltweir may learn of a change in its subscription.
	lag = time.Second
	// resaving is how long saltweir may take to write again once the disk has room.
	resaving = 7 * time.Second
)

// grace is shortened, but must outlast a real minion's reconnect on a busy machine.
func (s setup) grace() time.Duration {
	if s.salt != "" {
		return 10 * time.Second
	}
	return 3 * time.Second
}

// checkPresence holds each event to the minion's own record of its
// subscriptions. Real minions are never stopped, so none may be lost.
func (l *ledger) checkPresence(v *verdict, s setup, id string) {
	a := l.minions[id]
	previous := journal.Entry{Type: journal.MinionLost}
	for _, e := range l.events {
		if e.ID != id {
			continue
		}
		switch {
		case e.Type == journal.MinionLost && (a.real || l.wasPresent(a, e.Time, s.grace())):
			v.violate("presence", "%s was announced as lost at %s, but had been subscribed within the grace", id, clock(e.Time))
		case e.Type == journal.MinionNew && !a.real && !l.hadArrived(a, e.Time):
			v.violate("presence", "%s was announced as new at %s, but had not been subscribed for %v", id, clock(e.Time), settleTime)
		case e.Type != previous.Type:
		case l.forgetting(previous.Time, e.Time) != nil:
			v.excuse(stateLost, l.forgetting(previous.Time, e.Time), id, e.Type)
		default:
			v.violate("presence", "%s had the event %s at %s, which changed nothing", id, e.Type, clock(e.Time))
		}
		previous = e
	}
}

// wasPresent reports whether a subscription that saltweir must have counted
// was open at some time in the grace before t.
func (l *ledger) wasPresent(a *account, t time.Time, grace time.Duration) bool {
	return slices.ContainsFunc(a.spans, func(s span) bool {
		counted := span{s.from.Add(settleTime + lag), s.to}
		// saltweir may not have heard of it yet, or may have been stopping.
		doubtful := anyOverlaps(l.find("", newsDelayed, saltweirGone), s.from, counted.from)
		return (s.to.IsZero() || s.to.After(counted.from)) && !doubtful && counted.overlaps(t.Add(-grace+lag/4), t)
	})
}

// hadArrived reports whether a subscription had lasted long enough by t.
func (l *ledger) hadArrived(a *account, t time.Time) bool {
	return slices.ContainsFunc(a.spans, func(s span) bool {
		if t.Sub(s.from) < settleTime-lag {
			return false
		}
		// saltweir may learn late that it has closed.
		return s.overlaps(t.Add(-lag), t) || anyOverlaps(l.find("", newsDelayed), s.to, t)
	})
}

// forgetting finds a restart between two events, at which the first may not have been saved.
func (l *ledger) forgetting(from, to time.Time) *trouble {
	return first(l.find("", saltweirGone), func(restart *trouble) bool {
		return restart.overlaps(from, to) && l.unsaved(restart)
	})
}

func (l *ledger) unsaved(restart *trouble) bool {
	return anyOverlaps(l.find("", diskFull), restart.from.Add(-resaving), restart.to)
}
