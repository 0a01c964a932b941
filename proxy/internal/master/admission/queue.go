// Package admission decides which request a master gets next, and how many it
// may have at once. It does no I/O, reads no clock and takes no lock.
//
// A master has one queue for minions and for its own operator, and works even
// for senders who have given up. So the waiting is done here, where a request
// can still be dropped.
package admission

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/report"
)

// overtaken is how much later a request must have been sent for its reply to
// show that an earlier one is stuck with one worker, or lost.
const overtaken = time.Second

// twinTime is how long an overtaken sign-in keeps back the next of its id. It
// lets a stock minion's second try go while that is still waited for.
const twinTime = 8 * time.Second

// Class is a ticket's kind of turn.
type Class uint8

// The classes.
const (
	// Ordinary requests are served oldest first.
	Ordinary Class = iota
	// SignIn is served newest first: in a long storm, oldest first would send
	// each just as its minion gives up.
	SignIn
	// Check is a sign-in of saltweir's own. It never waits here: see HasSpare.
	Check
	classes
)

// Ticket is a request's place in a Queue. It waits, or holds a slot, or neither.
type Ticket[T any] struct {
	Request  T
	Class    Class
	Source   netip.Addr
	MinionID string // of a SignIn or Check
	Size     int

	state      state
	serial     uint64
	sent       time.Time
	source     *source[T]
	list       *list[T]
	prev, next *Ticket[T]
}

type state uint8

const (
	outside state = iota
	inLine
	behindTwin // another sign-in of its id is in line or in flight
	inSlot
	overdue // a sign-in that has lost its slot, but still keeps back its twins
)

// Waiting reports whether t is queued.
func (t *Ticket[T]) Waiting() bool { return t.state == inLine || t.state == behindTwin }

// Outside reports whether t neither waits nor holds anything.
func (t *Ticket[T]) Outside() bool { return t.state == outside }

// Bounds limits the requests that wait.
type Bounds struct {
	Length int
	Size   int64
}

// Queue stands before one master.
type Queue[T any] struct {
	bounds  Bounds
	limit   limit
	lines   [classes]line[T]
	slots   list[T] // in the order sent
	overdue list[T] // likewise
	// Two sign-ins of one id at once can leave a master's workers with
	// different session keys. An id has an entry while one of its sign-ins is
	// in line or in flight; the entry lists the rest.
	twins map[string]*list[T]

	serial      uint64
	waiting     [classes]int
	size        int64
	bySource    map[netip.Addr]int // tickets waiting
	signInsTurn bool
}

// New returns a Queue that finds its own limit.
func New[T any](bounds Bounds) *Queue[T] {
	q := &Queue[T]{
		bounds: bounds, limit: newLimit(0),
		twins: map[string]*list[T]{}, bySource: map[netip.Addr]int{},
	}
	q.lines[SignIn].newestFirst = true
	return q
}

// SetLimit sets the limit, or with 0 leaves it to the Queue.
func (q *Queue[T]) SetLimit(maxInFlight int) { q.limit.fixed = maxInFlight }

// SetBounds changes the bounds. Requests that already wait stay.
func (q *Queue[T]) SetBounds(bounds Bounds) { q.bounds = bounds }

// Limit returns how many requests may be in flight now.
func (q *Queue[T]) Limit() int { return q.limit.total() }

// InFlight returns how many slots are held.
func (q *Queue[T]) InFlight() int {
	return q.lines[Ordinary].inFlight + q.lines[SignIn].inFlight + q.lines[Check].inFlight
}

// Waiting returns how many of the minions' requests are queued.
func (q *Queue[T]) Waiting() int { return q.waiting[Ordinary] + q.waiting[SignIn] }

// All yields the tickets that wait, in no order.
func (q *Queue[T]) All() iter.Seq[*Ticket[T]] {
	return func(yield func(*Ticket[T]) bool) {
		lists := slices.Collect(maps.Values(q.twins))
		for _, s := range slices.Concat(q.lines[Ordinary].turns, q.lines[SignIn].turns) {
			lists = append(lists, &s.waiting)
		}
		for _, l := range lists {
			for t := l.first; t != nil; t = t.next {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// SignIns returns how many of the minions' sign-ins are queued or in flight.
func (q *Queue[T]) SignIns() int { return q.waiting[SignIn] + q.lines[SignIn].inFlight }

// Add queues a minion's request, or returns a *report.Violation if there is no room.
func (q *Queue[T]) Add(t *Ticket[T]) error {
	if err := q.room(t); err != nil {
		return err
	}
	q.add(t)
	return nil
}

func (q *Queue[T]) add(t *Ticket[T]) {
	q.count(t, +1)
	q.serial++
	t.serial = q.serial
	if t.Class == SignIn {
		if twins, ok := q.twins[t.MinionID]; ok {
			t.state = behindTwin
			twins.push(t)
			return
		}
		q.twins[t.MinionID] = &list[T]{}
	}
	t.state = inLine
	q.lines[t.Class].add(t)
}

// room keeps the last eighth for addresses that have nothing queued, so that
// one address cannot shut out the rest.
func (q *Queue[T]) room(t *Ticket[T]) error {
	length, size := q.bounds.Length, q.bounds.Size
	if q.bySource[t.Source] > 0 {
		length, size = length-length/8, size-size/8
	}
	switch {
	case q.Waiting() >= length:
		return &report.Violation{Cause: report.CauseQueueLength, Detail: fmt.Sprintf(
			"%d requests already wait for a master; add workers to it, or raise admission.queue_length", q.Waiting())}
	case q.size > 0 && q.size+int64(t.Size) > size:
		return &report.Violation{Cause: report.CauseQueueSize, Detail: fmt.Sprintf(
			"%s of requests already wait for a master; add workers to it, or raise admission.queue_size", netio.Size(q.size))}
	}
	return nil
}

func (q *Queue[T]) count(t *Ticket[T], sign int) {
	q.waiting[t.Class] += sign
	q.size += int64(sign * t.Size)
	if q.bySource[t.Source] += sign; q.bySource[t.Source] == 0 {
		delete(q.bySource, t.Source)
	}
}

// Peek returns the ticket that may be sent now, or nil.
func (q *Queue[T]) Peek() *Ticket[T] {
	class, ok := q.turn()
	if !ok {
		return nil
	}
	l := &q.lines[class]
	return l.head(l.turns[0])
}

// HasSpare reports whether a Check of this id may be sent now: no minion waits,
// and half the slots are free.
func (q *Queue[T]) HasSpare(minionID string) bool {
	return q.Waiting() == 0 && 2*q.InFlight() < q.Limit() && q.twins[minionID] == nil
}

// CanSkip reports whether t may be sent without being added, as most tickets may:
// it is Ordinary, nothing waits, and a slot is free.
func (q *Queue[T]) CanSkip(t *Ticket[T]) bool {
	return t.Class == Ordinary && q.Waiting() == 0 && q.InFlight() < q.Limit()
}

// Send gives a slot to the ticket that Peek returned, or to one that HasSpare or CanSkip allowed.
func (q *Queue[T]) Send(t *Ticket[T], now time.Time) {
	if t.Class == Check {
		q.twins[t.MinionID] = &list[T]{}
	}
	if t.Waiting() {
		q.count(t, -1)
		q.lines[t.Class].take(t)
	} else {
		q.lines[t.Class].pass(t)
	}
	q.signInsTurn = t.Class != SignIn
	t.state, t.sent = inSlot, now
	q.slots.push(t)
	q.limit.peak = max(q.limit.peak, q.InFlight())
}

func (q *Queue[T]) turn() (Class, bool) {
	ordinary, signIn := q.lines[Ordinary].Len() > 0, q.lines[SignIn].Len() > 0
	signIns := q.lines[SignIn].inFlight
	if q.limit.fixed == 0 && signIns >= int(q.limit.signIns) {
		signIn = false
	}
	if signIn && signIns >= q.limit.signInShare() {
		signIn, q.limit.pressed = false, true
	}
	switch {
	case !ordinary && !signIn:
		return 0, false
	case q.InFlight() >= q.Limit():
		q.limit.pressed = true
		return 0, false
	case signIn && (q.signInsTurn || !ordinary):
		return SignIn, true
	default:
		return Ordinary, true
	}
}

// Remove takes t out of the queue or out of its slot. A request whose minion
// gives up keeps its slot: the master still does the work.
func (q *Queue[T]) Remove(t *Ticket[T]) {
	was := t.state
	t.state = outside
	switch was {
	case outside:
		return
	case behindTwin:
		q.count(t, -1)
		t.list.remove(t)
		return
	case inLine:
		q.count(t, -1)
		q.lines[t.Class].remove(t)
	case inSlot:
		q.slots.remove(t)
		q.lines[t.Class].release(t)
	case overdue:
		q.overdue.remove(t)
	}
	if t.Class != Ordinary {
		q.promoteTwin(t.MinionID)
	}
}

// promoteTwin puts the newest other sign-in of an id in line.
func (q *Queue[T]) promoteTwin(id string) {
	twins := q.twins[id]
	next := twins.last
	if next == nil {
		delete(q.twins, id)
		return
	}
	twins.remove(next)
	next.state = inLine
	q.lines[next.Class].add(next)
}

// Answered frees the slot of t, if it still has one, and of those it overtook.
func (q *Queue[T]) Answered(t *Ticket[T], now time.Time) {
	if t.Class == SignIn {
		q.limit.signedIn(now.Sub(t.sent), t.state == inSlot && q.InFlight() == 1)
	}
	q.Remove(t)
	q.freeOvertaken(t.sent)
}

// Echoed adjusts the limit to the reply to an echo, which took no slot.
func (q *Queue[T]) Echoed(sent, now time.Time) {
	q.limit.echoed(now.Sub(sent), q.InFlight())
	q.freeOvertaken(sent)
}

// Restart forgets what was learned of a master that has gone away.
func (q *Queue[T]) Restart() { q.limit = newLimit(q.limit.fixed) }

func (q *Queue[T]) freeOvertaken(sent time.Time) {
	for t := q.slots.first; t != nil && sent.Sub(t.sent) >= overtaken; t = q.slots.first {
		q.slots.remove(t)
		q.lines[t.Class].release(t)
		if t.state = outside; t.Class != Ordinary {
			t.state = overdue
			q.overdue.push(t)
		}
	}
	for t := q.overdue.first; t != nil && sent.Sub(t.sent) >= twinTime; t = q.overdue.first {
		q.Remove(t)
	}
}
