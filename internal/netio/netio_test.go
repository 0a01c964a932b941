package netio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // these tests wait rather than work, so the number of cores is too low a default
	goleak.VerifyTestMain(m)
}

// receiver takes messages that start with their length in four bytes.
type receiver struct {
	limit    int64
	skip     bool
	header   []byte
	rest     int64
	messages chan []byte
	closed   chan error
}

func message(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func (r *receiver) Scan(piece []byte) (n int, claimed int64, done bool, err error) {
	if len(r.header) < 4 {
		n = min(4-len(r.header), len(piece))
		if r.header = append(r.header, piece[:n]...); len(r.header) < 4 {
			return n, 0, false, nil
		}
		if r.rest = int64(binary.BigEndian.Uint32(r.header)); r.limit > 0 && r.rest > r.limit {
			return n, r.rest, false, TooLarge(r.limit)
		}
	}
	passed := min(r.rest, int64(len(piece)-n))
	if r.rest -= passed; r.rest == 0 {
		r.header = nil
	}
	return n + int(passed), r.rest, r.rest == 0, nil
}

func (r *receiver) Message(_ *Batch, wire []byte) error { r.messages <- wire; return nil }

func (r *receiver) Oversized(_ *Batch, _ []byte, cause error) error {
	if r.skip {
		return nil
	}
	return cause
}

func (r *receiver) Closed(_ *Batch, cause error) { r.closed <- cause }

type rig struct {
	*testing.T
	receiver
	conn   *Conn
	budget *Budget
	peer   net.Conn
}

// hidden hides a connection's descriptor, as TLS does.
type hidden struct{ net.Conn }

func connect(t *testing.T) (ours, theirs net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if ours, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	if theirs, err = listener.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { theirs.Close() })
	return ours, theirs
}

// eachDriver runs test, in parallel subtests, with a connection that it must start.
func eachDriver(t *testing.T, limits Limits, budget int64, test func(r *rig)) {
	for name, adopt := range map[string]func(*Poller, net.Conn, *Budget) *Conn{
		"loop":   func(p *Poller, c net.Conn, b *Budget) *Conn { return p.Adopt(c, &limits, b) },
		"hidden": func(p *Poller, c net.Conn, b *Budget) *Conn { return p.Adopt(hidden{c}, &limits, b) },
		"dedicated": func(p *Poller, c net.Conn, b *Budget) *Conn {
			conn := p.Dedicate(c, &limits)
			conn.budget = b
			return conn
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			poller := NewPoller()
			r := &rig{T: t, budget: NewBudget(budget), receiver: receiver{messages: make(chan []byte, 1000), closed: make(chan error, 2)}}
			defer func() {
				if poller.Close(); r.budget.Used() != 0 || len(r.closed) > 1 {
					t.Errorf("%d bytes are still charged, and %d closes unread", r.budget.Used(), len(r.closed))
				}
			}()
			var ours net.Conn
			ours, r.peer = connect(t)
			r.conn = adopt(poller, ours, r.budget)
			test(r)
		})
	}
}

func (r *rig) start() { r.conn.Start(&r.receiver, nil) }

func await[T any](r *rig, c chan T) (got T) {
	r.Helper()
	select {
	case got = <-c:
	case <-time.After(time.Minute):
		r.Fatal("nothing came")
	}
	return got
}

func (r *rig) expect(wire []byte) {
	r.Helper()
	if got := await(r, r.messages); !bytes.Equal(got, wire) {
		r.Fatalf("got %d bytes that are not the %d sent", len(got), len(wire))
	}
}

func (r *rig) expectViolation(cause report.Cause) {
	r.Helper()
	err := await(r, r.closed)
	if v, ok := errors.AsType[*report.Violation](err); !ok || v.Cause != cause {
		r.Fatalf("got %v, want %s", err, cause)
	}
}

func TestMessagesOfManyWritersArriveWholeAndInOrder(t *testing.T) {
	const writers, messages, size = 4, 200, 30_000 // far more than the system buffers
	eachDriver(t, Limits{}, 1<<30, func(r *rig) {
		r.start()
		var writing sync.WaitGroup
		for w := range byte(writers) {
			writing.Go(func() {
				for m := range byte(messages) {
					r.conn.Send([]byte{w}, nil, bytes.Repeat([]byte{m}, size))
				}
			})
		}
		writing.Wait() // with nobody reading: Send never waits for the peer
		var next [writers]byte
		got := make([]byte, 1+size)
		for range writers * messages {
			if _, err := io.ReadFull(r.peer, got); err != nil {
				r.Fatal(err)
			}
			if !bytes.Equal(got[1:], bytes.Repeat([]byte{next[got[0]]}, size)) {
				r.Fatalf("message %d of writer %d is not whole, or not next", next[got[0]], got[0])
			}
			next[got[0]]++
		}
	})
}

func TestMessagesOfAnySizeEndWhereTheyShouldAndComeBeforeTheClose(t *testing.T) {
	var sent [][]byte
	for _, size := range []int{0, 1, bufferSize - 9, 5*bufferSize + 1, 3, 20 * bufferSize, bufferSize, 7} {
		body := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(body)
		sent = append(sent, message(body))
	}
	stream := bytes.Join(sent, nil)
	for _, believe := range []int64{0, maxRecycled} {
		eachDriver(t, Limits{Believe: believe}, 1<<30, func(r *rig) {
			const early = 6
			r.conn.Start(&r.receiver, stream[:early])
			_, _ = r.peer.Write(stream[early:])
			r.peer.Close()
			for _, wire := range sent {
				r.expect(wire)
			}
			if err := await(r, r.closed); !errors.Is(err, io.EOF) {
				r.Fatal(err)
			}
		})
	}
}

func TestOversizedMessageIsSkippedOrEndsTheConnection(t *testing.T) {
	for _, skip := range []bool{false, true} {
		eachDriver(t, Limits{}, 1<<10, func(r *rig) {
			r.limit, r.skip = 100, skip
			r.start()
			_, _ = r.peer.Write(append(message(make([]byte, 1<<20)), message([]byte("next"))...))
			if skip {
				r.expect(message([]byte("next")))
			} else {
				r.expectViolation(report.CauseMessageSize)
			}
		})
	}
}

func TestMemoryFollowsTheBytesThatHaveArrived(t *testing.T) {
	t.Parallel()
	const arrived = 100 << 10
	begun := make([]byte, arrived)
	binary.BigEndian.PutUint32(begun, 50<<20)
	eachDriver(t, Limits{MessageTime: time.Second}, 4*arrived, func(r *rig) {
		r.start()
		_, _ = r.peer.Write(begun)
		r.expectViolation(report.CauseMessageTime)
	})
	eachDriver(t, Limits{}, arrived, func(r *rig) {
		r.start()
		_, _ = r.peer.Write(message(make([]byte, 2*arrived)))
		r.expectViolation(report.CauseBuffered)
	})
}

func TestOnlyAHandshakeOrAMessageHasADeadline(t *testing.T) {
	t.Parallel()
	limits := Limits{HandshakeTime: time.Second, MessageTime: time.Second}
	eachDriver(t, limits, 1<<20, func(r *rig) {
		r.start()
		_, _ = r.peer.Write(message(nil))
		r.expectViolation(report.CauseHandshakeTime)
	})
	eachDriver(t, limits, 1<<20, func(r *rig) {
		r.conn.Greeted()
		wire := message([]byte("hello"))
		r.conn.Start(&r.receiver, wire[:2])
		for _, piece := range [][]byte{wire[2:], wire} {
			_, _ = r.peer.Write(piece)
			r.expect(wire)
			time.Sleep(limits.MessageTime * 4 / 5)
		}
		time.Sleep(limits.MessageTime)
		if len(r.closed) > 0 {
			r.Fatal(<-r.closed)
		}
	})
}

func TestPeerThatDoesNotReadIsCutOff(t *testing.T) {
	for cause, test := range map[report.Cause]struct {
		limits Limits
		budget int64
	}{
		report.CauseSubscriberQueue: {Limits{Queue: 1 << 20, SharedWrites: true}, 0},
		report.CauseBuffered:        {Limits{}, 4 << 20},
		report.CauseMessageTime:     {Limits{MessageTime: 50 * time.Millisecond}, 1 << 30},
		report.CauseMalformed:       {Limits{Parts: 10}, 1 << 30},
	} {
		eachDriver(t, test.limits, test.budget, func(r *rig) {
			r.start()
			megabyte := make([]byte, 1<<20)
			for range 100 {
				r.conn.Send(megabyte)
			}
			r.expectViolation(cause)
		})
	}
}

func TestAbortIsHeardOnceWheneverItComes(t *testing.T) {
	cause := errors.New("enough")
	for _, order := range []string{"before", "during", "after"} {
		eachDriver(t, Limits{}, 1<<20, func(r *rig) {
			var aborting sync.WaitGroup
			if order != "after" {
				aborting.Go(func() { r.conn.Abort(cause) })
			}
			if order == "before" {
				aborting.Wait()
			}
			r.start()
			r.conn.Abort(cause)
			aborting.Wait()
			if got := await(r, r.closed); !errors.Is(got, cause) {
				r.Fatal(got)
			}
			if _, err := r.peer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || len(r.closed) > 0 {
				r.Fatalf("the peer read %v; %d more closes", err, len(r.closed))
			}
		})
	}
}

func TestIdleConnectionsHoldNoGoroutineAndNoBuffer(t *testing.T) {
	poller, budget := NewPoller(), NewBudget(1<<30)
	defer poller.Close()
	const connections = 200
	before := runtime.NumGoroutine()
	for range connections {
		r := &rig{T: t, receiver: receiver{messages: make(chan []byte, 1), closed: make(chan error, 1)}}
		ours, theirs := connect(t)
		r.conn = poller.Adopt(ours, &Limits{}, budget)
		r.start()
		wire := message(make([]byte, 2*bufferSize))
		_, _ = theirs.Write(wire)
		r.expect(wire)
	}
	if more := runtime.NumGoroutine() - before; budget.Used() != 0 || runtime.GOOS == "linux" && more >= connections/10 {
		t.Fatalf("they hold %d bytes and %d goroutines", budget.Used(), more)
	}
}

func TestBudgetFillsInSteps(t *testing.T) {
	const eighth, small, large = 1 << 20, 1 << 10, 32 << 10
	b := NewBudget(8 * eighth)
	greedy, second, third := b.Share(), b.Share(), b.Share()
	for i, step := range []struct {
		share   *Budget
		size    int
		eighths int64
	}{{greedy, large, 5}, {second, large, 6}, {greedy, small, 7}, {third, large, 7}, {third, small, 8}} {
		for step.share.Take(step.size, step.size) == nil {
			continue
		}
		if b.Used() != step.eighths*eighth {
			t.Fatalf("step %d filled it to %d bytes, want %d eighths", i, b.Used(), step.eighths)
		}
	}
	if greedy.Give(int(greedy.Used())); b.Used() != 2*eighth {
		t.Fatalf("%d bytes are left charged", b.Used())
	}
}
