package netio

import "net"

// Blocking is a Conn whose owner waits for each message, as a tool or a simulated peer does.
type Blocking struct {
	Conn
	stream *stream
	unread []byte
}

var unlimited = Limits{Believe: maxRecycled}

// NewBlocking takes conn over. The caller must call Close, from the goroutine that reads.
func NewBlocking(conn net.Conn) *Blocking {
	s := newStream(conn, nil)
	return &Blocking{Conn: Conn{driver: s, limits: &unlimited}, stream: s}
}

// Read returns the next message that f finds.
func (c *Blocking) Read(f Framer) (wire []byte, err error) {
	for n := 0; wire == nil && err == nil; c.unread = c.unread[n:] {
		if n = 0; len(c.unread) > 0 {
			wire, n, err = c.assemble(f, c.unread)
		} else {
			c.unread, err = c.stream.read(&c.Conn)
		}
	}
	if err != nil {
		c.fail(err)
		return nil, c.aborted()
	}
	return wire, nil
}

// Buffered reports whether bytes have arrived that the next Read will not wait for.
func (c *Blocking) Buffered() bool { return len(c.unread) > 0 }

// Abort closes the connection from any goroutine. Read then returns cause.
func (c *Blocking) Abort(cause error) {
	c.fail(cause)
	c.stream.close(&c.Conn)
}

// Close ends the connection.
func (c *Blocking) Close() { c.stream.end(&c.Conn, &Batch{}, net.ErrClosed) }
