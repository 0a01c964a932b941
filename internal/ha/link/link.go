// Package link keeps saltweir's connections to the engines on its masters. It
// polls each, tells observers what they say, and carries tunnels between them.
// No minion's request waits for any of it.
package link

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/ha/link/keyshare"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

const (
	followEvery = 500 * time.Millisecond
	// silence leaves room for an engine that shares a starved host with its master's workers.
	silence   = 5 * time.Second
	maxTopics = 8
)

// Options are what Links needs while it runs.
type Options struct {
	Status    func() report.Status
	Observers []engine.Observer
	Log       *slog.Logger
}

// Links is the link to every master whose pool has one.
type Links struct {
	silence  time.Duration
	settings atomic.Pointer[map[string]config.Link] // by pool
	masters  atomic.Pointer[map[string]*master]     // Run swaps it whole
	changed  signal
	kept     keptAsker
	claims   claims
	keys     sharedKeys

	landingsMu sync.Mutex
	landings   landings
	resumption resumption
}

// New returns the Links of some pools.
func New(pools []config.Pool) *Links {
	l := &Links{silence: silence, changed: newSignal(), kept: keptAsker{lines: map[route]keptLine{}}, claims: claims{holders: map[string]string{}}}
	l.keys.book, l.landings = keyshare.New(), landings{}
	l.masters.Store(&map[string]*master{})
	l.Configure(pools)
	return l
}

// Configure follows a reload.
func (l *Links) Configure(pools []config.Pool) {
	settings := map[string]config.Link{}
	for _, pool := range pools {
		if pool.Link != nil {
			settings[pool.Name] = *pool.Link
		}
	}
	l.settings.Store(&settings)
	l.changed.raise()
}

// Up reports whether a master's engine is answering polls.
func (l *Links) Up(name string) bool {
	m := l.master(name)
	return l.resuming(name) || m != nil && m.session.Load() != nil
}

// SilentSince returns when a master's engine was sent a poll that it has yet to answer, or zero.
func (l *Links) SilentSince(name string) time.Time {
	if m := l.master(name); m != nil {
		if asked := m.asked.Load(); asked != nil {
			return *asked
		}
	}
	return time.Time{}
}

func (l *Links) master(name string) *master { return (*l.masters.Load())[name] }

// Report is a report.Sink.
func (l *Links) Report(event report.Event) {
	l.keys.report(event)
	switch e := event.(type) {
	case *report.Request:
		if e.Outcome == report.OK && (e.Kind == report.KindEncrypted || e.Kind == report.KindPillar) {
			l.touch(e.Master, e.MinionID)
		}
	case *report.KeptRequest:
		if e.Outcome == report.KeptDelivered {
			l.touch(e.Master, e.MinionID)
		}
	case *report.Health:
		if m := l.master(e.Master); m != nil && e.State.Live() {
			m.alive.raise()
		}
		l.changed.raise()
	case *report.Serving, *report.Move:
		l.changed.raise()
	}
}

func (l *Links) touch(name, minion string) {
	if m := l.master(name); m != nil && minion != "" {
		m.touch(minion)
	}
}

// Run keeps the links until ctx ends. Observers hear nothing of that end.
func (l *Links) Run(ctx context.Context, opts Options) error {
	var running sync.WaitGroup
	defer running.Wait()
	defer l.kept.stop()
	ticker := time.NewTicker(followEvery)
	defer ticker.Stop()
	tunnels := map[tunnel]context.CancelFunc{}
	for {
		var p plan
		var status report.Status
		if settings := *l.settings.Load(); len(settings) > 0 {
			status = opts.Status()
			l.keys.with(func(book *keyshare.Book, now time.Time) { book.Follow(status, now) })
			l.landingsMu.Lock()
			p = makePlan(settings, status, l.landings.follow(status, time.Now()), l.silence)
			l.landingsMu.Unlock()
		}
		l.followMasters(ctx, p, opts, &running)
		l.resumption.dialled.Store(true)
		awaiting := l.awaitsEngines(status)
		l.followTunnels(ctx, p, tunnels, opts.Log, &running)
		l.resumption.planned.Store(!awaiting)
		l.kept.closeIdle(time.Now())
		select {
		case <-ctx.Done():
			return nil
		case <-l.changed:
		case <-ticker.C:
		}
	}
}

func (l *Links) followMasters(ctx context.Context, p plan, opts Options, running *sync.WaitGroup) {
	old, next := *l.masters.Load(), map[string]*master{}
	for name, want := range p.masters {
		m := old[name]
		if m == nil {
			m = newMaster(name, want, opts, l.changed, &l.claims, &l.keys)
			ctx, cancel := context.WithCancel(ctx)
			done := make(chan struct{})
			m.stop = func() { cancel(); <-done }
			running.Go(func() { defer close(done); m.run(ctx) })
		}
		m.follow(want)
		next[name] = m
	}
	l.masters.Store(&next)
	for name, m := range old {
		if next[name] == nil {
			m.stop()
			for _, o := range opts.Observers {
				o.Removed(name)
			}
		}
	}
}

func (l *Links) followTunnels(ctx context.Context, p plan, open map[tunnel]context.CancelFunc, log *slog.Logger, running *sync.WaitGroup) {
	var wanted []tunnel
	for pair := range p.pairs {
		puller, server := l.master(pair.puller).session.Load(), l.master(pair.server).session.Load()
		if puller == nil || server == nil {
			continue
		}
		wanted = append(wanted, tunnel{puller, server, ""})
		for _, topic := range puller.topics[:min(len(puller.topics), maxTopics)] {
			if slices.Contains(server.topics, topic) {
				wanted = append(wanted, tunnel{puller, server, topic})
			}
		}
	}
	for t, cancel := range open {
		if !slices.Contains(wanted, t) {
			cancel()
			delete(open, t)
		}
	}
	for _, t := range wanted {
		if open[t] == nil {
			ctx, cancel := context.WithCancel(ctx)
			open[t] = cancel
			l.resumption.opening.Add(1)
			running.Go(func() { t.run(ctx, log, sync.OnceFunc(func() { l.resumption.opening.Add(-1) })) })
		}
	}
}

func targetOf(master string, settings config.Link, timeout time.Duration) engine.Target {
	address, _ := netip.ParseAddrPort(master) // which is how the proxy names a master
	return engine.Target{Address: netip.AddrPortFrom(address.Addr(), settings.Port), KeyFile: settings.KeyFile, Timeout: timeout}
}

// signal wakes one goroutine, and never blocks whoever raises it.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep ends early if wake is raised, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration, wake signal) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
