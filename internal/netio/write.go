package netio

// maxBatch bounds the buffers in one write, below every system's IOV_MAX.
const maxBatch = 256

// Batch lists connections that have been queued for. Whoever holds a lock, or
// has more to read, adds to one and flushes it afterwards.
type Batch struct{ conns []*Conn }

// Send queues a message for c, to be written at Flush.
func (b *Batch) Send(c *Conn, parts ...[]byte) {
	c.Queue(parts...)
	if n := len(b.conns); n == 0 || b.conns[n-1] != c {
		b.conns = append(b.conns, c)
	}
}

// Flush writes to each connection, and empties b.
func (b *Batch) Flush() {
	for _, c := range b.conns {
		c.Flush()
	}
	clear(b.conns)
	b.conns = b.conns[:0]
}

// writer is the writing part of a Conn.
type writer struct {
	writing bool   // someone is, and will see what is added to queue
	retry   bool   // the system may have made room since that write began
	inWrite uint16 // how many buffers of queue are being written
	queue   [][]byte
	queued  int64
	largest int64   // message since the queue was last empty
	spent   *[]byte // to recycle once the queue is empty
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

func (c *Conn) writeBudget() *Budget {
	if c.limits.SharedWrites {
		return nil
	}
	return c.budget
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
	if err := c.writeBudget().Take(size, int(c.queued)+size); err != nil {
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
// does not take at once is written when it has room.
func (c *Conn) Flush() {
	c.mu.Lock()
	if c.retry = true; c.writing || len(c.queue) == 0 || c.cause != nil {
		c.mu.Unlock()
		return
	}
	c.writing = true
	if c.drain(c.driver.write) || !c.driver.takeOver(c) {
		c.writing = false
	}
	c.unlockAndRelease()
}

// drain writes until the queue is empty, and reports false if the system has no
// more room. It is called with mu held, and lets go of it while it writes.
func (c *Conn) drain(write func(*Conn, [][]byte) int) bool {
	for len(c.queue) > 0 && c.cause == nil && !c.driver.frozen() {
		parts := c.queue[:min(len(c.queue), maxBatch)]
		c.retry, c.inWrite = false, uint16(len(parts))
		c.mu.Unlock()
		n := write(c, parts)
		c.mu.Lock()
		if c.inWrite = 0; c.consume(n) < len(parts) && !c.retry {
			c.stalledAt.CompareAndSwap(0, int64(clock()))
			return false
		}
	}
	return true
}

// consume takes n written bytes off the queue, and returns how many buffers they finished.
func (c *Conn) consume(n int) (whole int) {
	c.queued -= int64(n)
	c.writeBudget().Give(n)
	for ; whole < len(c.queue) && n >= len(c.queue[whole]); whole++ {
		n -= len(c.queue[whole])
	}
	if n > 0 {
		c.queue[whole] = c.queue[whole][n:]
	}
	if whole > 0 && c.stalledAt.Load() != 0 {
		c.stalledAt.Store(0)
	}
	clear(c.queue[:whole])
	if whole < len(c.queue) {
		c.queue = c.queue[whole:]
		return whole
	}
	// A long queue is worth keeping only for the few connections that are not a peer's.
	if c.queue, c.largest = c.queue[:0], 0; cap(c.queue) > 2 && c.budget != nil {
		c.queue = nil
	}
	c.recycle()
	return whole
}
