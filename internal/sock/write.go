package sock

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	// maxBatch bounds the buffers in one write, below every system's IOV_MAX.
	maxBatch = 256
	// A message that comes within gatherGap of the last waits gatherTime for others.
	// Waking the peer costs more than the bytes do, on both sides.
	gatherGap  = 500 * time.Microsecond
	gatherTime = time.Millisecond
)

var epoch = time.Now()

// writer is the writing part of a Conn.
type writer struct {
	mu       sync.Mutex // guards the fields down to flushing, and Conn.cause
	queue    [][]byte
	queued   int64
	largest  int64         // message since the queue was last empty
	spent    *[]byte       // to recycle once the queue is empty
	lastAt   time.Duration // of a Flush, since epoch; only with Limits.Gather
	flushing bool          // someone is writing, and will see what is added to queue
	flusher  sync.WaitGroup

	// Whoever set flushing owns these.
	batch   [][]byte
	written int
	writeFD func(fd uintptr) bool // tryWrite, bound once
}

// Queue adds one message, made of parts, without any I/O; Flush sends it. The
// parts are shared, not copied, and must not change. A peer that is too far
// behind loses its connection, since a gap would corrupt its stream unseen.
func (c *Conn) Queue(parts ...[]byte) {
	if err := c.enqueue(parts); err != nil {
		c.Abort(err)
	}
}

// Send is Queue and Flush.
func (c *Conn) Send(parts ...[]byte) {
	c.Queue(parts...)
	c.Flush()
}

// Queued returns how many bytes the system has not yet taken.
func (c *Conn) Queued() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queued
}

// Behind is the violation of a peer with more than limit bytes waiting for it.
func Behind(limit int64) error {
	return &report.Violation{Cause: report.CauseSubscriberQueue, Detail: fmt.Sprintf(
		"more than %s wait for the peer to read them (limits.subscriber_queue)", Size(limit))}
}

func (c *Conn) enqueue(parts [][]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return nil
	}
	// The largest message is not counted, so that one of any size passes.
	if c.limits.Queue > 0 && c.queued+int64(size)-max(c.largest, int64(size)) > c.limits.Queue {
		return Behind(c.limits.Queue)
	}
	if c.limits.Parts > 0 && len(c.queue) > c.limits.Parts {
		return Malformed("the peer sends requests without reading the replies")
	}
	if err := c.limits.Writing.Take(size, int(c.queued)+size); err != nil {
		return err
	}
	c.queued += int64(size)
	c.largest = max(c.largest, int64(size))
	for _, part := range parts {
		if len(part) > 0 {
			c.queue = append(c.queue, part)
		}
	}
	return nil
}

// Flush writes what is queued, and never waits for the peer: what the system
// does not take at once is left to a goroutine that ends with the queue.
func (c *Conn) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	busy := false
	if c.limits.Gather {
		now := time.Since(epoch)
		busy, c.lastAt = now-c.lastAt < gatherGap, now
	}
	if c.flushing || len(c.queue) == 0 || c.cause != nil {
		return
	}
	c.flushing = true
	c.flusher.Add(1)
	if busy {
		time.AfterFunc(gatherTime, c.flushGathered)
	} else {
		c.flushNow()
	}
}

func (c *Conn) flushGathered() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushNow()
}

// flushNow is called with mu held, and lets go of it while it writes.
func (c *Conn) flushNow() {
	for c.raw != nil && len(c.queue) > 0 {
		c.takeBatch()
		c.mu.Unlock()
		_ = c.raw.Write(c.writeFD) // an error comes again in flushSlowly, which handles it
		c.mu.Lock()
		if !c.finishBatch() {
			break
		}
	}
	if len(c.queue) > 0 {
		go c.flushSlowly()
		return
	}
	c.flushing = false
	c.flusher.Done()
}

func (c *Conn) tryWrite(fd uintptr) (done bool) {
	c.written = transmit(fd, c.batch)
	return true
}

func (c *Conn) flushSlowly() {
	defer c.flusher.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 && c.cause == nil {
		c.takeBatch()
		c.mu.Unlock()
		if err := c.writeBatch(); errors.Is(err, os.ErrDeadlineExceeded) {
			c.Abort(c.slowMessage("read"))
		} else if err != nil {
			c.Abort(err)
		}
		c.mu.Lock()
		c.finishBatch()
	}
	c.flushing = false
}

func (c *Conn) writeBatch() error {
	if c.limits.MessageTime > 0 {
		_ = c.conn.SetWriteDeadline(time.Now().Add(c.limits.MessageTime))
		defer func() { _ = c.conn.SetWriteDeadline(time.Time{}) }()
	}
	batch := append(net.Buffers(nil), c.batch...) // WriteTo consumes its receiver
	n, err := batch.WriteTo(c.conn)
	c.written = int(n)
	return err
}

func (c *Conn) takeBatch() {
	c.batch, c.written = c.queue[:min(len(c.queue), maxBatch)], 0
}

// finishBatch takes the bytes written off the queue, and reports whether they
// were the whole batch.
func (c *Conn) finishBatch() bool {
	c.queued -= int64(c.written)
	c.limits.Writing.Give(c.written)
	whole, n := 0, c.written
	for whole < len(c.batch) && n >= len(c.queue[whole]) {
		n -= len(c.queue[whole])
		whole++
	}
	if n > 0 {
		c.queue[whole] = c.queue[whole][n:]
	}
	done := whole == len(c.batch)
	c.batch = nil
	clear(c.queue[:whole])
	switch {
	case whole < len(c.queue):
		c.queue = c.queue[whole:]
	case cap(c.queue) <= 4 || c.limits.Gather && cap(c.queue) <= maxBatch: // worth keeping for the next message
		c.queue, c.largest = c.queue[:0], 0
	default:
		c.queue, c.largest = nil, 0
	}
	if len(c.queue) == 0 {
		c.recycle()
	}
	return done
}

// dropQueue must follow Abort, after which nothing is queued or flushed anew.
func (c *Conn) dropQueue() {
	c.flusher.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limits.Writing.Give(int(c.queued))
	c.queue, c.queued = nil, 0
}
