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
	waiting bool   // one of writers is at work; the Conn's lock guards it
	torn    bool   // a write of theirs has failed
	relay   *relay // that stands in for it in a handover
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
		s.poller.readers.Enter()
		defer s.poller.readers.Leave()
		err := s.serve(c, b)
		if s.relayed() {
			s.startRelay(c.limits.MessageTime)
			c.finish(b, err)
			return
		}
		s.end(c, b, err)
	}()
}

func (s *stream) serve(c *Conn, b *Batch) (err error) {
	data := c.early
	c.early = nil
	for c.Flush(); err == nil; data, err = s.read(c) {
		if err := c.feed(b, data); err != nil {
			return err
		}
		for b.Flush(); s.frozen(); {
			lost, ok := s.poller.park()
			if !ok {
				return ErrStopped
			}
			c.thawed(lost)
		}
	}
	return err
}

func (s *stream) frozen() bool { return s.poller != nil && s.poller.frozen.Load() }

func (s *stream) released() bool { return s.poller != nil && s.poller.released.Load() }

func (s *stream) relayed() bool { return s.released() && s.relay != nil }

func (s *stream) end(c *Conn, b *Batch, cause error) {
	c.fail(cause)
	s.close(c) // which stops a write that waits
	s.writers.Wait()
	c.finish(b, cause)
	b.Flush()
}

// read waits for some bytes, which are valid until the next read. A Freeze makes it return none.
func (s *stream) read(c *Conn) ([]byte, error) {
	var deadline time.Time
	if c.deadline != 0 {
		deadline = epoch.Add(c.deadline)
	}
	_ = s.conn.SetReadDeadline(deadline)
	if cause := c.aborted(); cause != nil || s.frozen() {
		return nil, cause
	}
	into := c.target(s.buffer)
	n, err := s.conn.Read(into)
	switch {
	case n == len(s.buffer) && n < bufferSize && c.budget == nil: // a peer would keep the larger one while idle
		s.buffer = make([]byte, 2*n)
	case n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && s.poller != nil && (c.deadline == 0 || clock() < c.deadline):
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
	s.waiting = true
	s.writers.Go(func() {
		c.mu.Lock()
		c.drain(s.writeAll)
		c.writing, s.waiting = false, false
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
		s.torn = true
		c.Abort(err)
	}
	return int(n)
}

// socket returns what is to be closed. tls.Conn.Close waits seconds for a peer that does not read.
func (s *stream) socket() net.Conn {
	if secure, ok := s.conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return s.conn
}

func (s *stream) close(c *Conn) {
	if s.relayed() {
		return
	}
	conn := s.socket()
	if plain, ok := conn.(*net.TCPConn); ok && c.discard.Load() && !s.released() {
		_ = plain.SetLinger(0)
	}
	_ = conn.Close()
}
