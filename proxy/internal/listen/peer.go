package listen

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// Peer is a connection that a Port has let in.
type Peer struct {
	Conn     *netio.Conn
	Address  netip.AddrPort // its true source, behind a balancer too
	MinionID string         // its Receiver may note the id that it claims, for a refusal

	transport.Receiver
	port  *Port
	local netip.AddrPort // that it dialled; zero behind a balancer
	slot  slot
}

// Prove says that the peer has spoken Salt's protocol. Until then it may lose
// its connection to a newcomer when saltweir is full.
func (p *Peer) Prove() { p.port.Limiter.prove(&p.slot) }

// Budget returns the share of the peer's address in the bytes buffered.
func (p *Peer) Budget() *netio.Budget { return p.slot.budget }

// Close evicts the peer.
func (p *Peer) Close() error {
	p.Conn.Abort(net.ErrClosed)
	return nil
}

// Closed passes the end of the connection on to the Receiver.
func (p *Peer) Closed(b *netio.Batch, cause error) {
	p.Receiver.Closed(b, cause)
	p.report(false)
	p.leave(cause)
}

func (p *Peer) report(open bool) {
	l := p.port
	l.Reporter.Report(&report.Connection{Pool: l.Pool, Port: l.Name, Peer: p.Address, Local: p.local, Open: open})
}

func (p *Peer) leave(cause error) { p.refuse(cmp.Or(p.port.Limiter.leave(&p.slot), cause)) }

func (p *Peer) refuse(cause error) {
	l := p.port
	l.Reporter.Refuse(report.Refusal{Pool: l.Pool, Port: l.Name, Peer: p.Address, MinionID: p.MinionID}, cause)
}

// open reads whatever comes before Salt's protocol, and returns the connection
// that carries that, with the bytes of it that have been read.
func (l *Port) open(p *Peer, conn net.Conn, proxied bool) (_ net.Conn, early []byte, err error) {
	if proxied || l.TLS != nil {
		_ = conn.SetDeadline(time.Now().Add(l.Limits.HandshakeTime))
		defer func(conn net.Conn) { _ = conn.SetDeadline(time.Time{}) }(conn)
	}
	if !proxied {
		p.local = addrPort(conn.LocalAddr())
	} else if early, err = l.readProxyHeader(p, conn); err != nil {
		return nil, nil, err
	}
	if err := l.Limiter.identify(&p.slot, p.Address.Addr()); err != nil || l.TLS == nil {
		return conn, early, err
	}
	if len(early) > 0 {
		conn = &prefixed{Conn: conn, prefix: early}
	}
	secure := tls.Server(conn, l.TLS())
	if err := secure.Handshake(); err != nil {
		return nil, nil, l.explainHandshake(err, report.CauseTLS,
			"the TLS handshake failed ("+report.Text(err.Error())+"); compare the minion's ssl setting with the pool's tls")
	}
	return secure, nil, nil
}

func (l *Port) readProxyHeader(p *Peer, conn net.Conn) (early []byte, err error) {
	source := &wholeLine{conn: conn}
	reader := bufio.NewReader(source)
	header, err := proxyproto.Read(reader)
	if err != nil {
		if source.err != nil {
			err = source.err // which the library hides
		}
		return nil, l.explainHandshake(err, report.CauseMalformed,
			"the peer is in proxy_protocol_from, but sent no valid PROXY header")
	}
	// A balancer's own health check has no source to tell.
	if from, _, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		p.Address = addrPort(from)
		err = l.allow(p.Address.Addr())
	}
	early, _ = reader.Peek(reader.Buffered())
	return slices.Clone(early), err
}

// explainHandshake blames nobody for a connection that was just closed: a
// minion tests its master's address that way, and so does a balancer.
func (l *Port) explainHandshake(err error, cause report.Cause, detail string) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return netio.SlowHandshake(l.Limits.HandshakeTime)
	case errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed), errors.Is(err, syscall.ECONNRESET):
		return err
	}
	return &report.Violation{Cause: cause, Detail: detail}
}

func (l *Port) allow(address netip.Addr) error {
	if allowed := l.networks.Load().Allow; len(allowed) == 0 || contains(allowed, address) {
		return nil
	}
	return &report.Violation{Cause: report.CauseNetwork, Detail: "the address is in none of the pool's allow_networks"}
}

func contains(networks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(address.WithZone("")) })
}

func addrPort(address net.Addr) netip.AddrPort {
	a := address.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// wholeLine hands over the text form of a PROXY header in one piece, as the
// library demands, however the network split it. It also keeps the read error.
type wholeLine struct {
	conn  net.Conn
	begun bool
	err   error
}

func (w *wholeLine) Read(b []byte) (n int, err error) {
	const longestLine = 107
	for more := true; more && w.err == nil; {
		var read int
		read, w.err = w.conn.Read(b[n:])
		n += read
		more = !w.begun && n < longestLine && b[0] == 'P' && !slices.Contains(b[:n], '\n')
	}
	w.begun = true
	return n, w.err
}

// prefixed is a connection with some bytes put back.
type prefixed struct {
	net.Conn
	prefix []byte
}

func (p *prefixed) Read(b []byte) (int, error) {
	if len(p.prefix) == 0 {
		return p.Conn.Read(b)
	}
	n := copy(b, p.prefix)
	p.prefix = p.prefix[n:]
	return n, nil
}
