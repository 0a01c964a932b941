// Package transport says what one of Salt's transports must supply: framing,
// and little else. Routing, admission and reports are written once, above it.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/report"
)

// Transport frames the requests of a pool, on both sides.
type Transport interface {
	// Greet opens a minion's request connection.
	Greet(c *sock.Conn) error
	// ReadRequest returns the next envelope, and the route back for its reply.
	ReadRequest(c *sock.Conn) (route, body []byte, err error)
	// QueueReply queues a reply, for the caller to flush.
	QueueReply(c *sock.Conn, route, body []byte)
	// ReconnectTime is how long a request whose master was lost is left
	// unanswered, for its minion to find the next one first.
	ReconnectTime() time.Duration

	// Envelope returns the msgpack of a publish.
	Envelope(wire []byte) []byte
	// Broadcast frames an envelope as a publish: for subscribers that take all, and for those that filter.
	Broadcast(envelope []byte) (plain, filtered []byte)

	// Probe connects to one of a master's ports. The probe of the publish port
	// is a subscription, and hands what it gets to publish.
	Probe(ctx context.Context, m Master, port report.Port, publish func(topic, wire []byte)) (health.Probe, error)
	// Upstream returns the connections that will carry requests to a master.
	Upstream(m Master, h Handler) Upstream
}

// Upstream carries requests to one master. Only Run blocks, and only its
// goroutines call the Handler.
type Upstream interface {
	Run(ctx context.Context)
	// Warm connects ahead of the first request, if connections are long-lived.
	Warm()
	// Queue queues a request and returns the connection to flush. With no
	// connection free it returns nil, and dials for the number of requests
	// that could be sent.
	Queue(r Request, sendable int) *sock.Conn
	// Forget says that nobody waits for the reply to a request on c.
	Forget(c *sock.Conn)
	// Reset closes every connection, with whatever it has not yet sent.
	Reset()
}

// Request is an envelope on its way to a master.
type Request struct {
	ID     uint64
	Body   []byte
	SignIn bool
}

// Handler is told what comes of an Upstream's connections.
type Handler interface {
	// Dialled says that a dial has ended, so Queue is worth another try.
	Dialled()
	// Replied returns the minion's connection, if body is for one. The caller must
	// flush it; nothing else still refers to body.
	Replied(id uint64, body []byte) *sock.Conn
	// Closed says that no reply will come over c.
	Closed(c *sock.Conn, err error)
}

// Master says how to reach a master.
type Master struct {
	Request, Publish netip.AddrPort
	TLS              func() *tls.Config // nil without TLS
	Limits           *sock.Limits
}

// Dial connects to one of the master's ports.
func (m Master) Dial(ctx context.Context, port report.Port) (*sock.Conn, error) {
	address := m.Request
	if port == report.PublishPort {
		address = m.Publish
	}
	dialer := net.Dialer{KeepAliveConfig: sock.KeepAlive}
	conn, err := dialer.DialContext(ctx, "tcp", address.String())
	if err != nil {
		return nil, err
	}
	if m.TLS != nil {
		secure := tls.Client(conn, m.TLS())
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, explainTLS(err)
		}
		conn = secure
	}
	return sock.New(conn, m.Limits), nil
}

func explainTLS(err error) error {
	var notTLS tls.RecordHeaderError
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, &notTLS) && notTLS.RecordHeader[0] == 0xff:
		return sock.Foreign(0xff, "tcp")
	}
	return &report.Violation{Cause: report.CauseTLS, Detail: "the TLS handshake failed (" + err.Error() +
		"); compare the master's ssl setting with the pool's tls"}
}

// CloseWith aborts c when ctx ends. The reader of c defers the result, which closes it.
func CloseWith(ctx context.Context, c *sock.Conn) (closeNow func()) {
	stop := context.AfterFunc(ctx, func() { c.Abort(ctx.Err()) })
	return func() {
		stop()
		c.Close()
	}
}
