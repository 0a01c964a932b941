package gate

import (
	"bufio"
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

	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/report"
)

// Peer is a connection that a Gate has let in.
type Peer struct {
	Conn     *sock.Conn
	Address  netip.AddrPort // its true source, behind a balancer too
	MinionID string         // whoever serves it may note the id it claims, for a refusal

	crowd   *Crowd
	place   place
	proxied bool
}

// Prove says that the peer has spoken Salt's protocol. Until then it may lose
// its connection to a newcomer when saltweir is full.
func (p *Peer) Prove() { p.crowd.prove(&p.place) }

// Budget returns the share of the peer's address in the bytes buffered.
func (p *Peer) Budget() *sock.Budget { return p.place.budget }

// open reads whatever comes before Salt's protocol, and sets p.Conn.
func (g *Gate) open(p *Peer) (err error) {
	conn := p.place.conn
	var early []byte // read beyond the PROXY header
	if p.proxied || g.TLS != nil {
		_ = conn.SetDeadline(time.Now().Add(g.HandshakeTime))
		defer func() { _ = p.place.conn.SetDeadline(time.Time{}) }()
	}
	if p.proxied {
		if early, err = g.readProxyHeader(p); err != nil {
			return err
		}
	}
	if err := g.Crowd.identify(&p.place, p.Address.Addr()); err != nil {
		return err
	}
	if g.TLS != nil {
		if len(early) > 0 {
			conn, early = &prefixed{Conn: conn, prefix: early}, nil
		}
		secure := tls.Server(conn, g.TLS())
		if err := secure.Handshake(); err != nil {
			return g.explainHandshake(err, report.CauseTLS,
				"the TLS handshake failed ("+report.Text(err.Error())+"); compare the minion's ssl setting with the pool's tls")
		}
		conn = secure
	}
	limits := g.Limits
	if limits.Reading = p.Budget(); !g.SharedWrites {
		limits.Writing = p.Budget()
	}
	p.Conn = sock.New(conn, &limits)
	p.Conn.Unread(early)
	return nil
}

func (g *Gate) readProxyHeader(p *Peer) (early []byte, err error) {
	source := &wholeLine{conn: p.place.conn}
	reader := bufio.NewReader(source)
	header, err := proxyproto.Read(reader)
	if err != nil {
		if source.err != nil {
			err = source.err // which the library hides
		}
		return nil, g.explainHandshake(err, report.CauseMalformed,
			"the peer is in proxy_protocol_from, but sent no valid PROXY header")
	}
	// A balancer's own health check has no source to tell.
	if from, _, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		p.Address = addrPort(from)
		err = g.allow(p.Address.Addr())
	}
	early, _ = reader.Peek(reader.Buffered())
	return slices.Clone(early), err
}

// explainHandshake blames nobody for a connection that was just closed: a
// minion tests its master's address that way, and so does a balancer.
func (g *Gate) explainHandshake(err error, cause report.Cause, detail string) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return sock.SlowHandshake(g.HandshakeTime)
	case errors.Is(err, io.EOF), errors.Is(err, net.ErrClosed), errors.Is(err, syscall.ECONNRESET):
		return err
	}
	return &report.Violation{Cause: cause, Detail: detail}
}

func (g *Gate) allow(address netip.Addr) error {
	if allowed := g.networks.Load().Allow; len(allowed) == 0 || contains(allowed, address) {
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
