//go:build integration

package bench

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
)

var anyMessage = zmtp.Limits{Size: 1 << 30, Frames: 16}

// master speaks as a zeromq master does, but its replies are made beforehand,
// so that it is never the bottleneck.
type master struct {
	addr      string
	listeners []net.Listener
	tasks     sync.WaitGroup
	signIns   atomic.Int64

	mu          sync.Mutex
	conns       map[*netio.Blocking]struct{}
	subscribers map[*netio.Blocking]struct{}
	stopped     bool
}

func startMaster(b *testing.B, addr string) *master {
	m := &master{addr: addr, conns: map[*netio.Blocking]struct{}{}, subscribers: map[*netio.Blocking]struct{}{}}
	for port, serve := range map[string]func(*netio.Blocking){":4505": m.serveSubscriber, ":4506": m.serveRequests} {
		listener, err := net.Listen("tcp", addr+port)
		check(b, err)
		m.listeners = append(m.listeners, listener)
		m.tasks.Go(func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_ = conn.(*net.TCPConn).SetLinger(0)
				m.tasks.Go(func() { m.handle(netio.NewBlocking(conn), serve) })
			}
		})
	}
	return m
}

func (m *master) handle(c *netio.Blocking, serve func(*netio.Blocking)) {
	defer c.Close()
	m.mu.Lock()
	m.conns[c] = struct{}{}
	stopped := m.stopped
	m.mu.Unlock()
	if !stopped {
		serve(c)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.conns, c)
	delete(m.subscribers, c)
}

func (m *master) stop() {
	for _, listener := range m.listeners {
		_ = listener.Close()
	}
	m.mu.Lock()
	m.stopped = true
	for c := range m.conns {
		c.Abort(net.ErrClosed)
	}
	m.mu.Unlock()
	m.tasks.Wait()
}

func (m *master) serveRequests(c *netio.Blocking) {
	if _, err := zmtp.Handshake(c, zmtp.Greeting{Socket: zmtp.Router}, time.Minute); err != nil {
		return
	}
	for {
		request, err := zmtp.Read(c, anyMessage)
		if err != nil {
			return
		}
		if _, _, isCommand := request.Command(); !isCommand {
			c.Queue(request.Route(), m.answer(request.Body()))
		}
		// libzmq too writes all the replies that are ready at once.
		if !c.Buffered() {
			c.Flush()
		}
	}
}

// answer returns the last frame of a reply.
func (m *master) answer(body []byte) []byte {
	if bytes.HasPrefix(body, []byte(encryptedStart)) {
		if len(body) < requestSize {
			return canned().chunk
		}
		return canned().returned
	}
	switch load := envelope.Parse(body).Get("load"); {
	case load.Get("cmd").Is("ping"):
		return zmtp.AppendFrame(nil, load, false)
	case load.Get("id").Is(hostID):
		return acceptHost(load)
	}
	m.signIns.Add(1)
	return canned().accepted
}

func (m *master) serveSubscriber(c *netio.Blocking) {
	_, err := zmtp.Handshake(c, zmtp.Greeting{Socket: zmtp.Pub}, time.Minute)
	for err == nil {
		if _, err = zmtp.Read(c, anyMessage); err == nil {
			m.mu.Lock()
			m.subscribers[c] = struct{}{}
			m.mu.Unlock()
		}
	}
}

// publish makes one write of n jobs to each subscriber.
func (m *master) publish(n int) {
	jobs := bytes.Repeat(canned().job, n)
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.subscribers {
		c.Send(jobs)
	}
}
