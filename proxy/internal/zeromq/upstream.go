package zeromq

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// Requests share two connections, and large ones have a third, so that
	// none waits while a large return is sent.
	sharedLinks = 2
	largeSize   = 128 << 10
	// turn is how many requests in a row take one connection, where they can share a write.
	turn = 64

	dialTime   = 5 * time.Second
	redialTime = 100 * time.Millisecond
)

var errReset = errors.New("its master is down")

// A master's worker sends back every frame before the empty one, so a request
// carries its number in the first. But Salt 3008 picks a pool of workers by
// the cmd in the second frame, where it expects the envelope, and answers
// "Routing error" if it finds no msgpack there. So the second frame is a
// stand-in: {"load": {"cmd": "_auth"}} for a sign-in, and otherwise {}, which
// goes to the catch-all pool as a request under a session key does anyway.
const (
	hintSignIn = "\x81\xa4load\x81\xa3cmd\xa5_auth"
	hintOther  = "\x80"
)

type upstream struct {
	transport *Transport
	master    transport.Master
	handler   transport.Handler
	links     [sharedLinks + 1]link
}

type link struct {
	conn atomic.Pointer[sock.Conn]
	want chan struct{}
}

// Upstream returns the connections that all requests to a master share.
func (t *Transport) Upstream(m transport.Master, h transport.Handler) transport.Upstream {
	limits := *m.Limits
	limits.Gather, m.Limits = true, &limits
	u := &upstream{transport: t, master: m, handler: h}
	for i := range u.links {
		u.links[i].want = make(chan struct{}, 1)
	}
	return u
}

func (u *upstream) Run(ctx context.Context) {
	var links sync.WaitGroup
	for i := range u.links {
		links.Go(func() { u.keep(ctx, &u.links[i]) })
	}
	links.Wait()
}

func (u *upstream) keep(ctx context.Context, l *link) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.want:
		}
		dialCtx, cancel := context.WithTimeout(ctx, dialTime)
		c, _, err := u.transport.dial(dialCtx, u.master, report.RequestPort)
		cancel()
		if err == nil {
			c.DiscardOnClose()
			l.conn.Store(c)
			u.handler.Dialled()
			err = u.listen(ctx, c)
			l.conn.Store(nil)
			u.handler.Closed(c, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(redialTime):
			u.handler.Dialled()
		}
	}
}

func (u *upstream) listen(ctx context.Context, c *sock.Conn) error {
	defer transport.CloseWith(ctx, c)()
	// Replies that came together are all routed before any is written, since a
	// system call leaves the processor's caches cold.
	var answered []*sock.Conn
	c.OnDry = func() {
		for _, minion := range answered {
			minion.Flush()
		}
		clear(answered)
		answered = answered[:0]
	}
	defer c.OnDry()
	limits := u.transport.masterLimits()
	for {
		m, err := zmtp.Read(c, limits)
		if err != nil {
			return err
		}
		if _, _, isCommand := m.Command(); isCommand || len(m.First()) != 8 {
			continue
		}
		if minion := u.handler.Replied(binary.BigEndian.Uint64(m.First()), m.Body()); minion != nil {
			minion.Recycle(m.Wire)
			answered = append(answered, minion)
		}
	}
}

func (u *upstream) Warm() {
	for i := range u.links {
		if l := &u.links[i]; l.conn.Load() == nil {
			select {
			case l.want <- struct{}{}:
			default:
			}
		}
	}
}

func (u *upstream) Queue(r transport.Request, _ int) *sock.Conn {
	first := int(r.ID / turn % sharedLinks)
	if len(r.Body) >= largeSize {
		first = sharedLinks
	}
	for i := range u.links {
		if c := u.links[(first+i)%len(u.links)].conn.Load(); c != nil {
			c.Queue(route(r), r.Body)
			return c
		}
	}
	u.Warm()
	return nil
}

// route returns everything that goes before a request's body.
func route(r transport.Request) []byte {
	hint := hintOther
	if r.SignIn {
		hint = hintSignIn
	}
	wire := binary.BigEndian.AppendUint64(zmtp.AppendHeader(make([]byte, 0, 48), 8, true), r.ID)
	wire = append(zmtp.AppendHeader(wire, len(hint), true), hint...)
	return zmtp.AppendHeader(append(wire, delimiter...), len(r.Body), false)
}

func (u *upstream) Forget(*sock.Conn) {}

func (u *upstream) Reset() {
	for i := range u.links {
		if c := u.links[i].conn.Swap(nil); c != nil {
			c.Abort(errReset)
		}
	}
}
