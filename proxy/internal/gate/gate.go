// Package gate is one listening port of a pool. It decides who may connect,
// and takes off what comes before Salt's protocol: a PROXY header, and TLS.
package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/report"
)

const retryTime = 50 * time.Millisecond

// Settings describe a Gate.
type Settings struct {
	Pool          string
	Port          report.Port
	Address       netip.AddrPort
	Networks      Networks           // at first; see SetNetworks
	TLS           func() *tls.Config // nil without TLS
	HandshakeTime time.Duration
	Limits        sock.Limits // without budgets, which are each address's
	SharedWrites  bool        // its peers are all sent the same buffers, so none is charged for them
	Descriptors   int         // that each connection comes to cost
	Crowd         *Crowd
	Report        report.Sink
}

// Networks says who may connect, and who must open with a PROXY header.
type Networks struct {
	Allow         []netip.Prefix // empty allows all
	ProxyProtocol []netip.Prefix
}

// Gate accepts connections.
type Gate struct {
	Settings
	networks atomic.Pointer[Networks]

	mu       sync.Mutex // guards the fields below
	listener *net.TCPListener
	reopen   time.Time // of a paused gate
	shut     bool
	peers    map[*Peer]struct{} // nil once Run's context has ended
}

// Listen binds the port.
func Listen(settings Settings) (*Gate, error) {
	g := &Gate{Settings: settings, peers: map[*Peer]struct{}{}}
	g.SetNetworks(settings.Networks)
	return g, g.listen()
}

// SetNetworks applies to later connections.
func (g *Gate) SetNetworks(n Networks) { g.networks.Store(&n) }

func (g *Gate) listen() error {
	network := "tcp"
	if g.Address.Addr().Is4() {
		network = "tcp4" // or Go would take 0.0.0.0 to mean IPv6 as well
	}
	config := net.ListenConfig{KeepAliveConfig: sock.KeepAlive}
	config.SetMultipathTCP(false) // which ignores some of the TCP options that we rely on
	listener, err := config.Listen(context.Background(), network, g.Address.String())
	if err == nil {
		g.listener = listener.(*net.TCPListener)
	}
	return err
}

// Pause makes the port refuse connections, from now and for d.
func (g *Gate) Pause(d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reopen = time.Now().Add(d)
	g.closeListener()
}

// Shut stops accepting for good. Open connections stay.
func (g *Gate) Shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = true
	g.closeListener()
}

// Open reports whether the port accepts connections now.
func (g *Gate) Open() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.listener != nil
}

func (g *Gate) closeListener() {
	if g.listener != nil {
		_ = g.listener.Close()
		g.listener = nil
	}
}

// current returns the listener, which is nil during a pause.
func (g *Gate) current() (listener *net.TCPListener, shut bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener == nil && !g.shut && !time.Now().Before(g.reopen) {
		err = g.listen()
	}
	return g.listener, g.shut, err
}

// Run hands each connection to serve, until Shut. The connections end with
// ctx, and Run returns when they have. A *report.Violation from serve is reported.
func (g *Gate) Run(ctx context.Context, serve func(*Peer) error) {
	defer context.AfterFunc(ctx, g.closePeers)()
	var peers sync.WaitGroup
	defer peers.Wait()
	for {
		listener, shut, err := g.current()
		if shut {
			return
		}
		if listener != nil {
			var conn *net.TCPConn
			if conn, err = listener.AcceptTCP(); err == nil {
				if p := g.enter(conn); p != nil {
					peers.Go(func() { g.handle(p, serve) })
				}
				continue
			}
		}
		if err != nil && !errors.Is(err, net.ErrClosed) {
			g.refuse(&Peer{}, g.explainAccept(err))
		}
		time.Sleep(retryTime)
	}
}

func (g *Gate) explainAccept(err error) error {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return g.Crowd.outOfDescriptors()
	}
	return &report.Violation{Cause: report.CauseConnections, Detail: fmt.Sprintf("cannot accept connections, and will keep trying: %v", err)}
}

func (g *Gate) enter(conn *net.TCPConn) *Peer {
	p := &Peer{Address: addrPort(conn.RemoteAddr()), crowd: g.Crowd, place: place{
		conn: conn, cost: g.Descriptors, subscriber: g.Port == report.PublishPort, since: time.Now(),
	}}
	// Checked first, so that a stranger cannot take the place of anyone.
	// Behind a balancer, its header will say who the peer is.
	var err error
	if p.proxied = contains(g.networks.Load().ProxyProtocol, p.Address.Addr()); !p.proxied {
		err = g.allow(p.Address.Addr())
	}
	if err == nil {
		err = g.Crowd.enter(&p.place)
	}
	if err != nil {
		_ = conn.Close()
		g.refuse(p, err)
		return nil
	}
	return p
}

// list has closePeers close p. An AfterFunc for each would cost 200 bytes a connection.
func (g *Gate) list(p *Peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.peers == nil {
		_ = p.place.conn.Close()
	} else {
		g.peers[p] = struct{}{}
	}
}

func (g *Gate) unlist(p *Peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.peers, p)
}

func (g *Gate) closePeers() {
	g.mu.Lock()
	peers := g.peers
	g.peers = nil
	g.mu.Unlock()
	for p := range peers {
		_ = p.place.conn.Close()
	}
}

func (g *Gate) handle(p *Peer, serve func(*Peer) error) {
	var err error
	Aside(func() {
		g.list(p)
		if err = g.open(p); err == nil {
			g.reportConnection(p, true)
		}
	})
	if err == nil {
		err = serve(p)
		p.Conn.Close()
		g.reportConnection(p, false)
	}
	g.unlist(p)
	_ = p.place.conn.Close()
	if evicted := g.Crowd.leave(&p.place); evicted != nil {
		err = evicted
	}
	g.refuse(p, err)
}

func (g *Gate) reportConnection(p *Peer, open bool) {
	var local netip.AddrPort
	if !p.proxied {
		local = addrPort(p.place.conn.LocalAddr())
	}
	g.Report(&report.Connection{Pool: g.Pool, Port: g.Port, Peer: p.Address, Local: local, Open: open})
}

func (g *Gate) refuse(p *Peer, err error) {
	var v *report.Violation
	if errors.As(err, &v) {
		g.Report(&report.Refusal{Pool: g.Pool, Port: g.Port, Peer: p.Address, MinionID: p.MinionID, Cause: v.Cause, Detail: v.Detail})
	}
}
