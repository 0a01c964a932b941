package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/salt/wsframe"
)

var (
	errNoEcho    = errors.New("the reply is not the echo")
	errNoWorker  = errors.New("no worker answered")
	errHandshake = errors.New("the TLS handshake failed")
)

// dial returns a connection on which nothing can outlast the timeout, or ctx.
func (m master) dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: m.timeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	return &timed{conn, func() { stop(); cancel() }}, nil
}

// timed keeps its deadline although those who use it set and clear their own.
type timed struct {
	net.Conn
	release func()
}

func (*timed) SetDeadline(time.Time) error      { return nil }
func (*timed) SetReadDeadline(time.Time) error  { return nil }
func (*timed) SetWriteDeadline(time.Time) error { return nil }

func (t *timed) Close() error {
	t.release()
	return t.Conn.Close()
}

// withZeroMQ shakes hands by go-zeromq, which shares no code with the proxy. It
// is given a connection of ours, because its own dial waits for ever on a mute peer.
func (m master) withZeroMQ(ctx context.Context, address netip.AddrPort, socket zmq4.SocketType, use func(*zmq4.Conn) error) (err error) {
	conn, err := m.dial(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer func() {
		if recover() != nil { // it trusts the lengths that it reads
			err = errors.New("the peer broke the zeromq protocol")
		}
	}()
	peer, err := zmq4.Open(conn, null.Security(), socket, nil, false, func(*zmq4.Conn) {})
	if err != nil {
		return err
	}
	return use(peer)
}

// wire is how doctor speaks one transport.
type wire struct {
	// ask sends a clear request, and returns the reply.
	ask func(m master, ctx context.Context, request []byte) ([]byte, error)
	// subscribe goes through whatever handshake the publish port has.
	subscribe func(m master, ctx context.Context) error
}

var wires = map[string]wire{
	config.ZeroMQ: {master.askZeroMQ, master.subscribeZeroMQ},
	config.TCP:    {master.askTCP, master.subscribeTCP},
	config.WS:     {master.askWS, master.subscribeWS},
}

func (m master) ask(ctx context.Context, request []byte) ([]byte, error) {
	return wires[m.pool.Transport].ask(m, ctx, request)
}

func (m master) subscribeZeroMQ(ctx context.Context) error {
	return m.withZeroMQ(ctx, m.publish, zmq4.Sub, func(*zmq4.Conn) error { return nil })
}

func (m master) askZeroMQ(ctx context.Context, request []byte) (body []byte, err error) {
	err = m.withZeroMQ(ctx, m.request, zmq4.Req, func(peer *zmq4.Conn) error {
		err := peer.SendMsg(zmq4.NewMsgFrom(nil, request))
		for err == nil {
			var reply zmq4.Msg
			if reply, err = peer.RecvMsg(); err == nil && reply.Type != zmq4.CmdMsg {
				body = reply.Frames[len(reply.Frames)-1]
				return nil
			}
		}
		return errors.Join(errNoWorker, err)
	})
	return body, err
}

// connect dials a port of the tcp or ws transport. secure is nil without TLS.
func (m master) connect(ctx context.Context, address netip.AddrPort, secure *tls.Config) (net.Conn, error) {
	conn, err := m.dial(ctx, address)
	if err != nil || secure == nil {
		return conn, err
	}
	client := tls.Client(conn, secure)
	if err := client.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
	return client, nil
}

// converse has one exchange over a connection of its own.
func (m master) converse(ctx context.Context, address netip.AddrPort, exchange func(*netio.Blocking) error) error {
	deadline := time.Now().Add(m.timeout)
	conn, err := m.connect(ctx, address, m.secure)
	if err != nil {
		return err
	}
	c := netio.NewBlocking(conn)
	defer c.Close()
	if err = exchange(c); err != nil && time.Now().After(deadline) {
		return os.ErrDeadlineExceeded // netio words a timeout as a fault of the peer's
	}
	return err
}

func (m master) askTCP(ctx context.Context, request []byte) (body []byte, err error) {
	err = m.converse(ctx, m.request, func(c *netio.Blocking) error {
		const emptyMap = 0x80
		c.Send(tcpframe.Prefix([]byte{emptyMap}), request)
		frame, err := tcpframe.Read(c, tcpframe.Limits{Size: 1 << 20, Nesting: envelope.ReplyNesting})
		body = slices.Clone(frame.Body)
		return err
	})
	return body, err
}

func (m master) subscribeTCP(ctx context.Context) error {
	return m.converse(ctx, m.publish, func(*netio.Blocking) error { return nil })
}

func (m master) askWS(ctx context.Context, request []byte) (body []byte, err error) {
	err = m.converse(ctx, m.request, func(c *netio.Blocking) (err error) {
		if err = wsframe.Handshake(c, wsframe.Client); err == nil {
			c.Send(wsframe.Header(wsframe.Client, len(request)), request)
			body, err = wsframe.Read(c, wsframe.Client)
		}
		return err
	})
	return body, err
}

func (m master) subscribeWS(ctx context.Context) error {
	return m.converse(ctx, m.publish, func(c *netio.Blocking) error { return wsframe.Handshake(c, wsframe.Client) })
}

// echoesOver reports whether the master answers a transport, with the TLS of secure if that is not nil.
func (m master) echoesOver(ctx context.Context, transport string, secure *tls.Config) bool {
	m.pool.Transport, m.secure = transport, secure
	return m.echo(ctx, 1).err == nil
}

func isEcho(body []byte, n uint64) error {
	if got, ok := envelope.ReadEcho(body); !ok || got != n {
		return errNoEcho
	}
	return nil
}

// greetsAsZeroMQ listens only: libzmq speaks first, and the other transports never do.
func (m master) greetsAsZeroMQ(ctx context.Context, address netip.AddrPort) bool {
	conn, err := m.dial(ctx, address)
	if err != nil {
		return false
	}
	defer conn.Close()
	var signature [10]byte
	_, err = io.ReadFull(conn, signature[:])
	return err == nil && signature[0] == 0xff
}

// speaksTLS ends the handshake at the master's certificate, so it trusts nothing.
func (m master) speaksTLS(ctx context.Context) bool {
	seen := errors.New("a certificate was seen")
	_, err := m.connect(ctx, m.request, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(tls.ConnectionState) error { return seen }})
	return errors.Is(err, seen)
}

// tlsConfig checks a master as the proxy does: its certificate may hold its
// address or its name, and the stock check takes only one.
func (m master) tlsConfig() (*tls.Config, error) {
	settings := m.pool.TLS
	if settings == nil {
		return nil, nil
	}
	if _, err := tls.LoadX509KeyPair(settings.Cert, settings.Key); err != nil {
		return nil, err
	}
	pem, err := os.ReadFile(settings.MasterCA)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", settings.MasterCA)
	}
	names := []string{m.request.Addr().String(), m.host}
	if settings.MasterName != "" {
		names = []string{settings.MasterName}
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}
	secure.VerifyConnection = func(state tls.ConnectionState) (err error) {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, c := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(c)
		}
		for _, options.DNSName = range names {
			if _, err = state.PeerCertificates[0].Verify(options); err == nil {
				break
			}
		}
		return err
	}
	if settings.ClientCert != "" {
		pair, err := tls.LoadX509KeyPair(settings.ClientCert, settings.ClientKey)
		if err != nil {
			return nil, err
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}
