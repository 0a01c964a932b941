package master

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/master/admission"
	"github.com/saltweir/saltweir/report"
)

// Call is a request as a Queue sees it. It has one holder at a time: a Queue,
// or whoever that has handed it back to.
type Call struct {
	envelope.Request
	Body     []byte
	Pool     string // empty for a request of saltweir's own
	Received time.Time
	Caller   Caller
	// Patient says that it may wait for a slot or a master for as long as its minion does.
	Patient bool

	abandoned atomic.Bool
	queue     atomic.Pointer[Queue] // that holds it
	ticket    admission.Ticket[*Call]
	link      *link // that it is in flight on
	late      bool
	trip      Trip
}

// Caller is told what becomes of a Call, and never under a Queue's lock.
type Caller interface {
	Advance(b *netio.Batch, r Result)
	// Describe adds to a saved Call what the next process needs to make this Caller anew.
	Describe(w *handover.Writer, saved *handover.Call)
}

// Trip says where a Call has been.
type Trip struct {
	Master string // that it was last sent to, or else that it last waited for
	Sends  int
	Sent   time.Time
}

// Step is what has happened to a Call.
type Step uint8

// The steps.
const (
	Unplaced  Step = iota // no Queue has it yet
	Replied               // see From, Body and Reply
	Oversized             // its reply was too large to pass on
	Lost                  // the connection that it was in flight on has ended
	Expired               // it has waited too long, for a slot or for a reply
	Abandoned             // nobody waits for it
	Forgotten             // nobody waits for it, and its reply is awaited no longer
)

// Result is what a Caller is told.
type Result struct {
	Step Step
	Trip
	Err error // why, unless it was replied to or abandoned
	// InFlight says that the master is still at work on a Call that nobody
	// waits for. The Queue then keeps it, and one more Result follows, which is Late.
	InFlight, Late bool

	From  *Master
	Body  []byte
	Reply envelope.Reply
	Wire  []byte // that holds Body, and that nothing else refers to
}

// Prepare readies a new Call from source.
func (c *Call) Prepare(source netip.Addr) {
	c.ticket = admission.Ticket[*Call]{Request: c, Source: source, Size: len(c.Body)}
	if c.Kind == report.KindSignIn {
		c.ticket.Class, c.ticket.MinionID = admission.SignIn, c.MinionID
	}
}

// Abandon says that nobody waits for c. Its Caller is told at once if a Queue
// has it; otherwise whoever has it finds out from Abandoned, or from the next Queue.
func (c *Call) Abandon(b *netio.Batch) {
	c.abandoned.Store(true)
	for q := c.queue.Load(); q != nil && !q.abandon(b, c); {
		q = c.queue.Load()
	}
}

// Recall reports whether c was waiting in a Queue. If so the caller now holds it.
func (c *Call) Recall() bool {
	q := c.queue.Load()
	return q != nil && q.Withdraw(c)
}

// InTransit reports whether no Queue holds c.
func (c *Call) InTransit() bool { return c.queue.Load() == nil }

// Abandoned reports whether nobody waits for c.
func (c *Call) Abandoned() bool { return c.abandoned.Load() }

// Result returns a Result for a Call that the caller holds.
func (c *Call) Result(step Step, err error) Result {
	return Result{Step: step, Trip: c.trip, Err: err, Late: c.late}
}

// handBack is a Result that is to be told once the lock is released.
type handBack struct {
	call *Call
	Result
}

func tell(b *netio.Batch, all []handBack) {
	for _, h := range all {
		h.call.Caller.Advance(b, h.Result)
	}
}
