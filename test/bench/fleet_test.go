//go:build integration

package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
)

// fleet is minions that send the same sealed return again and again. Unlike
// package fleet's, they cost less than the proxy does.
type fleet struct {
	addr    string
	minions []*minion
	ready   chan *minion // that have no request under way, in turn
	readers sync.WaitGroup
	fault   atomic.Pointer[error] // the first

	saturating        atomic.Bool // each reply sets off a request
	replies, received atomic.Int64
	cut               atomic.Int64 // connections that have ended
}

type minion struct {
	id, sessionKey      string
	source              net.IP
	requests, publishes net.Conn
	request             []byte

	mu    sync.Mutex
	sent  time.Time // if the request is timed
	times []time.Duration
}

func newFleet(size int) *fleet {
	f := &fleet{ready: make(chan *minion, size)}
	for i := range size {
		m := &minion{
			id: fmt.Sprintf("web%05d.example.org", i), sessionKey: saltcrypt.NewKeyString(),
			source: net.IPv4(127, 250, byte(i/250), byte(1+i%250)),
		}
		m.request = returnRequest(m.id, m.sessionKey)
		f.minions = append(f.minions, m)
	}
	return f
}

// each runs step for every minion, a few at a time.
func (f *fleet) each(step func(*minion) error) error {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(len(f.minions)) && f.err() == nil; i = next.Add(1) {
				f.fail(step(f.minions[i-1]))
			}
		})
	}
	workers.Wait()
	return f.err()
}

func (f *fleet) fail(err error) {
	if err != nil {
		f.fault.CompareAndSwap(nil, &err)
	}
}

func (f *fleet) err() error {
	if err := f.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// dial returns a connection on which nothing follows the handshake until the minion speaks.
func (f *fleet) dial(m *minion, port string, greeting zmtp.Greeting) (net.Conn, *netio.Blocking, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: m.source}, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) })
	}}
	conn, err := dialer.DialContext(context.Background(), "tcp", f.addr+port)
	if err != nil {
		return nil, nil, err
	}
	c := netio.NewBlocking(conn)
	_ = conn.(*net.TCPConn).SetLinger(0)
	if _, err = zmtp.Handshake(c, greeting, time.Minute); err != nil {
		c.Close()
	}
	return conn, c, err
}

// signIn has a connection of its own, as in Salt.
func (f *fleet) signIn(m *minion) error {
	conn, c, err := f.dial(m, ":4506", zmtp.Greeting{Socket: zmtp.Req})
	if err != nil {
		return err
	}
	defer c.Close()
	return exchange(conn, signInRequest(m.id), replyBuffer(canned().accepted), canned().accepted)
}

// connect opens m's request connection, and sends one return.
func (f *fleet) connect(m *minion) (err error) {
	if m.requests, _, err = f.dial(m, ":4506", zmtp.Greeting{Socket: zmtp.Req}); err != nil {
		return err
	}
	reply := replyBuffer(canned().returned)
	if err := exchange(m.requests, m.request, reply, canned().returned); err != nil {
		return err
	}
	f.ready <- m
	f.readers.Go(func() {
		for {
			if err := readReply(m.requests, reply, canned().returned); err != nil {
				f.cut.Add(1)
				f.fail(err)
				return
			}
			m.answered()
			f.replies.Add(1)
			if f.ready <- m; f.saturating.Load() {
				f.send(time.Time{})
			}
		}
	})
	return nil
}

func (m *minion) answered() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.sent.IsZero() {
		m.times = append(m.times, time.Since(m.sent))
	}
}

// send has the next minion that is ready send its return. With now, that is timed.
func (f *fleet) send(now time.Time) {
	select {
	case m := <-f.ready:
		m.mu.Lock()
		m.sent = now
		m.mu.Unlock()
		_, err := m.requests.Write(m.request)
		f.fail(err)
	default:
	}
}

func (f *fleet) subscribe(m *minion) error {
	conn, c, err := f.dial(m, ":4505", zmtp.Greeting{Socket: zmtp.Sub, Identity: m.id})
	if err != nil {
		return err
	}
	m.publishes = conn
	c.Send(zmtp.Subscribe(""))
	f.readers.Go(func() {
		for {
			publish, err := zmtp.Read(c, anyMessage)
			if err != nil {
				f.cut.Add(1)
				f.fail(err)
				return
			}
			if bytes.Equal(publish.Wire, canned().job) {
				f.received.Add(1)
			}
		}
	})
	return nil
}

func (f *fleet) stop() {
	f.fail(net.ErrClosed)
	for _, m := range f.minions {
		for _, conn := range []net.Conn{m.requests, m.publishes} {
			if conn != nil {
				_ = conn.Close()
			}
		}
	}
	f.readers.Wait()
}

const delimiterSize = 2

func replyBuffer(frame []byte) []byte { return make([]byte, delimiterSize+len(frame)) }

func exchange(conn net.Conn, request, buffer, want []byte) error {
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	defer func() { _ = conn.SetDeadline(time.Time{}) }()
	if _, err := conn.Write(request); err != nil {
		return err
	}
	return readReply(conn, buffer, want)
}

func readReply(conn net.Conn, buffer, want []byte) error {
	if _, err := io.ReadFull(conn, buffer); err != nil {
		return err
	}
	if !bytes.Equal(buffer[delimiterSize:], want) {
		return errors.New("a minion got other bytes than its master sent")
	}
	return nil
}
