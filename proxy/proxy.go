// Package proxy stands between Salt minions and their masters, and says what
// happened in the types of package report.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/discovery"
	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/pool"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/spool"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/transport/tcp"
	"github.com/saltweir/saltweir/proxy/internal/transport/ws"
	"github.com/saltweir/saltweir/proxy/internal/transport/zeromq"
	"github.com/saltweir/saltweir/report"
)

const (
	tickTime = 50 * time.Millisecond
	// believedOfMaster fits a chunk of a file, which is then read in place.
	believedOfMaster = 4 << 20
)

// Options are what a Proxy needs besides its configuration.
type Options struct {
	// Report is called with one event at a time, in the order in which things happened.
	// It must not wait for anyone who is calling the proxy. The report of a
	// request that went well can be up to 50 ms late.
	Report report.Sink
	Memory report.Memory
	// Identity holds the keys of the config's identity, if it has one.
	Identity *Identity
	// KeptDir is a folder in which the requests that minions gave up on outlast a restart. If it is empty, they do not.
	KeptDir string
	// Secrets has Report given report.Sealed and report.SharedKey.
	Secrets bool
	// Link is nil if no engine can be asked.
	Link Link
	// Inherit is what another Proxy's Suspend returned, with descriptors of this process. New owns those, even if
	// it fails. It takes over what fits the config, and closes the rest. Until Run nothing is read, written or reported.
	Inherit *Handover
}

// Link is what the proxy asks of the engines on its masters. No minion's request waits for it.
type Link interface {
	// Up reports whether a master's engine answers. It must not wait.
	Up(master string) bool
	// SilentSince returns when a master's engine was asked a question that it has yet to answer, or zero. It must not wait.
	SilentSince(master string) time.Time
	// Repeats reports whether a kept request is a return which its master has already, and
	// so need not be delivered, or whether to ask again later. That master's other kept requests wait
	// for it, so it should soon give up and say no. Calls for several masters or pools may overlap.
	Repeats(ctx context.Context, pool, master string, envelope []byte) (repeat, later bool)
	// SharesKeys reports whether minions that hold the keys of master from are served by master to with no new
	// auth: it reads their requests, and they accept its publishes. It must not wait. from may have just died.
	SharesKeys(from, to string) bool
	// Vouch asks a master's engine about envelopes in which tcp minions have named themselves. For each it returns the id, an
	// envelope that the master would take now, and one to ask about after the next rotation of the AES key, or else none.
	Vouch(ctx context.Context, master string, ids [][]byte) (names []string, current, lasting [][]byte, err error)
}

type noLink struct{}

func (noLink) Up(string) bool               { return false }
func (noLink) SilentSince(string) time.Time { return time.Time{} }
func (noLink) SharesKeys(_, _ string) bool  { return false }
func (noLink) Vouch(context.Context, string, [][]byte) (names []string, current, lasting [][]byte, err error) {
	return nil, nil, nil, errors.ErrUnsupported
}
func (noLink) Repeats(context.Context, string, string, []byte) (repeat, later bool) {
	return false, false
}

// Proxy serves the pools of one configuration.
type Proxy struct {
	services pool.Services
	link     Link
	budget   *netio.Budget
	list     atomic.Pointer[[]*pool.Pool]
	started  chan struct{} // closed by Run, for which orders and reloads wait
	ticks    atomic.Uint64

	mu     sync.Mutex // guards config, and orders reloads
	config config.Config

	phaseMu      sync.Mutex // guards phase, and orders the steps of a handover
	phase        phase
	phaseChanged sync.Cond
	released     chan struct{}
}

// New binds the ports of every pool. The caller must go on to Run, which frees them.
func New(cfg config.Config, opts Options) (*Proxy, error) {
	if opts.Inherit == nil {
		return newProxy(cfg, opts, nil)
	}
	r, err := handover.Decode(opts.Inherit.State, opts.Inherit.Descriptors)
	if err != nil {
		return nil, err
	}
	p, err := newProxy(cfg, opts, r)
	if unread := r.Close(); unread != nil && err == nil {
		p.letGo()
		return nil, unread
	}
	return p, err
}

func newProxy(cfg config.Config, opts Options, inherit *handover.Reader) (*Proxy, error) {
	cfg, err := cfg.Checked()
	if err != nil {
		return nil, err
	}
	if opts.Link == nil {
		opts.Link = noLink{}
	}
	p := &Proxy{config: cfg, link: opts.Link, budget: netio.NewBudget(cfg.Limits.Buffered), started: make(chan struct{}), released: make(chan struct{})}
	p.phaseChanged.L = &p.phaseMu
	s := pool.Services{
		Limits: cfg.Limits, SignInAhead: cfg.Identity != nil && cfg.Identity.SignInAhead, Memory: opts.Memory, Keys: opts.Link.SharesKeys, Vouch: opts.Link.Vouch,
		IsSelf:   p.isSelf,
		Resolver: discovery.New(discovery.Config{Servers: cfg.DNS.Servers, MinTTL: cfg.DNS.MinTTL, MaxTTL: cfg.DNS.MaxTTL, IPv6: cfg.DNS.IPv6}),
		Limiter:  listen.NewLimiter(cfg.Limits.Connections, cfg.Limits.ConnectionsPerAddress, p.budget),
		Poller:   netio.NewPoller(), Reporter: reporter.New(opts.Report, opts.Secrets), Tasks: task.NewGroup(),
	}
	if inherit != nil {
		p.startSuspended(s)
	}
	s.Spool = spool.Open(opts.KeptDir, spoolLimits(cfg), s.Reporter, &s.Tasks.Gate, inherit)
	s.Masters = master.NewSet(master.Settings{
		Health: health.Config(cfg.Health), Limits: netio.Limits{MessageTime: cfg.Limits.MessageTime, Believe: believedOfMaster},
		Identity: opts.Identity, DeepProbe: cfg.Identity != nil && cfg.Identity.DeepProbe, DownSince: opts.Memory.DownSince,
		Engines: opts.Link, Poller: s.Poller, Reporter: s.Reporter, Tasks: s.Tasks,
	})
	p.services = s
	p.services.Memory = report.Memory{}
	for _, settings := range cfg.Pools {
		pl, err := pool.New(settings, cfg.Admission, newTransport(settings, cfg.Limits), s, inherit)
		if err != nil {
			p.letGo()
			return nil, fmt.Errorf("%s: pool %q %w", settings.Origin, settings.Name, err)
		}
		p.list.Store(new(append(p.pools(), pl)))
	}
	if inherit != nil {
		p.inherit(inherit)
	}
	return p, nil
}

func spoolLimits(cfg config.Config) spool.Limits {
	return spool.Limits{Size: cfg.Admission.KeepSize, Age: cfg.Admission.KeepAge}
}

func newTransport(settings config.Pool, limits config.Limits) transport.Transport {
	switch settings.Transport {
	case config.TCP:
		return tcp.New(limits)
	case config.WS:
		return ws.New(limits)
	default:
		return zeromq.New(limits, settings.SubscriberIDs)
	}
}

// Run serves until ctx ends. It then accepts no more connections, lets the
// requests in flight finish within the shutdown timeout, and closes everything. It also returns after Release.
func (p *Proxy) Run(ctx context.Context) error {
	s := p.services
	s.Tasks.Go(s.Reporter.Run)
	for _, pl := range p.pools() {
		pl.Start()
	}
	s.Tasks.Go(p.tick)
	s.Tasks.Go(s.Spool.Save)
	stopDelivering, _ := s.Tasks.Go(func(ctx context.Context) {
		s.Spool.Deliver(ctx, p.link.Repeats, func(name string) *route.Table {
			if pl, err := p.pool(name); err == nil {
				return pl.Routes()
			}
			return &route.Table{}
		})
	})
	p.Resume() // if it has inherited
	close(p.started)

	if own := p.awaitEnd(ctx); !own {
		p.letGo()
		return nil
	}
	stopDelivering()
	p.shut()
	p.mu.Lock()
	deadline := time.Now().Add(p.config.ShutdownTimeout)
	p.mu.Unlock()
	var pools sync.WaitGroup
	for _, pl := range p.pools() {
		pools.Go(func() { pl.Finish(deadline) })
	}
	pools.Wait()
	s.Tasks.Stop()
	s.Poller.Close()
	s.Spool.Flush()
	s.Reporter.Flush()
	return nil
}

func (p *Proxy) shut() {
	for _, pl := range p.pools() {
		pl.Shut()
	}
}

// tick does whatever is due to time alone.
func (p *Proxy) tick(ctx context.Context) {
	ticker := time.NewTicker(tickTime)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		p.services.Tasks.Gate.Do(func() {
			for _, pl := range p.pools() {
				pl.Tick(time.Now())
			}
		})
		if p.services.Reporter.Flush(); !p.services.Poller.Stuck() {
			p.ticks.Add(1)
		}
	}
}

// Status returns the state of every pool and master. All that led to it has been reported by then.
func (p *Proxy) Status() report.Status {
	defer p.services.Reporter.Flush()
	status := report.Status{BufferedBytes: p.budget.Used(), Ticks: p.ticks.Load()}
	status.Connections, status.ConnectionLimit = p.services.Limiter.Count()
	status.KeptRequests, status.KeptBytes = p.services.Spool.Total()
	for _, pl := range p.pools() {
		status.Pools = append(status.Pools, pl.Status(p.link.Up))
	}
	return status
}
