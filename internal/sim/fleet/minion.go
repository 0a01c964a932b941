package fleet

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/netip"
	"sync/atomic"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/transports"
)

// Minion is one simulated minion.
type Minion struct {
	fleet  *Fleet
	id     string
	source netip.Addr

	life    context.Context // ends with the fleet, or when its key is rejected
	stop    context.CancelFunc
	started chan struct{}

	requests    *channel
	credentials atomic.Pointer[credentials]
	attempt     atomic.Pointer[attempt]
	inbox       inbox
}

func newMinion(f *Fleet, id string, source netip.Addr) *Minion {
	m := &Minion{fleet: f, id: id, source: source, started: make(chan struct{})}
	m.life, m.stop = context.WithCancel(context.Background())
	m.requests = newChannel(m)
	return m
}

// ID returns the minion's id.
func (m *Minion) ID() string { return m.id }

func (m *Minion) patience() *Patience { return &m.fleet.config.Patience }

func (m *Minion) traits() transports.Traits { return transports.Named(m.fleet.config.Transport) }

// run returns when the minion's life has ended.
func (m *Minion) run(ctx context.Context) {
	if !m.insist(ctx) {
		return
	}
	close(m.started)
	m.report(Started, "", nil)

	backoff := m.patience().Reconnect
	if !m.traits().PerMinion {
		backoff += rand.N(10 * backoff)
	}
	for again := false; ctx.Err() == nil; {
		port := cmp.Or(m.fleet.config.PublishPort, m.credentials.Load().publishPort)
		conn, err := m.dial(ctx, netip.AddrPortFrom(m.fleet.config.Master.Addr(), port), m.id)
		if err == nil {
			if err := m.listen(ctx, conn, again); ctx.Err() == nil {
				m.report(Disconnected, "", err)
			}
			if again = true; m.traits().SubscribesOnce {
				<-ctx.Done()
			}
		}
		// After a close, tcp dials again at once.
		if err != nil || !m.traits().PerMinion {
			_ = pause(ctx, backoff)
		}
	}
}

// insist signs in as a minion that starts up does: until it works.
func (m *Minion) insist(ctx context.Context) bool {
	for m.signIn(ctx) != nil {
		if pause(ctx, m.patience().Acceptance) != nil {
			return false
		}
	}
	return true
}

// listen takes publishes until the connection ends.
func (m *Minion) listen(ctx context.Context, conn *netio.Blocking, again bool) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Abort(ctx.Err()) })()
	if m.traits().PerMinion {
		if again && !m.insist(ctx) {
			return ctx.Err()
		}
		m.identify(conn)
		if again {
			m.fleet.tasks.Go(func() { m.announce(ctx) })
		}
	}
	m.fleet.subscribers.Add(1)
	defer m.fleet.subscribers.Add(-1)
	m.report(Subscribed, "", nil)
	for {
		_, publish, err := m.fleet.wire.read(conn)
		if err != nil {
			return err
		}
		m.report(Arrived, "", nil)
		m.deliver(ctx, publish)
	}
}

// identify tells a tcp master whose connection this is, or no targeted job comes.
func (m *Minion) identify(conn *netio.Blocking) {
	creds := m.credentials.Load()
	sealed := creds.shared.Seal(encode(Load{"id": m.id, "tok": m.fleet.keys.tok}), "")
	m.fleet.wire.send(conn, "", encode(Load{"enc": "aes", "load": sealed, "version": creds.protocol}))
}

// announce fires the start event of a tcp minion that has reconnected. As in
// Salt, nothing follows from its failure.
func (m *Minion) announce(ctx context.Context) {
	_, _ = m.send(ctx, Load{
		"cmd": "_minion_event", "tok": m.fleet.keys.tok, "pretag": nil,
		"tag": "salt/minion/" + m.id + "/start", "data": "Minion " + m.id + " started",
	}, m.patience().Request, requestTries)
}
