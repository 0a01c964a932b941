package fleet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

var (
	errTimeout = errors.New("no reply came in time")
	errClosed  = errors.New("the connection closed before the reply")
	errStopped = errors.New("the minion has stopped")
	errStray   = errors.New("the reply is that of another request")
)

// dial returns a greeted connection: a subscription for id, or else for requests.
func (m *Minion) dial(ctx context.Context, to netip.AddrPort, id string) (*netio.Blocking, error) {
	dialer := net.Dialer{KeepAlive: -1}
	if m.source.IsValid() {
		dialer.LocalAddr, dialer.Control = &net.TCPAddr{IP: m.source.AsSlice()}, deferPort
	}
	raw, err := dialer.DialContext(ctx, "tcp", to.String())
	if err != nil {
		return nil, err
	}
	c := netio.NewBlocking(raw)
	defer context.AfterFunc(ctx, func() { c.Abort(ctx.Err()) })()
	if err := m.fleet.wire.greet(c, id); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// channel is Salt's request client: one connection, made when first needed.
type channel struct {
	minion  *Minion
	turn    chan struct{} // holds a value while someone uses the fields below
	link    *link
	retired bool
}

func newChannel(m *Minion) *channel { return &channel{minion: m, turn: make(chan struct{}, 1)} }

// ask makes one try at a request, once earlier ones have ended. It calls sending when it is connected.
func (c *channel) ask(ctx context.Context, body []byte, timeout time.Duration, sending func()) (pack.Value, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.retired {
		return nil, errStopped
	}
	return c.minion.fleet.wire.ask(ctx, c, body, timeout, sending)
}

// ask is a REQ socket: it cannot see a disconnect, so it waits out its
// time, and then is thrown away.
func (zeromq) ask(ctx context.Context, c *channel, body []byte, timeout time.Duration, sending func()) (pack.Value, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	backoff := c.minion.patience().Reconnect
	if c.connect(ctx, backoff/10, 5*backoff) == nil {
		sending()
		select {
		case reply := <-c.link.send("", body):
			return reply, nil
		case <-ctx.Done():
		}
	}
	c.hangUp()
	return nil, context.Cause(ctx)
}

// ask starts its clock only once connected, fails when the connection
// closes, and leaves the connection open when it gives up.
func (tcp) ask(ctx context.Context, c *channel, body []byte, timeout time.Duration, sending func()) (pack.Value, error) {
	backoff := c.minion.patience().Reconnect
	if err := c.connect(ctx, backoff, backoff); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	mid := saltcrypt.NewNonce()
	sending()
	return c.link.await(ctx, c.link.send(mid, body))
}

// ask dials for each try, fails at once if it cannot, and has no timeout.
func (ws) ask(ctx context.Context, c *channel, body []byte, _ time.Duration, sending func()) (pack.Value, error) {
	c.hangUp()
	if err := c.dial(ctx); err != nil {
		return nil, err
	}
	sending()
	return c.link.await(ctx, c.link.send("", body))
}

func (l *link) await(ctx context.Context, replies <-chan pack.Value) (pack.Value, error) {
	select {
	case reply := <-replies:
		return reply, nil
	case <-l.closed:
		if len(replies) > 0 {
			return <-replies, nil
		}
		return nil, errClosed
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// connect makes sure of an open link, backing off between tries.
func (c *channel) connect(ctx context.Context, backoff, longest time.Duration) error {
	if c.link != nil {
		select {
		case <-c.link.closed:
		default:
			return nil
		}
	}
	for ; ; backoff = min(2*backoff, longest) {
		if c.dial(ctx) == nil {
			return nil
		}
		if err := pause(ctx, backoff); err != nil {
			return err
		}
	}
}

func (c *channel) dial(ctx context.Context) error {
	conn, err := c.minion.dial(ctx, c.minion.fleet.config.Master, "")
	if err == nil {
		c.link = &link{minion: c.minion, conn: conn, closed: make(chan struct{}), owed: map[string]chan pack.Value{}}
		go c.link.read()
	}
	return err
}

func (c *channel) hangUp() {
	if c.link != nil {
		c.link.conn.Abort(net.ErrClosed)
		<-c.link.closed
		c.link = nil
	}
}

// retire closes the channel for good, once the request under way has ended.
func (c *channel) retire() {
	c.turn <- struct{}{}
	c.hangUp()
	c.retired = true
	<-c.turn
}

// link is a connection with its reader, which also answers a master's PINGs.
type link struct {
	minion *Minion
	conn   *netio.Blocking
	closed chan struct{}

	mu sync.Mutex // guards owed
	// owed has the way back for each unanswered request, whether or not it was given up.
	owed map[string]chan pack.Value
}

func (l *link) send(mid string, body []byte) <-chan pack.Value {
	replies := make(chan pack.Value, 1)
	l.mu.Lock()
	l.owed[mid] = replies
	l.mu.Unlock()
	l.minion.fleet.wire.send(l.conn, mid, body)
	return replies
}

func (l *link) read() {
	defer close(l.closed)
	defer l.conn.Close()
	for {
		mid, body, err := l.minion.fleet.wire.read(l.conn)
		if err != nil {
			return
		}
		l.mu.Lock()
		replies := l.owed[mid]
		delete(l.owed, mid)
		l.mu.Unlock()
		if replies == nil {
			l.minion.report(StrayReply, "", errors.New("a reply came that no request was waiting for"))
			continue
		}
		replies <- body
	}
}
