package proxy

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/admission"
	"github.com/saltweir/saltweir/proxy/internal/tcp"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const rotated = "it has rotated its AES key"

type masterKey struct {
	request, publish netip.AddrPort
	transport        string
}

// master is one Salt master. However many pools list it, it is probed once and
// has one queue. This file holds its health; dispatch.go holds its requests.
type master struct {
	proxy     *Proxy
	key       masterKey
	name      string
	transport transport.Transport
	target    transport.Master
	monitor   *health.Monitor
	upstream  transport.Upstream
	stop      func()
	pools     []*pool

	verdict   health.Verdict
	since     time.Time // in its state
	liveSince time.Time
	lastSign  time.Time // of life, before it last went down
	fault     string    // why it did
	falls     int       // how often it has gone down
	restarts  int       // how often its publish port has been reconnected
	// What accepted sign-ins show of its AES key, and of the one before.
	keyMark, oldKeyMark [sha256.Size]byte
	// misconfigured says that its fault has been reported as one of the settings.
	misconfigured bool

	queue    *admission.Queue[*request]
	sent     map[uint64]*request
	standing *standing // nil without an identity
}

// attach returns the master at address, and starts it if no other pool has.
func (pl *pool) attach(e *entry, address netip.AddrPort, now time.Time) *master {
	key := masterKey{address, netip.AddrPortFrom(address.Addr(), e.PublishPort), pl.settings.Transport}
	m := pl.masters[key]
	if m == nil {
		m = pl.newMaster(key, e.Host, now)
		pl.masters[key] = m
	} else if m.verdict.State != report.Unknown {
		pl.reportHealth(m, report.Unknown, now)
	}
	m.pools = append(m.pools, pl)
	m.applyLimits()
	return m
}

// applyLimits takes the lowest max_in_flight that one of m's pools sets.
func (m *master) applyLimits() {
	lowest := 0
	for _, pl := range m.pools {
		if n := pl.settings.MaxInFlight; n > 0 && (lowest == 0 || n < lowest) {
			lowest = n
		}
	}
	m.queue.Fix(lowest)
	m.queue.Bound(m.proxy.queueBounds())
}

func (pl *pool) newMaster(key masterKey, host string, now time.Time) *master {
	m := &master{
		proxy: pl.Proxy, key: key, name: key.request.String(), transport: pl.transport,
		target:  transport.Master{Request: key.request, Publish: key.publish, Limits: &pl.masterLimits},
		verdict: health.Verdict{State: report.Unknown, Reason: "no verdict yet"}, since: now,
		queue: admission.New[*request](pl.queueBounds()), sent: map[uint64]*request{},
	}
	if pl.certs != nil {
		m.target.TLS = func() *tls.Config { return pl.certs.Client(host, key.request.Addr().String()) }
	}
	m.monitor = health.NewMonitor(health.Config(pl.config.Health), m.probe, m)
	m.upstream = m.transport.Upstream(m.target, m)
	stopMonitor, stopUpstream := pl.spawn(m.monitor.Run), pl.spawn(m.upstream.Run)
	stopIdentity := func() {}
	if pl.identity != nil {
		stopIdentity = m.startIdentity()
	}
	m.stop = func() { stopMonitor(); stopUpstream(); stopIdentity() }
	return m
}

// detach takes a master out of the pool, and stops it if no other pool has it.
func (pl *pool) detach(m *master, now time.Time) {
	m.pools = slices.DeleteFunc(m.pools, func(other *pool) bool { return other == pl })
	m.applyLimits()
	pl.reroute(now)
	if len(m.pools) == 0 {
		delete(pl.masters, m.key)
		m.stop()
	}
}

// String returns the master's name in reports, which is empty for none.
func (m *master) String() string {
	if m == nil {
		return ""
	}
	return m.name
}

func (m *master) live() bool { return m.verdict.State.Live() }

func (m *master) probe(ctx context.Context, port report.Port) (health.Probe, error) {
	probe, err := m.transport.Probe(ctx, m.target, port, m.published)
	// A tcp master hangs up on a ZMTP greeting without a word, so it is asked in its own.
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	if hungUp && port == report.RequestPort && m.key.transport == config.ZeroMQ && tcp.New(m.proxy.config.Limits).Echo(ctx, m.target, 1) {
		return nil, sock.Foreign(tcp.FirstByte, config.ZeroMQ)
	}
	if err == nil && port == report.PublishPort {
		probe = subscription{probe, m}
	}
	return probe, err
}

// subscription reports a publish that breaks a limit, which health takes for
// no more than a closed connection.
type subscription struct {
	health.Probe
	master *master
}

func (s subscription) Listen(ctx context.Context, signs health.Signs) error {
	err := s.Probe.Listen(ctx, signs)
	s.master.proxy.mu.Lock()
	defer s.master.proxy.unlock()
	if s.master.live() {
		s.master.reportViolation(report.PublishPort, err)
	}
	return err
}

func (m *master) published(topic, wire []byte) {
	p := publish{topic, wire, m.envelopeOf(wire)}
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	now := time.Now()
	m.checkPublish(p.envelope, now)
	for _, pl := range m.pools {
		pl.publisher.published(m, p, now)
	}
}

// Judged implements health.Watcher.
func (m *master) Judged(v health.Verdict) {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	now, was := time.Now(), m.verdict
	m.verdict = v
	// A new reason for the same state is news only if it points at a setting.
	diagnosed := (v.Misconfigured || v.PublisherOnly) && !m.misconfigured
	m.misconfigured = !m.live() && (m.misconfigured || diagnosed)
	if v.State == was.State && !diagnosed {
		return
	}
	if v.State != was.State {
		m.since = now
	}
	fell := was.State.Live() && !m.live()
	if fell {
		m.lastSign, m.fault = v.LastSign, v.Reason
		m.falls++
		m.queue.Restart()
		m.upstream.Reset()
	} else if m.live() && !was.State.Live() {
		m.liveSince = now
		m.doubtKey()
		m.upstream.Warm()
	}
	for _, pl := range m.pools {
		pl.reportHealth(m, was.State, now)
		if m.live() && !was.State.Live() {
			pl.setWrongPort(findMember(pl.members, m.name), "", now) // it may have been mended; the next sign-in tells
		}
		if v.State == report.Down && pl.orders.Switched == m.name {
			pl.orders.Switched = ""
			pl.reportOrders(report.Maintenance{}, now)
		}
		pl.rebalance(now)
		pl.resolveFailed(now)
		if fell {
			pl.reroute(now) // it may have kept some connections after a planned move
		}
	}
}

func (pl *pool) reportHealth(m *master, previous report.State, now time.Time) {
	pl.report(&report.Health{
		Time: now, Pool: pl.settings.Name, Master: m.name,
		State: m.verdict.State, Previous: previous, Reason: m.verdict.Reason,
	})
}

// Resubscribed implements health.Watcher.
func (m *master) Resubscribed() {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	m.restarts++
	clear(m.keyMark[:])
	clear(m.oldKeyMark[:])
	m.rekey("its publish port was reconnected, as after a restart", time.Now())
}

// noteKey watches for a change in what accepted sign-ins show of the AES key.
func (m *master) noteKey(mark [sha256.Size]byte, now time.Time) {
	var unknown [sha256.Size]byte
	// A slow worker's reply can still show the old key.
	if mark == unknown || mark == m.keyMark || mark == m.oldKeyMark {
		return
	}
	if m.keyMark != unknown {
		m.oldKeyMark = m.keyMark
		m.rekey(rotated, now)
	}
	m.keyMark = mark
}

func (m *master) rekey(reason string, now time.Time) {
	m.doubtKey()
	for _, pl := range m.pools {
		pl.publisher.rekey(m)
		pl.report(&report.Rekey{Time: now, Pool: pl.settings.Name, Master: m.name, Reason: reason})
	}
}

// Needs implements health.Watcher.
func (m *master) Needs() (needed, loaded bool) {
	m.proxy.mu.Lock()
	defer m.proxy.unlock()
	for _, pl := range m.pools {
		needed = needed || len(pl.serving) == 0 || pl.ownsLane(m)
	}
	return needed, m.live() && (m.queue.Waiting() > 0 || 2*m.queue.InFlight() >= m.queue.Limit())
}
