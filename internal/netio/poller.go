package netio

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrStopped ends the connections of a Poller that has stopped.
var ErrStopped = errors.New("saltweir stopped")

// Poller reads connections, with one loop for each core.
type Poller struct {
	loops []*loop
	next  atomic.Uint32
	stop  func()

	readers          Gate // each is inside, unless it is parked
	frozen, released atomic.Bool
	frozenAt         time.Duration // by clock
	lost             atomic.Int64  // the time for which it has been frozen, in all
	relays           relays

	mu      sync.Mutex
	streams map[*Conn]struct{} // nil once it has stopped
	running sync.WaitGroup     // the loops, and the readers of streams
}

// NewPoller returns a Poller that runs until Close.
func NewPoller() *Poller {
	ctx, stop := context.WithCancel(context.Background())
	p := &Poller{stop: stop, streams: map[*Conn]struct{}{}}
	p.relays.ctx, p.relays.stop = context.WithCancel(context.Background())
	p.loops = newLoops(p)
	for _, l := range p.loops {
		p.readers.Enter()
		p.running.Go(func() {
			defer p.readers.Leave()
			l.run(ctx)
		})
	}
	return p
}

func (p *Poller) nextLoop() *loop { return p.loops[p.next.Add(1)%uint32(len(p.loops))] }

// Adopt takes conn over. Its buffers are charged to budget, which may be nil.
func (p *Poller) Adopt(conn net.Conn, limits *Limits, budget *Budget) *Conn {
	c := &Conn{limits: limits, budget: budget}
	plain, ok := conn.(*net.TCPConn)
	if !ok || len(p.loops) == 0 || !p.nextLoop().adopt(c, plain) {
		c.driver = newStream(conn, p)
	}
	return c
}

// Dedicate is Adopt for a connection that must not wait behind any other: it gets a goroutine of its own.
func (p *Poller) Dedicate(conn net.Conn, limits *Limits) *Conn {
	return &Conn{driver: newStream(conn, p), limits: limits}
}

// Stuck reports whether some loop has not come round for a long time.
func (p *Poller) Stuck() bool { return slices.ContainsFunc(p.loops, (*loop).stuck) }

// Close returns once every Handler has been told that its connection is closed.
func (p *Poller) Close() {
	p.stop()
	p.mu.Lock()
	streams := p.streams
	p.streams = nil
	p.mu.Unlock()
	for c := range streams {
		c.Abort(ErrStopped)
	}
	p.running.Wait()
}

// track reports whether the Poller still runs. If so, the caller must untrack c.
func (p *Poller) track(c *Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams != nil {
		p.streams[c] = struct{}{}
		p.running.Add(1)
	}
	return p.streams != nil
}

func (p *Poller) untrack(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.streams, c)
	p.running.Done()
}
