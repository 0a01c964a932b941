package sock

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/report"
)

const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// reader is the part of a Conn that only its reading goroutine touches.
type reader struct {
	buffer  *[bufferSize]byte // borrowed while unread lies in it
	unread  []byte
	direct  []byte                // where tryRead puts bytes instead, if not nil; it leaves the unfilled rest
	readFD  func(fd uintptr) bool // tryRead, bound once
	readErr error                 // of tryRead
	first   [1]byte

	inMessage bool
	handshake time.Duration // the limit in force, if the deadline is a handshake's
	deadline  bool          // a read deadline is set
	charged   int

	// OnProgress, if set, is called whenever more of a long message arrives.
	OnProgress func()
	// OnDry, if set, is called whenever all that has arrived is used up, before
	// the reader may have to wait.
	OnDry func()
}

// Unread puts bytes back that were read from the connection before New.
func (c *Conn) Unread(b []byte) { c.unread = b }

// Handshake gives the peer limit for all reads until the next End.
func (c *Conn) Handshake(limit time.Duration) {
	c.handshake, c.deadline = limit, true
	_ = c.conn.SetReadDeadline(time.Now().Add(limit))
}

// Begin waits, for as long as it takes, until a message starts. The peer then
// has Limits.MessageTime for all reads until End.
func (c *Conn) Begin() error {
	_, err := c.Peek()
	c.inMessage = true
	return err
}

// End says that a message or handshake is complete.
func (c *Conn) End() {
	if c.charged > 0 {
		c.limits.Reading.Give(c.charged)
	}
	c.charged, c.inMessage, c.handshake = 0, false, 0
	if !c.Buffered() {
		c.dropBuffer() // the reader may now wait for a lock
	}
	if c.deadline {
		c.deadline = false
		_ = c.conn.SetReadDeadline(time.Time{})
	}
}

// Peek returns the bytes that have arrived, waiting for at least one. They
// are valid until the next read.
func (c *Conn) Peek() ([]byte, error) {
	if len(c.unread) == 0 {
		if err := c.fill(); err != nil {
			return nil, c.explain(err)
		}
		if c.inMessage && c.OnProgress != nil {
			c.OnProgress()
		}
	}
	return c.unread, nil
}

// Buffered reports whether bytes have arrived that the next read will not wait for.
func (c *Conn) Buffered() bool { return len(c.unread) > 0 }

// Discard drops the first n peeked bytes.
func (c *Conn) Discard(n int) { c.unread = c.unread[n:] }

// ReadFull fills p.
func (c *Conn) ReadFull(p []byte) error {
	for len(p) > 0 {
		arrived, err := c.Peek()
		if err != nil {
			return err
		}
		n := copy(p, arrived)
		p, c.unread = p[n:], arrived[n:]
	}
	return nil
}

// Keep moves the first n peeked bytes to the end of message. The peer claims
// that more bytes will follow them.
func (c *Conn) Keep(message []byte, n int, more int64) ([]byte, error) {
	message, err := c.Append(message, c.unread[:n], more)
	c.unread = c.unread[n:]
	return message, err
}

// Extend reads n more bytes onto the end of message.
func (c *Conn) Extend(message []byte, n int64) (_ []byte, err error) {
	for n > 0 && err == nil {
		before := len(message)
		if room := min(int64(cap(message)-before), n); room >= bufferSize && c.raw != nil && !c.Buffered() {
			message, err = c.readInPlace(message, int(room))
		} else if _, err = c.Peek(); err == nil {
			arrived := min(int64(len(c.unread)), n)
			message, err = c.Keep(message, int(arrived), n-arrived)
		}
		n -= int64(len(message) - before)
	}
	return message, err
}

// readInPlace reads up to n bytes into the spare room of message, which saves a copy.
func (c *Conn) readInPlace(message []byte, n int) ([]byte, error) {
	c.direct = message[len(message):][:n]
	_, err := c.Peek()
	message, c.direct = message[:len(message)+n-len(c.direct)], nil
	return message, err
}

// Append adds b to message, charging the budget for any growth. A claim of
// more bytes to come is believed only up to the number that have arrived, or
// up to Limits.Believe.
func (c *Conn) Append(message, b []byte, more int64) ([]byte, error) {
	need := len(message) + len(b)
	if need > cap(message) {
		// The eighth keeps a message that arrives in many pieces linear to read.
		spare := max(int(min(more, max(int64(need+len(c.unread)), c.limits.Believe))), len(message)/8)
		growth := need + spare - cap(message)
		if err := c.limits.Reading.Take(growth, need); err != nil {
			return nil, err
		}
		c.charged += growth
		message = append(allocate(need+spare), message...)
	}
	return append(message, b...), nil
}

func (c *Conn) fill() error {
	if c.OnDry != nil {
		c.OnDry()
	}
	if c.inMessage && !c.deadline && c.limits.MessageTime > 0 {
		c.deadline = true
		_ = c.conn.SetReadDeadline(time.Now().Add(c.limits.MessageTime))
	}
	if c.raw == nil {
		return c.fillThroughConn()
	}
	if err := c.raw.Read(c.readFD); err != nil {
		return err
	}
	return c.readErr
}

// tryRead reads without blocking, and gives the buffer back if it must wait.
func (c *Conn) tryRead(fd uintptr) (done bool) {
	into := c.direct
	if into == nil {
		c.borrowBuffer()
		into = c.buffer[:]
	}
	for {
		n, err := receive(fd, into)
		switch {
		case errors.Is(err, syscall.EAGAIN):
			c.dropBuffer()
			return false
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			c.readErr = err
		case n == 0:
			c.readErr = io.EOF
		case c.direct != nil:
			c.direct = into[n:]
		default:
			c.unread = into[:n]
		}
		return true
	}
}

// fillThroughConn cannot ask whether a read would block, so between messages
// it waits for a single byte.
func (c *Conn) fillThroughConn() error {
	into := c.first[:]
	if c.inMessage {
		c.borrowBuffer()
		into = c.buffer[:]
	} else {
		c.dropBuffer()
	}
	n, err := io.ReadAtLeast(c.conn, into, 1)
	c.unread = into[:n]
	return err
}

func (c *Conn) borrowBuffer() {
	if c.buffer == nil {
		c.buffer = buffers.Get().(*[bufferSize]byte)
	}
}

func (c *Conn) dropBuffer() {
	if c.buffer != nil {
		buffers.Put(c.buffer)
	}
	c.buffer, c.unread = nil, nil
}

func (c *Conn) explain(err error) error {
	if cause := c.aborted(); cause != nil {
		return cause
	}
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case c.handshake > 0:
		return SlowHandshake(c.handshake)
	default:
		return c.slowMessage("sent")
	}
}

// SlowHandshake is the violation of a handshake that took longer than limit.
func SlowHandshake(limit time.Duration) error {
	return &report.Violation{Cause: report.CauseHandshakeTime, Detail: fmt.Sprintf(
		"the handshake was not finished within %s (limits.handshake_time)", limit)}
}

func (c *Conn) slowMessage(verb string) error {
	return &report.Violation{Cause: report.CauseMessageTime, Detail: fmt.Sprintf(
		"the peer %s only part of a message within %s (limits.message_time)", verb, c.limits.MessageTime)}
}
