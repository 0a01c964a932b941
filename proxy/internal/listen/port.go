// Package listen is a pool's listening ports. A Port decides who may connect,
// and takes off what comes before Salt's protocol: a PROXY header, and TLS.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const retryTime = 50 * time.Millisecond

// Settings describe a Port.
type Settings struct {
	Pool        string
	Name        report.Port
	Address     netip.AddrPort
	Networks    Networks           // at first; see SetNetworks
	TLS         func() *tls.Config // nil without TLS
	Transport   transport.Transport
	Limits      netio.Limits
	GiveUp      time.Duration // on a peer that acknowledges nothing; 0 leaves that to the system
	Descriptors int           // that each connection comes to cost
	Limiter     *Limiter
	Poller      *netio.Poller
	Reporter    *reporter.Reporter
	Gate        *netio.Gate
}

// Networks says who may connect, and who must open with a PROXY header.
type Networks struct {
	Allow         []netip.Prefix // empty allows all
	ProxyProtocol []netip.Prefix
}

// Port accepts connections.
type Port struct {
	Settings
	networks atomic.Pointer[Networks]
	listener atomic.Pointer[net.TCPListener] // nil while it refuses connections
	reopen   atomic.Pointer[time.Time]
	shut     atomic.Bool

	inherited  *net.TCPListener // from another process, if any
	held       atomic.Bool
	accepting  atomic.Bool
	handshakes atomic.Int32
	wake       task.Signal // Run should not wait out retryTime
}

// Bind binds the port, or takes it from inherit, which may be nil. Its error says what to change.
func Bind(settings Settings, inherit *handover.Reader) (*Port, error) {
	l := &Port{Settings: settings, wake: task.NewSignal()}
	l.SetNetworks(settings.Networks)
	l.reopen.Store(&time.Time{})
	err := l.bind(inherit)
	if err == nil {
		return l, nil
	}
	key := "ret_port"
	if l.Name == report.PublishPort {
		key = "publish_port"
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		err = fmt.Errorf("the address is already in use; stop what has it (a salt-master on this host?), or change listen or %s", key)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		err = errors.New("this host does not have that address; set listen to one of its own, or to 0.0.0.0; for a pair's shared address, set the sysctl ip_nonlocal_bind")
	case errors.Is(err, syscall.EACCES):
		err = fmt.Errorf("permission denied; set %s to 1024 or above, or grant CAP_NET_BIND_SERVICE", key)
	}
	return nil, fmt.Errorf("cannot listen on %s: %w", settings.Address, err)
}

// SetNetworks applies to later connections.
func (l *Port) SetNetworks(n Networks) { l.networks.Store(&n) }

func (l *Port) listen() error {
	network := "tcp"
	if l.Address.Addr().Is4() {
		network = "tcp4" // or Go would take 0.0.0.0 to mean IPv6 as well
	}
	config := net.ListenConfig{KeepAliveConfig: netio.KeepAlive}
	config.SetMultipathTCP(false) // which ignores some of the TCP options that we rely on
	listener, err := config.Listen(context.Background(), network, l.Address.String())
	if err != nil {
		return err
	}
	// Pause or Shut may have been called meanwhile.
	if l.listener.Store(listener.(*net.TCPListener)); !l.due() {
		l.closeListener()
	}
	return nil
}

func (l *Port) due() bool { return !l.shut.Load() && !time.Now().Before(*l.reopen.Load()) }

// Pause makes the port refuse connections, from now and for d, unless d is 0.
func (l *Port) Pause(d time.Duration) {
	if d > 0 {
		l.reopen.Store(new(time.Now().Add(d)))
		l.closeListener()
	}
}

// Shut stops accepting for good. Open connections stay.
func (l *Port) Shut() {
	l.shut.Store(true)
	l.closeListener()
	l.wake.Raise()
}

// Open reports whether the port accepts connections now.
func (l *Port) Open() bool { return l.listener.Load() != nil }

func (l *Port) closeListener() {
	if listener := l.listener.Swap(nil); listener != nil {
		_ = listener.Close()
	}
}

// Run asks serve for the Receiver of each connection, until Shut. If a
// connection ends with a *report.Violation, that is reported.
func (l *Port) Run(ctx context.Context, serve func(*Peer) transport.Receiver) {
	var handshakes sync.WaitGroup
	defer handshakes.Wait()
	for !l.shut.Load() {
		l.accepting.Store(true)
		conn := l.accept()
		if conn == nil {
			l.accepting.Store(false)
			select {
			case <-l.wake:
			case <-time.After(retryTime):
			}
			continue
		}
		switch p, proxied := l.admit(conn); {
		case p == nil:
		case proxied || l.TLS != nil:
			l.handshakes.Add(1)
			handshakes.Go(func() {
				defer l.handshakes.Add(-1)
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				l.start(p, conn, proxied, serve)
			})
		default:
			l.start(p, conn, false, serve)
		}
	}
}

// accept returns nil while the Port is paused or held, and after an error that it has reported.
func (l *Port) accept() (conn *net.TCPConn) {
	var err error
	if !l.Open() && l.due() && !l.held.Load() {
		err = l.listen()
	}
	if listener := l.listener.Load(); listener != nil && !l.held.Load() {
		if conn, err = listener.AcceptTCP(); err == nil && listener == l.inherited {
			_ = conn.SetKeepAliveConfig(netio.KeepAlive) // which only a listener made here knows of
		}
	}
	switch {
	case err == nil || errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded):
		return conn
	case errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE):
		err = outOfDescriptors(l.Limiter.descriptors())
	default:
		err = &report.Violation{Cause: report.CauseConnections, Detail: fmt.Sprintf("cannot accept connections, and will keep trying: %v", err)}
	}
	(&Peer{port: l}).refuse(err)
	return nil
}

// admit returns nil if it has refused the connection.
func (l *Port) admit(conn *net.TCPConn) (p *Peer, proxied bool) {
	p = &Peer{Address: addrPort(conn.RemoteAddr()), port: l, slot: slot{
		conn: conn, cost: l.Descriptors, subscriber: l.Name == report.PublishPort, since: time.Now(),
	}}
	// Checked first, so that a stranger cannot take the place of anyone.
	// Behind a balancer, its header will say who the peer is.
	var err error
	if proxied = contains(l.networks.Load().ProxyProtocol, p.Address.Addr()); !proxied {
		err = l.allow(p.Address.Addr())
	}
	if err == nil {
		err = l.Limiter.enter(&p.slot)
	}
	if err != nil {
		_ = conn.Close()
		p.refuse(err)
		return nil, false
	}
	if l.GiveUp > 0 {
		netio.GiveUpAfter(conn, l.GiveUp)
	}
	return p, proxied
}

func (l *Port) start(p *Peer, raw net.Conn, proxied bool, serve func(*Peer) transport.Receiver) {
	conn, early, err := l.open(p, raw, proxied)
	if err != nil {
		_ = raw.Close()
		p.leave(err)
		return
	}
	l.Gate.Enter()
	defer l.Gate.Leave()
	p.Conn = l.Poller.Adopt(conn, &l.Limits, p.Budget())
	if evicted := l.Limiter.replace(&p.slot, p); evicted != nil {
		p.Conn.Abort(evicted)
	}
	p.report(true)
	p.Receiver = serve(p)
	transport.Serve(p.Conn, l.Transport, l.role(), p, early)
}

func (l *Port) role() transport.Role {
	if l.Name == report.PublishPort {
		return transport.PublishServer
	}
	return transport.RequestServer
}
