package tcp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/tcpframe"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// Up to Salt 3007 a connection stays with the worker that accepted it, and
// only a free worker accepts. So each request in flight has a connection of
// its own, and one is used again only while it is young and its worker quick.
const (
	maxAge    = 2 * time.Second
	slowReply = 50 * time.Millisecond // beyond the time that the dial took
	// A worker accepts all the connections that wait, so they must not come together.
	dialSpacing = 2 * time.Millisecond

	dialTime       = 5 * time.Second
	redialTime     = 100 * time.Millisecond
	unacknowledged = 30 * time.Second
)

var errRetired = errors.New("saltweir closed the connection")

type upstream struct {
	transport *Transport
	master    transport.Master
	handler   transport.Handler
	wake      chan struct{}

	mu       sync.Mutex // guards the fields below, and those of every link; never held while calling handler
	links    map[*sock.Conn]*link
	idle     []*link
	wanted   int // dials not yet begun
	dialling int
}

type link struct {
	conn     *sock.Conn
	born     time.Time
	distance time.Duration
	id       uint64 // of its request; 0 while idle
	signIn   bool
	sent     time.Time
}

// Upstream returns a pool of connections to a master.
func (t *Transport) Upstream(m transport.Master, h transport.Handler) transport.Upstream {
	return &upstream{transport: t, master: m, handler: h, wake: make(chan struct{}, 1), links: map[*sock.Conn]*link{}}
}

func (u *upstream) Run(ctx context.Context) {
	var links sync.WaitGroup
	defer links.Wait()
	ticker := time.NewTicker(maxAge / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			u.retireIdle(now)
		case <-u.wake:
			for ctx.Err() == nil && u.beginDial() {
				links.Go(func() { u.serve(ctx) })
				time.Sleep(dialSpacing)
			}
		}
	}
}

func (u *upstream) beginDial() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.wanted == 0 {
		return false
	}
	u.wanted--
	u.dialling++
	return true
}

func (u *upstream) serve(ctx context.Context) {
	l := u.dial(ctx)
	u.handler.Dialled()
	if l == nil {
		return
	}
	err := u.listen(ctx, l)
	u.mu.Lock()
	u.remove(l)
	u.mu.Unlock()
	u.handler.Closed(l.conn, err)
}

func (u *upstream) dial(ctx context.Context) *link {
	began := time.Now()
	dialCtx, cancel := context.WithTimeout(ctx, dialTime)
	c, err := u.master.Dial(dialCtx, report.RequestPort)
	cancel()
	if err != nil {
		select {
		case <-ctx.Done():
		case <-time.After(redialTime):
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.dialling--
	if err != nil {
		return nil
	}
	c.GiveUpAfter(unacknowledged)
	l := &link{conn: c, born: time.Now(), distance: time.Since(began)}
	u.links[c], u.idle = l, append(u.idle, l)
	return l
}

func (u *upstream) listen(ctx context.Context, l *link) error {
	defer transport.CloseWith(ctx, l.conn)()
	for {
		f, err := tcpframe.Read(l.conn, u.transport.masters)
		if err != nil {
			return err
		}
		id, reusable := u.finish(l, time.Now())
		if id != 0 {
			if minion := u.handler.Replied(id, f.Body); minion != nil {
				minion.Flush()
			}
		}
		if !reusable {
			return errRetired
		}
	}
}

func (u *upstream) finish(l *link, now time.Time) (id uint64, reusable bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	id, l.id = l.id, 0
	// In a storm every sign-in is slow. A dial for each would overflow the
	// master's backlog of 5, and cost its operator a second for each lost SYN.
	quick := l.signIn || now.Sub(l.sent) < l.distance+slowReply
	reusable = id != 0 && u.links[l.conn] != nil && now.Sub(l.born) < maxAge && quick
	if reusable {
		u.idle = append(u.idle, l)
	}
	return id, reusable
}

func (u *upstream) retireIdle(now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, l := range slices.Clone(u.idle) {
		if now.Sub(l.born) >= maxAge {
			u.remove(l)
		}
	}
}

func (u *upstream) remove(l *link) {
	delete(u.links, l.conn)
	if i := slices.Index(u.idle, l); i >= 0 {
		u.idle = slices.Delete(u.idle, i, i+1)
	}
	l.conn.Abort(errRetired)
}

func (u *upstream) Warm() {}

func (u *upstream) Queue(r transport.Request, sendable int) *sock.Conn {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.idle) == 0 {
		u.wanted = max(sendable-u.dialling, 0)
		select {
		case u.wake <- struct{}{}:
		default:
		}
		return nil
	}
	l := u.idle[len(u.idle)-1]
	u.idle = u.idle[:len(u.idle)-1]
	l.id, l.signIn, l.sent = r.ID, r.SignIn, time.Now()
	l.conn.Queue(emptyHead, r.Body)
	return l.conn
}

func (u *upstream) Forget(c *sock.Conn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if l := u.links[c]; l != nil && l.id != 0 {
		u.remove(l)
	}
}

func (u *upstream) Reset() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.wanted = 0
	for _, l := range u.links {
		l.conn.DiscardOnClose()
		u.remove(l)
	}
}
