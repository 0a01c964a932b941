// Package sock wraps a connection for a process that holds a great many idle
// ones: it owns no read buffer while it waits, no goroutine while it has
// nothing to write, and no memory for bytes that have not arrived.
package sock

import (
	"crypto/tls"
	"net"
	"sync"
	"syscall"
	"time"
)

// Limits is shared by all connections of one sort. Its zero value limits nothing.
type Limits struct {
	MessageTime time.Duration // to finish reading or writing a message once begun
	Queue       int64         // bytes waiting to be written, besides the largest message
	Reading     *Budget       // charged for messages half read
	Writing     *Budget       // charged for bytes waiting to be written
	Parts       int           // buffers waiting to be written, which cost more than their bytes if they are small
	Believe     int64         // bytes set aside at once for a message that claims to have them
	Gather      bool          // it has many writers, whose messages share a write when they come close together
}

// Conn is a connection with one reader and any number of writers.
type Conn struct {
	conn   net.Conn
	raw    syscall.RawConn // nil if bytes cannot bypass conn, as under TLS
	limits *Limits
	reader
	writer

	abortOnce sync.Once
	cause     error // why it was aborted; written under writer.mu
}

// New takes conn over. The caller must call Close, from the reading goroutine.
func New(conn net.Conn, limits *Limits) *Conn {
	c := &Conn{conn: conn, limits: limits}
	if sc, ok := conn.(syscall.Conn); ok {
		if raw, err := sc.SyscallConn(); err == nil {
			c.raw = raw
			c.readFD, c.writeFD = c.tryRead, c.tryWrite
		}
	}
	return c
}

// Abort ends the connection from any goroutine, without waiting. Its reader
// gets cause as its error.
func (c *Conn) Abort(cause error) {
	c.abortOnce.Do(func() {
		c.mu.Lock()
		c.cause = cause
		c.mu.Unlock()
		conn := c.conn
		if secure, ok := conn.(*tls.Conn); ok {
			conn = secure.NetConn() // tls.Conn.Close waits seconds for a peer that does not read
		}
		_ = conn.Close()
	})
}

// Close ends the connection and gives back all that it holds.
func (c *Conn) Close() {
	c.Abort(net.ErrClosed)
	c.dropQueue()
	c.dropBuffer()
	c.End()
}

func (c *Conn) aborted() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}
