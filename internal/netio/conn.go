// Package netio carries messages over a great many connections, most of them
// idle. An idle connection holds no buffer and, on Linux without TLS, no
// goroutine. No writer ever waits for a peer, and no system call is made under a lock.
package netio

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// KeepAlive notices within 40 s that the path of an idle connection is dead,
// and keeps NAT and firewall entries from expiring.
var KeepAlive = net.KeepAliveConfig{Enable: true, Idle: 20 * time.Second, Interval: 5 * time.Second, Count: 4}

// Limits is shared by all connections of one sort. Its zero value limits nothing.
type Limits struct {
	HandshakeTime time.Duration // from Start until Greeted
	MessageTime   time.Duration // to finish reading or writing a message once begun
	Queue         int64         // bytes waiting to be written, besides the largest message
	Parts         int           // buffers waiting to be written, which cost more than their bytes if they are small
	Believe       int64         // bytes set aside at once for a message that claims to have them
	SharedWrites  bool          // many are sent the same buffers, so no budget is charged for them
}

// Framer finds where messages end. It holds its state as plain data, and is
// shown each byte once.
type Framer interface {
	// Scan returns how many bytes of piece belong to the current message, how many
	// more that message claims to have, and whether it is complete. After the
	// error of TooLarge it can go on to the message's end.
	Scan(piece []byte) (n int, claimed int64, done bool, err error)
}

// Handler is told what a connection receives. Its methods are called one at a
// time, and must not block. An error ends the connection.
type Handler interface {
	Framer
	// Message takes a whole message, which is the Handler's to keep.
	Message(b *Batch, wire []byte) error
	// Oversized takes the start of a message that is too large. If it returns nil, the rest is skipped.
	Oversized(b *Batch, start []byte, cause error) error
	// Closed is the last call.
	Closed(b *Batch, cause error)
}

// driver waits for connections: a loop for many, or a stream for one.
type driver interface {
	start(c *Conn)
	// interrupt has the reader notice that c is aborted. It makes no system call.
	interrupt(c *Conn)
	// write returns how many bytes the system took without waiting.
	write(c *Conn, parts [][]byte) int
	// takeOver is offered the writing of what the system did not take.
	takeOver(c *Conn) bool
	close(c *Conn)
	// frozen reports whether nothing may be read or written.
	frozen() bool
}

// Conn is a connection with one Handler and any number of writers.
type Conn struct {
	driver   driver
	fd, slot int32 // in a loop
	limits   *Limits
	budget   *Budget
	reader

	mu      sync.Mutex // guards the rest
	cause   error      // why it was aborted
	started bool
	closed  bool // its Handler is done with it
	discard atomic.Bool
	writer
	stalledAt atomic.Int64 // since when the system has not taken the next buffer whole; 0 if it has
}

// Start hands all that c receives to h, beginning with early. Every Conn must be started, once.
func (c *Conn) Start(h Handler, early []byte) {
	c.handler, c.early = h, early
	if c.greeting = !c.greeted && c.limits.HandshakeTime > 0; c.greeting {
		c.deadline = clock() + c.limits.HandshakeTime
	}
	c.driver.start(c)
	c.mu.Lock()
	c.started = true
	aborted := c.cause != nil
	c.mu.Unlock()
	if aborted {
		c.driver.interrupt(c)
	}
}

// Abort ends the connection, from any goroutine and under any lock. Its Handler is given the first cause.
func (c *Conn) Abort(cause error) {
	if c.fail(cause) {
		c.driver.interrupt(c)
	}
}

// DiscardOnClose has the system drop unsent bytes, where it would go on sending them to a peer that comes back.
func (c *Conn) DiscardOnClose() { c.discard.Store(true) }

// Reset is Abort, with DiscardOnClose.
func (c *Conn) Reset(cause error) {
	c.DiscardOnClose()
	c.Abort(cause)
}

// fail notes the first cause, and reports whether a reader has to be told of it.
func (c *Conn) fail(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return false
	}
	c.cause = cause
	return c.started
}

func (c *Conn) aborted() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// finish is the reader's last act.
func (c *Conn) finish(b *Batch, cause error) {
	c.fail(cause)
	c.dropPartial()
	c.mu.Lock()
	c.closed, cause = true, c.cause
	c.unlockAndRelease()
	if c.handler != nil {
		c.handler.Closed(b, cause)
	}
}

// unlockAndRelease frees a closed connection once nobody is writing to it. Any
// sooner, and the write could reach the next owner of its descriptor.
func (c *Conn) unlockAndRelease() {
	release := c.closed && !c.writing
	if release {
		c.writeBudget().Give(int(c.queued))
		c.queue, c.queued = nil, 0
	}
	c.mu.Unlock()
	if release {
		c.driver.close(c)
	}
}

var epoch = time.Now()

// clock is monotonic, and never 0.
func clock() time.Duration { return time.Since(epoch) + 1 }
