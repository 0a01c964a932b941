package master

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/master/admission"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// maxFlight is ten times a minion's patience. Only a tcp minion, which leaves
// its connection open when it gives up, can seem to wait so long.
const maxFlight = 10 * time.Minute

// ErrAbandoned refuses a Call that nobody waits for.
var ErrAbandoned = errors.New("nobody waits for it")

// Limits bound a Queue.
type Limits struct {
	admission.Bounds
	MaxInFlight int           // 0 to find it out
	Hold        time.Duration // how long a Call may wait
}

// Queue holds one master's requests: those that wait for admission, and those in flight.
type Queue struct {
	master    string
	transport transport.Transport

	mu        sync.Mutex // guards the rest, and each Call that the Queue holds
	hold      time.Duration
	live      bool
	admission *admission.Queue[*Call]
	links     links
	inFlight  map[uint64]*Call
	serial    uint64
	lastSent  map[string]*time.Time // by pool
}

// NewHold returns a Queue with no master, for the requests of a pool that has none.
func NewHold() *Queue { return &Queue{admission: admission.New[*Call](admission.Bounds{})} }

func newQueue(master string, t transport.Transport) *Queue {
	q := NewHold()
	q.master, q.transport, q.links = master, t, newLinks(t.Traits().Multiplexed)
	q.inFlight, q.lastSent = map[uint64]*Call{}, map[string]*time.Time{}
	return q
}

// SetLimits leaves the Calls that already wait.
func (q *Queue) SetLimits(limits Limits) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.hold = limits.Hold
	q.admission.SetLimit(limits.MaxInFlight)
	q.admission.SetBounds(limits.Bounds)
}

// Submit takes c, and sends it if its turn has come. Otherwise it reports that
// c waits. With ErrAbandoned, or a *report.Violation for want of room, the caller keeps c.
func (q *Queue) Submit(b *netio.Batch, c *Call, now time.Time) (waits bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.take(c); err != nil || q.live && q.admission.CanSkip(&c.ticket) && q.send(b, c, 1, now) {
		return false, err
	}
	if err := q.add(c); err != nil {
		return false, err
	}
	q.dispatch(b, now)
	return c.ticket.Waiting(), nil
}

// Add is Submit for one of several Calls among which admission is to choose: nothing is sent until Dispatch.
func (q *Queue) Add(c *Call) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.take(c); err != nil {
		return err
	}
	return q.add(c)
}

// take claims c before it looks at the flag that Abandon sets first, so one of the two sees the other.
func (q *Queue) take(c *Call) error {
	if c.queue.Store(q); c.trip.Sends == 0 {
		c.trip.Master = q.master
	}
	if c.Abandoned() {
		c.queue.Store(nil)
		return ErrAbandoned
	}
	return nil
}

func (q *Queue) add(c *Call) error {
	err := q.admission.Add(&c.ticket)
	if err != nil {
		c.queue.Store(nil)
	}
	return err
}

// Dispatch sends as many Calls as admission allows.
func (q *Queue) Dispatch(b *netio.Batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dispatch(b, time.Now())
}

func (q *Queue) dispatch(b *netio.Batch, now time.Time) {
	for q.live {
		t := q.admission.Peek()
		if t == nil || !q.send(b, t.Request, min(q.admission.Waiting(), q.admission.Limit()-q.admission.InFlight()), now) {
			return
		}
	}
}

// send reports whether a connection was free for c. If not, enough are dialled for the Calls that could be sent.
func (q *Queue) send(b *netio.Batch, c *Call, sendable int, now time.Time) bool {
	q.serial++
	if c.link = q.links.take(q.serial, len(c.Body), sendable); c.link == nil {
		return false
	}
	b.Send(c.link.Conn, q.transport.Request(q.serial, c.Command, len(c.Body)), c.Body)
	q.admission.Send(&c.ticket, now)
	q.inFlight[q.serial] = c
	c.trip = Trip{Master: q.master, Sends: c.trip.Sends + 1, Sent: now}
	if last := q.lastSent[c.Pool]; last != nil {
		*last = now
	} else {
		q.lastSent[c.Pool] = new(now)
	}
	return true
}

// release gives up a Call that waits, or that is in flight under id.
func (q *Queue) release(c *Call, id uint64, step Step, err error) handBack {
	delete(q.inFlight, id)
	q.admission.Remove(&c.ticket)
	c.link = nil
	c.queue.Store(nil)
	return handBack{c, c.Result(step, err)}
}

// Withdraw reports whether c was waiting here. If so the caller now holds it.
func (q *Queue) Withdraw(c *Call) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := c.queue.Load() == q && c.ticket.Waiting()
	if waiting {
		q.release(c, 0, Unplaced, nil)
	}
	return waiting
}

// abandon reports whether q holds c. One that is in flight keeps its slot, since the master still does the work.
func (q *Queue) abandon(b *netio.Batch, c *Call) bool {
	var back []handBack
	q.mu.Lock()
	held := c.queue.Load() == q
	if held && c.ticket.Waiting() {
		back = append(back, q.release(c, 0, Abandoned, nil))
	} else if held && !c.late {
		back = append(back, giveUp(c, Abandoned, nil))
	}
	q.mu.Unlock()
	tell(b, back)
	return held
}

func giveUp(c *Call, step Step, err error) handBack {
	h := handBack{c, c.Result(step, err)}
	h.InFlight, c.late = true, true
	return h
}

// answered returns the Call that a reply is for, or nil.
func (q *Queue) answered(b *netio.Batch, l *link, id uint64, now time.Time) *Call {
	q.mu.Lock()
	defer q.mu.Unlock()
	id = q.links.answered(l, id, func(id uint64) *Call { return q.inFlight[id] }, now)
	c := q.inFlight[id]
	if c != nil {
		q.admission.Answered(&c.ticket, now)
		q.release(c, id, Replied, nil)
		q.dispatch(b, now)
	}
	return c
}

// lose hands back the Calls that were in flight on a connection that has ended, oldest first.
func (q *Queue) lose(b *netio.Batch, l *link, cause error) {
	var back []handBack
	q.mu.Lock()
	q.links.remove(l)
	for id, c := range q.inFlight {
		if c.link == l {
			back = append(back, q.release(c, id, Lost, cause))
		}
	}
	q.dispatch(b, time.Now())
	q.mu.Unlock()
	tell(b, oldestFirst(back))
}

func oldestFirst(back []handBack) []handBack {
	slices.SortFunc(back, func(a, b handBack) int { return a.call.Received.Compare(b.call.Received) })
	return back
}

// Sweep ends the Calls whose time has come. It also forgets those that nobody waits for, once they
// are written and hold no slot. An encrypted one stays longer: if its master is lost, it is kept.
func (q *Queue) Sweep(b *netio.Batch, now time.Time) {
	var back []handBack
	q.mu.Lock()
	why := "its master had no slot free for %s"
	if q.master == "" {
		why = "no master was live for %s"
	}
	for _, t := range slices.Collect(q.admission.All()) {
		if now.Sub(t.Request.Received) > q.hold && t.Request.Pool != "" && !t.Request.Patient {
			back = append(back, q.release(t.Request, 0, Expired, fmt.Errorf(why, q.hold)))
		}
	}
	for id, c := range q.inFlight {
		old := now.Sub(c.Received) > q.hold+maxFlight
		if c.late && (old || c.Kind != report.KindEncrypted) && c.ticket.Outside() && c.link.Queued() == 0 {
			q.links.forget(c.link)
			back = append(back, q.release(c, id, Forgotten, nil))
		} else if !c.late && old {
			back = append(back, giveUp(c, Expired, errors.New("its master never answered")))
		}
	}
	q.links.sweep(q.live, now)
	q.mu.Unlock()
	tell(b, oldestFirst(back))
}

// setLive starts or stops sending. A master that goes down takes with it what was learnt of its capacity.
func (q *Queue) setLive(b *netio.Batch, live bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.live = live; !live {
		q.admission.Restart()
	}
	now := time.Now()
	q.links.sweep(live, now)
	q.dispatch(b, now)
}

func (q *Queue) echoed(b *netio.Batch, sent, now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.admission.Echoed(sent, now)
	q.dispatch(b, now)
}

// Load is how full a Queue is.
type Load struct {
	Waiting, InFlight, Limit int
	SignIns                  int // of minions, waiting or in flight
}

// Load returns how full q is.
func (q *Queue) Load() Load {
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.admission
	return Load{Waiting: a.Waiting(), InFlight: a.InFlight(), Limit: a.Limit(), SignIns: a.SignIns()}
}

// Calls returns those of a pool's Calls that a minion waits for, oldest first.
// Only what never changes of a Call may be read without holding it.
func (q *Queue) Calls(pool string) (calls []*Call) {
	q.mu.Lock()
	for t := range q.admission.All() {
		calls = append(calls, t.Request)
	}
	for _, c := range q.inFlight {
		if !c.late {
			calls = append(calls, c)
		}
	}
	q.mu.Unlock()
	calls = slices.DeleteFunc(calls, func(c *Call) bool { return c.Pool != pool })
	slices.SortFunc(calls, func(a, b *Call) int { return a.Received.Compare(b.Received) })
	return calls
}

// LastSent returns when a request of a pool's minions was last sent.
func (q *Queue) LastSent(pool string) (last time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if at := q.lastSent[pool]; at != nil {
		last = *at
	}
	return last
}
