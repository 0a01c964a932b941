// Package standin simulates a Salt master, for tests, benchmarks and demos in
// which a real one would be the bottleneck or is not installed.
//
// It signs minions in with Salt's real cryptography, by protocol 3, and deals
// requests to its workers in turn, busy or not, as Salt does. It trusts any key
// and checks no token, so keep it on loopback.
package standin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// backlog is how many requests may wait for one worker; libzmq's default.
const backlog = 1000

// Config describes a master. Address is required.
type Config struct {
	Address              netip.Addr
	RetPort, PublishPort uint16                // by default any free ones
	Transport            string                // config.ZeroMQ, the default, config.TCP or config.WS
	Workers              int                   // by default 5
	Key                  *saltcrypt.PrivateKey // by default a new one

	// AdvertisedPort is the publish port that minions are told, by default its own.
	// It lets a master share one address with the proxy in front of it.
	AdvertisedPort uint16

	// Before, if set, is this master before a restart. Its session keys are kept,
	// as Salt keeps them on disk.
	Before *Master

	// Work, if set, is called by the worker that has a sign-in or an encrypted
	// request, before it answers. It may take its time, until ctx ends.
	Work func(ctx context.Context, r Request)
	// Decide, if set, says what a minion's sign-in gets. By default it is Accept.
	Decide func(id string) Decision
}

// Request is a sign-in, or a request that has been decrypted.
type Request struct {
	Minion  string
	Command string // such as "_auth" or "_return"
	Load    pack.Value
}

// Decision is the state of a minion's key.
type Decision int

// The decisions.
const (
	Accept Decision = iota
	Pend
	Reject
)

// Master is a simulated master. A new one on the same ports and with the same
// Key is that master restarted.
type Master struct {
	config   Config
	wire     wire
	requests *net.TCPListener
	publish  *net.TCPListener
	workers  []chan task
	dealt    atomic.Uint64
	sessions *sync.Map // minion id to *aesKey
	shared   atomic.Pointer[aesKey]

	mu          sync.Mutex                 // guards the fields below, and keeps publishes in order
	subscribers map[*netio.Blocking]string // on tcp, to the id that each has named
	serial      int
	lastJID     string
}

// task is a request, and the way back to its sender.
type task struct {
	conn  *netio.Blocking
	route []byte
	body  pack.Value
}

// Listen opens a master's ports. Run serves them, and closes them.
func Listen(c Config) (*Master, error) {
	m := &Master{config: c, subscribers: map[*netio.Blocking]string{}, sessions: &sync.Map{}}
	if c.Before != nil {
		m.sessions, m.config.Before = c.Before.sessions, nil
	}
	switch {
	case !c.Address.IsLoopback():
		return nil, fmt.Errorf("a stand-in master trusts everyone, so it listens only on loopback, not on %v", c.Address)
	case c.Transport == config.TCP:
		m.wire = tcp{}
	case c.Transport == config.WS:
		m.wire = ws{}
	case c.Transport == config.ZeroMQ || c.Transport == "":
		m.wire = zeromq{}
	default:
		return nil, fmt.Errorf("a stand-in master's transport is zeromq, tcp or ws, not %q", c.Transport)
	}
	var err error
	if c.Key == nil {
		if m.config.Key, err = saltcrypt.GenerateKey(); err != nil {
			return nil, err
		}
	}
	if c.Workers < 1 {
		c.Workers = 5
	}
	for range c.Workers {
		m.workers = append(m.workers, make(chan task, backlog))
	}
	m.RotateKey()
	if m.requests, err = listen(c.Address, c.RetPort); err != nil {
		return nil, err
	}
	if m.publish, err = listen(c.Address, c.PublishPort); err != nil {
		return nil, errors.Join(err, m.requests.Close())
	}
	return m, nil
}

func listen(address netip.Addr, port uint16) (*net.TCPListener, error) {
	return net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(address, port)))
}

// Address returns the address of its request port.
func (m *Master) Address() netip.AddrPort { return m.requests.Addr().(*net.TCPAddr).AddrPort() }

// PublishPort returns the number of its publish port.
func (m *Master) PublishPort() uint16 { return m.publish.Addr().(*net.TCPAddr).AddrPort().Port() }

// Run serves until ctx ends, and then closes every connection, as a killed master does.
func (m *Master) Run(ctx context.Context) error {
	// The ports close first, or a tcp minion would reconnect to what is left.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	for _, queue := range m.workers {
		tasks.Go(func() { m.work(serving, queue) })
	}
	ended := make(chan error, 2)
	go func() { ended <- accept(serving, m.requests, &tasks, m.serveRequests) }()
	go func() { ended <- accept(serving, m.publish, &tasks, m.serveSubscriber) }()
	closePorts := sync.OnceFunc(func() { _, _ = m.requests.Close(), m.publish.Close() })
	defer context.AfterFunc(ctx, closePorts)()
	err := <-ended
	closePorts()
	err = errors.Join(err, <-ended)
	stop()
	tasks.Wait()
	return err
}

func accept(ctx context.Context, l net.Listener, tasks *sync.WaitGroup, serve func(context.Context, *netio.Blocking)) error {
	for {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		tasks.Go(func() {
			c := netio.NewBlocking(raw)
			defer c.Close()
			defer context.AfterFunc(ctx, func() { c.Abort(ctx.Err()) })()
			serve(ctx, c)
		})
	}
}

func (m *Master) serveRequests(ctx context.Context, c *netio.Blocking) {
	if m.wire.greet(c, false) != nil {
		return
	}
	for {
		route, body, err := m.wire.read(c)
		if err != nil {
			return
		}
		select {
		case m.workers[m.dealt.Add(1)%uint64(len(m.workers))] <- task{c, route, envelope.Parse(body)}:
		case <-ctx.Done():
			return
		}
	}
}

func (m *Master) work(ctx context.Context, queue <-chan task) {
	for {
		select {
		case t := <-queue:
			if reply := m.answer(ctx, t.body); ctx.Err() == nil {
				m.wire.reply(t.conn, t.route, reply)
			}
		case <-ctx.Done():
			return
		}
	}
}
