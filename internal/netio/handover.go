package netio

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// ErrSkipping refuses to save a connection whose place in its stream only its Handler knows.
var ErrSkipping = errors.New("a master is in the middle of a message that is over limits.message_size")

// Saved is all that another process needs to go on with a connection.
type Saved struct {
	FD        int
	Greeted   bool
	Unread    []byte   // the start of a message, which the next Handler is shown again
	Unwritten [][]byte // shared with the connection, and so not to be changed
}

// Freeze stops all reading and writing, and returns once no Handler is being called.
// Thaw or Release must follow. Messages can still be queued.
func (p *Poller) Freeze() {
	p.readers.Close()
	p.frozenAt = clock()
	p.frozen.Store(true)
	for _, l := range p.loops {
		l.call()
	}
	for _, c := range p.streamConns() {
		_ = c.driver.(*stream).conn.SetReadDeadline(longAgo)
	}
	_ = p.readers.Wait(context.Background()) // no Handler blocks
	// A loop may have started or aborted a connection of one that had parked already.
	for more := true; more; {
		more = slices.ContainsFunc(p.loops, (*loop).catchUp)
	}
}

// Thaw goes on where Freeze stopped. The time between counts against no peer.
func (p *Poller) Thaw() {
	for _, c := range p.streamConns() {
		c.driver.(*stream).dropRelay()
	}
	p.lost.Add(int64(clock() - p.frozenAt))
	p.frozen.Store(false)
	p.readers.Open()
}

// park has a reader wait until the Poller thaws, and returns for how long it was frozen. ok is false after Release.
func (p *Poller) park() (lost time.Duration, ok bool) {
	before := p.lost.Load()
	p.readers.Leave()
	p.readers.Enter()
	return time.Duration(p.lost.Load() - before), !p.released.Load()
}

// thawed moves a connection's deadlines on by the time that was lost, and writes what was queued meanwhile.
func (c *Conn) thawed(lost time.Duration) {
	if c.deadline != 0 {
		c.deadline += lost
	}
	c.stalledAt.Store(0)
	c.Flush()
}

// Release ends the connections of a frozen Poller in this process alone: nothing
// is written, and no peer sees a close while another process has the socket. Close must follow.
func (p *Poller) Release() {
	for _, c := range p.streamConns() {
		c.fail(ErrStopped) // so that no Abort sets a deadline, which would break a TLS session
	}
	p.released.Store(true)
	p.stop()
	p.readers.Open()
}

func (p *Poller) streamConns() []*Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.streams))
}

// Conns returns the connections of a frozen Poller.
func (p *Poller) Conns() []*Conn {
	all := p.streamConns()
	for _, l := range p.loops {
		all = l.appendConns(all)
	}
	return all
}

// Handler returns what c was started with.
func (c *Conn) Handler() Handler { return c.handler }

// Save describes a connection of a frozen Poller, or returns nil if that has
// ended. The descriptor is lent: it is valid until Thaw or Release.
func (c *Conn) Save() (_ *Saved, err error) {
	s, _ := c.driver.(*stream)
	c.mu.Lock()
	for c.writing && (s == nil || !s.waiting) { // a write that began before Freeze, and that cannot block
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	if c.cause != nil {
		c.mu.Unlock()
		return nil, nil
	}
	saved := &Saved{FD: int(c.fd), Greeted: c.greeted, Unread: c.partial, Unwritten: slices.Clone(c.queue[c.inWrite:])}
	midWrite := c.inWrite > 0
	c.mu.Unlock()
	if c.early != nil {
		saved.Unread = c.early
	}
	switch {
	case c.skipping:
		return nil, ErrSkipping
	case s == nil:
	case s.raw != nil && !midWrite:
		err = s.raw.Control(func(fd uintptr) { saved.FD = int(fd) })
	default:
		if s.relay, err = newRelay(); err != nil {
			return nil, fmt.Errorf("cannot relay a TLS session, which takes two more file descriptors: %w", err)
		}
		saved.FD = s.relay.far
	}
	return saved, err
}

// Inherit is Adopt, or Dedicate, for a connection that another process has saved. It takes
// the descriptor over. The caller passes Unread to Start.
func (p *Poller) Inherit(saved Saved, limits *Limits, budget *Budget, dedicated bool) *Conn {
	c := &Conn{fd: int32(saved.FD), limits: limits, budget: budget}
	if dedicated || len(p.loops) == 0 {
		c.driver = newStream(fileConn{os.NewFile(uintptr(saved.FD), "socket")}, p)
	} else {
		c.driver = p.nextLoop()
	}
	c.greeted, c.queue = saved.Greeted, saved.Unwritten
	for _, part := range c.queue {
		c.queued, c.largest = c.queued+int64(len(part)), max(c.largest, int64(len(part)))
	}
	c.writeBudget().Charge(int(c.queued))
	return c
}

// HungUp reports whether the peer of a socket has closed it, and has left nothing to read.
func HungUp(fd int) bool {
	n, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return n == 0 && err == nil
}

// fileConn is a socket as it is. The net package would change its keepalive.
type fileConn struct{ *os.File }

func (fileConn) LocalAddr() net.Addr  { return nil }
func (fileConn) RemoteAddr() net.Addr { return nil }
