// Package proxy stands between Salt minions and their masters. It joins a
// pool's listeners, its placement and its masters, and says what happened in
// the types of package report.
package proxy

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/discovery"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/gate"
	"github.com/saltweir/saltweir/report"
)

const tickTime = 50 * time.Millisecond

// Options are what a Proxy needs besides its configuration.
type Options struct {
	// Report is called in the order in which things happen, mostly with the
	// proxy's lock held. So it must not wait for anyone who is calling the proxy.
	// Under load, the report of a request that went well can be up to a tick late.
	Report report.Sink
	Memory report.Memory
	// Identity holds the keys of the config's identity, if it has one.
	Identity *identity.Identity
	// Secrets has Report given report.Sealed and report.SharedKey.
	Secrets bool
}

// Proxy serves the pools of one configuration.
type Proxy struct {
	config   config.Config // Reload changes, under mu, the few settings that are read only under it
	report   report.Sink
	reporter reporter // behind report
	memory   report.Memory
	identity *identity.Identity
	secrets  bool
	resolver *discovery.Resolver
	crowd    *gate.Crowd
	budget   *sock.Budget
	pools    []*pool
	started  chan struct{} // closed by Run, for which orders and reloads wait

	// mu guards all routing state: the fields below, and everything that can
	// change in a pool, master, client, request or subscriber. Nothing waits for
	// the network under it: writes are queued, and unlock flushes them.
	mu        sync.Mutex
	masters   map[masterKey]*master
	requests  map[*request]struct{} // that a minion still waits for
	unflushed []*sock.Conn
	serial    uint64 // numbers requests and subscribers
	ticks     uint64
	// spawn runs a task that ends with its context, or with Run. It is nil outside Run.
	spawn func(task func(context.Context)) (stop func())
}

// New binds the ports of every pool. The caller must go on to Run, which frees them.
func New(cfg config.Config, opts Options) (*Proxy, error) {
	cfg, err := cfg.Checked()
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		config: cfg, reporter: reporter{sink: opts.Report}, memory: opts.Memory, identity: opts.Identity, secrets: opts.Secrets,
		resolver: discovery.New(discovery.Config{
			Servers: cfg.DNS.Servers, MinTTL: cfg.DNS.MinTTL, MaxTTL: cfg.DNS.MaxTTL, IPv6: cfg.DNS.IPv6,
		}),
		budget:   sock.NewBudget(cfg.Limits.Buffered),
		started:  make(chan struct{}),
		masters:  map[masterKey]*master{},
		requests: map[*request]struct{}{},
	}
	p.crowd = gate.NewCrowd(cfg.Limits.Connections, cfg.Limits.ConnectionsPerAddress, p.budget)
	if p.report = p.reporter.report; opts.Report == nil {
		p.reporter.sink = func(report.Event) {}
	}
	for _, settings := range cfg.Pools {
		pl, err := newPool(p, settings)
		if err != nil {
			p.shutGates()
			return nil, fmt.Errorf("%s: pool %q %w", settings.Origin, settings.Name, err)
		}
		p.pools = append(p.pools, pl)
	}
	return p, nil
}

// Run serves until ctx ends. It then accepts no more connections, lets the
// requests in flight finish within the shutdown timeout, and closes everything.
func (p *Proxy) Run(ctx context.Context) error {
	var tasks sync.WaitGroup
	running, stopAll := context.WithCancel(context.WithoutCancel(ctx))
	defer stopAll()

	p.mu.Lock()
	p.spawn = func(task func(context.Context)) func() {
		ctx, stop := context.WithCancel(running)
		tasks.Go(func() { defer stop(); task(ctx) })
		return stop
	}
	for _, pl := range p.pools {
		pl.start(time.Now())
	}
	p.spawn(p.tick)
	p.unlock()
	close(p.started)

	<-ctx.Done()
	p.shutGates()
	p.mu.Lock()
	limit := p.config.ShutdownTimeout
	p.unlock()
	p.awaitIdle(limit)

	p.mu.Lock()
	p.spawn = nil
	p.unlock()
	stopAll()
	tasks.Wait()
	p.reporter.flush()
	return nil
}

func (p *Proxy) shutGates() {
	for _, pl := range p.pools {
		pl.shutGates()
	}
}

// awaitIdle waits until no master has work that a minion waits for, and the
// replies are written. Requests that have no live master are not waited for.
func (p *Proxy) awaitIdle(limit time.Duration) {
	for deadline := time.Now().Add(limit); !p.finished() && time.Now().Before(deadline); {
		time.Sleep(tickTime / 5)
	}
}

func (p *Proxy) finished() bool {
	p.mu.Lock()
	defer p.unlock()
	for r := range p.requests {
		if r.master != nil {
			return false
		}
	}
	for _, pl := range p.pools {
		for c := range pl.clients {
			if c.peer.Conn.Queued() > 0 {
				return false
			}
		}
	}
	return true
}

// tick does whatever is due to time alone.
func (p *Proxy) tick(ctx context.Context) {
	const sweepTime = time.Second
	ticker := time.NewTicker(tickTime)
	defer ticker.Stop()
	var swept time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		p.reporter.flush()
		p.mu.Lock()
		p.ticks++
		now := time.Now()
		sweep := now.Sub(swept) >= sweepTime
		if sweep {
			swept = now
			p.expireRequests(now)
			for _, m := range p.masters {
				m.sweep()
			}
		}
		for _, pl := range p.pools {
			pl.tick(now, sweep)
		}
		p.unlock()
	}
}

// reportSealed reports e, with its encrypted message if a reader can open that.
func (p *Proxy) reportSealed(e report.Event, envelope []byte) { p.report(p.sealed(e, envelope)) }

func (p *Proxy) sealed(e report.Event, envelope []byte) report.Event {
	if p.secrets && envelope != nil {
		return &report.Sealed{Event: e, Envelope: envelope}
	}
	return e
}

// flushLater has unlock flush c.
func (p *Proxy) flushLater(c *sock.Conn) {
	if n := len(p.unflushed); n == 0 || p.unflushed[n-1] != c {
		p.unflushed = append(p.unflushed, c)
	}
}

// unlock releases mu, and then writes what was queued under it.
func (p *Proxy) unlock() {
	var few [4]*sock.Conn
	conns := append(few[:0], p.unflushed...)
	clear(p.unflushed)
	p.unflushed = p.unflushed[:0]
	p.mu.Unlock()
	for _, c := range conns {
		c.Flush()
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
