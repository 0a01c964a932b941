package admission

import (
	"time"

	"github.com/saltweir/saltweir/proxy/internal/handover"
)

// Save returns what q has learnt of its master's capacity.
func (q *Queue[T]) Save() handover.Limit {
	l := &q.limit
	return handover.Limit{Total: l.auto, SignIns: l.signIns, ShortestEcho: l.echo.shortest, ShortestSignIn: l.signIn.shortest}
}

// Restore undoes Save.
func (q *Queue[T]) Restore(saved handover.Limit) {
	l := &q.limit
	l.auto, l.signIns = min(max(saved.Total, minLimit), maxLimit), max(saved.SignIns, minSignIns)
	l.echo, l.signIn = roundTrip{saved.ShortestEcho, saved.ShortestEcho > 0}, roundTrip{saved.ShortestSignIn, saved.ShortestSignIn > 0}
}

// Overtaken reports whether a ticket that is in flight has lost its slot.
func (t *Ticket[T]) Overtaken() bool { return t.state != inSlot }

// RestoreSent takes back a ticket that is in flight. Such ones must come oldest first, and before any that waits.
func (q *Queue[T]) RestoreSent(t *Ticket[T], sent time.Time, overtaken bool) {
	t.sent = sent
	if t.Class != Ordinary {
		if q.twins[t.MinionID] != nil {
			return // an id has one entry, and the ticket that has it keeps the others back
		}
		q.twins[t.MinionID] = &list[T]{}
	}
	if !overtaken {
		q.Send(t, sent)
	} else if t.Class != Ordinary {
		t.state = overdue
		q.overdue.push(t)
	}
}

// RestoreWaiting is Add for a ticket that has been let in before, and so needs no room.
func (q *Queue[T]) RestoreWaiting(t *Ticket[T]) { q.add(t) }
