package netio

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hidden hides a connection's descriptor, as TLS does.
type hidden struct{ net.Conn }

func eachKind(t *testing.T, limits func() *Limits, test func(t *testing.T, c *Conn, peer net.Conn)) {
	for _, kind := range []string{"raw", "wrapped"} {
		t.Run(kind, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			conn, err := net.Dial("tcp", listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			peer, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer peer.Close()
			if kind == "wrapped" {
				conn = hidden{conn}
			}
			l := limits()
			c := New(conn, l)
			test(t, c, peer)
			if c.Close(); l.Writing != nil && l.Writing.Used() != 0 {
				t.Errorf("%d bytes are still charged", l.Writing.Used())
			}
		})
	}
}

func TestMessagesOfManyWritersArriveWholeAndInOrder(t *testing.T) {
	const writers, messages, size = 4, 200, 30_000 // far more than the system buffers
	test := func(t *testing.T, c *Conn, peer net.Conn) {
		var writing sync.WaitGroup
		for w := range byte(writers) {
			writing.Go(func() {
				for m := range byte(messages) {
					c.Send([]byte{w}, nil, bytes.Repeat([]byte{m}, size))
				}
			})
		}
		writing.Wait() // with nobody reading: Send never waits for the peer
		var next [writers]byte
		got := make([]byte, 1+size)
		for range writers * messages {
			if _, err := io.ReadFull(peer, got); err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(got[1:], bytes.Repeat([]byte{next[got[0]]}, size)) {
				t.Fatalf("message %d of writer %d is not whole, or not next", next[got[0]], got[0])
			}
			next[got[0]]++
		}
	}
	for _, gather := range []bool{false, true} {
		eachKind(t, func() *Limits { return &Limits{Writing: NewBudget(1 << 30), Gather: gather} }, test)
	}
}

func TestLongMessageEndsWhereItShould(t *testing.T) {
	const size = 5*bufferSize + 1
	stream := make([]byte, 2*size)
	_, _ = rand.Read(stream)
	for _, believe := range []int64{0, size} {
		eachKind(t, func() *Limits { return &Limits{Believe: believe} }, func(t *testing.T, c *Conn, peer net.Conn) {
			go func() { _, _ = peer.Write(stream) }()
			for want := range slices.Chunk(stream, size) {
				if err := c.Begin(); err != nil {
					t.Fatal(err)
				}
				if got, err := c.Extend(nil, size); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("got %d bytes that are not the %d sent: %v", len(got), size, err)
				}
				c.End()
			}
		})
	}
}

func TestPeerThatDoesNotReadIsCutOff(t *testing.T) {
	for cause, limits := range map[report.Cause]func() *Limits{
		report.CauseSubscriberQueue: func() *Limits { return &Limits{Queue: 1 << 20} },
		report.CauseBuffered:        func() *Limits { return &Limits{Writing: NewBudget(4 << 20)} },
		report.CauseMessageTime:     func() *Limits { return &Limits{MessageTime: 50 * time.Millisecond} },
	} {
		eachKind(t, limits, func(t *testing.T, c *Conn, _ net.Conn) {
			megabyte := make([]byte, 1<<20)
			for range 100 {
				c.Send(megabyte)
			}
			var v *report.Violation
			if err := c.Begin(); !errors.As(err, &v) || v.Cause != cause {
				t.Fatalf("got %v, want %s", err, cause)
			}
		})
	}
}

func TestIdleConnectionHoldsNoBuffer(t *testing.T) {
	eachKind(t, func() *Limits { return &Limits{} }, func(t *testing.T, c *Conn, peer net.Conn) {
		if _, err := peer.Write([]byte("hello")); err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(c.Begin(), c.ReadFull(make([]byte, 5))); err != nil || c.buffer == nil {
			t.Fatalf("reading: %v, with buffer %p", err, c.buffer)
		}
		c.End()
		c.Handshake(200 * time.Millisecond) // ends the wait, leaving things as they were during it
		if _, err := c.Peek(); err == nil || c.buffer != nil {
			t.Fatalf("waiting: %v, with buffer %p", err, c.buffer)
		}
	})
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
