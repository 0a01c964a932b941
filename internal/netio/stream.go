package netio

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	bufferSize      = 64 << 10
	firstBufferSize = 2 << 10
)

var longAgo = time.Unix(1, 0)

// stream drives one connection with goroutines, where a loop cannot: under TLS, or on another system than Linux.
type stream struct {
	conn    net.Conn
	raw     syscall.RawConn // nil if bytes cannot bypass conn, as under TLS
	poller  *Poller
	buffer  []byte
	writers sync.WaitGroup
}

func newStream(conn net.Conn, p *Poller) *stream {
	s := &stream{conn: conn, poller: p, buffer: make([]byte, firstBufferSize)}
	if plain, ok := conn.(syscall.Conn); ok {
		s.raw, _ = plain.SyscallConn()
	}
	return s
}

func (s *stream) start(c *Conn) {
	b := &Batch{}
	if !s.poller.track(c) {
		c.finish(b, ErrStopped)
		return
	}
	go func() {
		defer s.poller.untrack(c)
		data, err := c.early, error(nil)
		for c.early = nil; err == nil; {
			if err = c.feed(b, data); err == nil {
				b.Flush()
				data, err = s.read(c)
			}
		}
		s.end(c, b, err)
	}()
}

func (s *stream) end(c *Conn, b *Batch, cause error) {
	c.fail(cause)
	s.close(c) // which stops a write that waits
	s.writers.Wait()
	c.finish(b, cause)
	b.Flush()
}

// read waits for some bytes, which are valid until the next read.
func (s *stream) read(c *Conn) ([]byte, error) {
	var deadline time.Time
	if c.deadline != 0 {
		deadline = epoch.Add(c.deadline)
	}
	_ = s.conn.SetReadDeadline(deadline)
	if cause := c.aborted(); cause != nil {
		return nil, cause
	}
	into := c.target(s.buffer)
	n, err := s.conn.Read(into)
	switch {
	case n == len(s.buffer) && n < bufferSize && c.budget == nil: // a peer would keep the larger one while idle
		s.buffer = make([]byte, 2*n)
	case n == 0 && errors.Is(err, os.ErrDeadlineExceeded):
		return nil, c.late()
	case n == 0:
		return nil, err
	}
	return into[:n], nil
}

func (s *stream) interrupt(*Conn) { _ = s.conn.SetDeadline(longAgo) }

func (s *stream) write(_ *Conn, parts [][]byte) (n int) {
	if s.raw != nil {
		_ = s.raw.Write(func(fd uintptr) bool { // an error comes again in writeAll, which handles it
			n = transmit(fd, parts)
			return true
		})
	}
	return n
}

func (s *stream) takeOver(c *Conn) bool {
	if c.cause != nil {
		return false
	}
	s.writers.Go(func() {
		c.mu.Lock()
		c.drain(s.writeAll)
		c.writing = false
		c.unlockAndRelease()
	})
	return true
}

func (s *stream) writeAll(c *Conn, parts [][]byte) int {
	if limit := c.limits.MessageTime; limit > 0 {
		_ = s.conn.SetWriteDeadline(time.Now().Add(limit))
		defer func() { _ = s.conn.SetWriteDeadline(time.Time{}) }()
	}
	buffers := net.Buffers(slices.Clone(parts)) // WriteTo consumes its receiver
	n, err := buffers.WriteTo(s.conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = slowMessage("read", c.limits.MessageTime)
	}
	if err != nil {
		c.Abort(err)
	}
	return int(n)
}

func (s *stream) close(c *Conn) {
	conn := s.conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // tls.Conn.Close waits seconds for a peer that does not read
	}
	if plain, ok := conn.(*net.TCPConn); ok && c.discard.Load() {
		_ = plain.SetLinger(0)
	}
	_ = conn.Close()
}
