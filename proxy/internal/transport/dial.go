package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/report"
)

// Target says how to reach a master.
type Target struct {
	Transport        Transport
	Request, Publish netip.AddrPort
	TLS              func() *tls.Config // nil without TLS
	Poller           *netio.Poller
	Limits           *netio.Limits
}

// Dialer says what one connection to a master is for.
type Dialer struct {
	Role      Role
	Dedicated bool // it never waits behind a minion's connection
	KeepAlive net.KeepAliveConfig
	// GiveUp is how long sent bytes may stay unacknowledged; 0 leaves that to the system.
	GiveUp time.Duration

	// These are called as a netio.Handler's methods are, and may be before Dial returns.
	Receive  func(b *netio.Batch, f Frame)
	Progress func()            // optional: more of a long message has arrived
	Closed   func(cause error) // optional
}

// Link is a connection to a master.
type Link struct {
	*netio.Conn
	Pongs bool // the master is sure to answer a Ping

	greeted, done chan struct{}
	cause         error
}

// Dial connects to one of a master's ports, and finishes the handshake.
func (d Dialer) Dial(ctx context.Context, to Target) (*Link, error) {
	conn, err := d.connect(ctx, to)
	if err != nil {
		return nil, err
	}
	var h *linkHandler
	if d.Dedicated {
		h = d.handle(to.Poller.Dedicate(conn, to.Limits))
	} else {
		h = d.handle(to.Poller.Adopt(conn, to.Limits, nil))
	}
	l, handshake := h.link, h.open(to.Transport, d.Role)
	if l.Start(h, nil); !handshake {
		return l, nil
	}
	select {
	case <-l.greeted:
		return l, nil
	case <-l.done:
	case <-ctx.Done():
	}
	return nil, l.Wait(ctx)
}

func (d Dialer) handle(c *netio.Conn) *linkHandler {
	h := &linkHandler{handler: handler{conn: c}, link: &Link{Conn: c, greeted: make(chan struct{}), done: make(chan struct{})}, dialer: d}
	h.Receiver = h
	return h
}

func (d Dialer) connect(ctx context.Context, to Target) (net.Conn, error) {
	address := to.Request
	if d.Role == PublishClient {
		address = to.Publish
	}
	if !d.KeepAlive.Enable {
		d.KeepAlive = netio.KeepAlive
	}
	conn, err := (&net.Dialer{KeepAliveConfig: d.KeepAlive}).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	if err != nil {
		return nil, err
	}
	if d.GiveUp > 0 {
		netio.GiveUpAfter(conn, d.GiveUp)
	}
	if to.TLS == nil {
		return conn, nil
	}
	secure := tls.Client(conn, to.TLS())
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, explainTLS(err, to.Transport.Traits().Name)
	}
	return secure, nil
}

func explainTLS(err error, transport string) error {
	const zmtpSignature = 0xff
	var notTLS tls.RecordHeaderError
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, &notTLS) && notTLS.RecordHeader[0] == zmtpSignature:
		return netio.Foreign(zmtpSignature, transport)
	}
	return &report.Violation{Cause: report.CauseTLS, Detail: "the TLS handshake failed (" + err.Error() +
		"); compare the master's ssl setting with the pool's tls"}
}

// Done is closed once the connection is.
func (l *Link) Done() <-chan struct{} { return l.done }

// Wait returns why the connection was closed, which it is at the latest when ctx ends.
func (l *Link) Wait(ctx context.Context) error {
	select {
	case <-l.done:
	case <-ctx.Done():
		l.Abort(ctx.Err())
		<-l.done
	}
	return l.cause
}

type linkHandler struct {
	handler
	link   *Link
	dialer Dialer
}

func (h *linkHandler) Scan(piece []byte) (n int, claimed int64, done bool, err error) {
	if n, claimed, done, err = h.Codec.Scan(piece); claimed > 0 && h.dialer.Progress != nil {
		h.dialer.Progress()
	}
	return n, claimed, done, err
}

func (h *linkHandler) Receive(b *netio.Batch, f Frame) error {
	if f.Kind == Greeted {
		h.link.Pongs = f.Pongs
		close(h.link.greeted)
	} else {
		h.dialer.Receive(b, f)
	}
	return nil
}

// Oversized skips the message, so that it costs no other on this connection.
func (h *linkHandler) Oversized(b *netio.Batch, start []byte, cause error) error {
	id, ok := h.ID(start)
	if !ok {
		return cause
	}
	return h.Receive(b, Frame{Kind: Oversized, ID: id, Err: cause})
}

func (h *linkHandler) Closed(_ *netio.Batch, cause error) {
	h.link.cause = cause
	close(h.link.done)
	if h.dialer.Closed != nil {
		h.dialer.Closed(cause)
	}
}
