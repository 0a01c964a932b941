package master

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/master/admission"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/transport/zeromq"
	"github.com/saltweir/saltweir/report"
)

// results is a Caller.
type results chan Result

func (results) Describe(*handover.Writer, *handover.Call) {}

func (r results) Advance(_ *netio.Batch, result Result) { r <- result }

func newCall() *Call {
	c := &Call{Request: envelope.Request{Kind: report.KindEncrypted}, Body: []byte("x"), Pool: "pool", Received: start, Caller: make(results, 2)}
	c.Prepare(netip.Addr{})
	return c
}

func expect(t *testing.T, c *Call, step Step, inFlight, late bool) {
	t.Helper()
	select {
	case r := <-c.Caller.(results):
		if r.Step != step || r.InFlight != inFlight || r.Late != late {
			t.Fatalf("got %+v", r)
		}
	default:
		t.Fatal("the caller was told nothing")
	}
}

// oneSlot returns a live Queue, and its connection, to which nothing is ever written.
func oneSlot(t *testing.T) (*Queue, *link) {
	q := newQueue("a", zeromq.New(config.Default().Limits, true))
	q.SetLimits(Limits{Bounds: admission.Bounds{Length: 9, Size: 99}, MaxInFlight: 1, Hold: time.Minute})
	conn, _ := net.Pipe()
	blocking := netio.NewBlocking(conn)
	t.Cleanup(blocking.Close)
	l := &link{Link: &transport.Link{Conn: &blocking.Conn}}
	q.links.add(l)
	q.setLive(&netio.Batch{}, true)
	return q, l
}

func submit(t *testing.T, q *Queue, waits bool) *Call {
	t.Helper()
	c := newCall()
	if got, err := q.Submit(&netio.Batch{}, c, start); got != waits || err != nil {
		t.Fatalf("waits: %v, %v", got, err)
	}
	return c
}

func TestAbandonedCallLeavesTheLineButKeepsItsSlot(t *testing.T) {
	q, l := oneSlot(t)
	b := &netio.Batch{}
	sent, waiting, next := submit(t, q, false), submit(t, q, true), submit(t, q, true)
	waiting.Abandon(b)
	expect(t, waiting, Abandoned, false, false)
	sent.Abandon(b)
	sent.Abandon(b)
	expect(t, sent, Abandoned, true, false)
	if calls := q.Calls("pool"); len(calls) != 1 || calls[0] != next || q.Load().InFlight != 1 {
		t.Fatalf("got %v, %+v", calls, q.Load())
	}
	q.lose(b, l, io.EOF)
	expect(t, sent, Lost, false, true)
	q.Sweep(b, start.Add(time.Hour))
	expect(t, next, Expired, false, false)
}

func TestCallThatIsAbandonedOnItsWayBetweenQueuesEndsOnce(t *testing.T) {
	from, to := NewHold(), NewHold()
	for _, q := range []*Queue{from, to} {
		q.SetLimits(Limits{Bounds: admission.Bounds{Length: 9, Size: 99}})
	}
	for range 10_000 {
		c := submit(t, from, true)
		var leaving sync.WaitGroup
		leaving.Go(func() { c.Abandon(&netio.Batch{}) })
		refused := from.Withdraw(c) && errors.Is(to.Add(c), ErrAbandoned)
		leaving.Wait()
		if told := len(c.Caller.(results)) == 1; told == refused || from.Load().Waiting+to.Load().Waiting != 0 {
			t.Fatalf("told %v, refused %v; %+v, %+v", told, refused, from.Load(), to.Load())
		}
	}
}
