// Package pool is a pair of listening ports and the masters behind them. It
// decides which masters serve, and hands that to its request and publish sides as a route.Table.
package pool

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/discovery"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/certs"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/placement"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/publish/perminion"
	"github.com/saltweir/saltweir/proxy/internal/publish/shared"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/request"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/spool"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const sweepTime = time.Second

// Services are what all pools have in common.
type Services struct {
	Limits      config.Limits
	SignInAhead bool
	Memory      report.Memory
	IsSelf      func(netip.AddrPort) bool // it is one of saltweir's own ports
	Keys        route.Keys
	Vouch       perminion.Vouch
	Masters     *master.Set
	Spool       *spool.Spool
	Resolver    *discovery.Resolver
	Limiter     *listen.Limiter
	Poller      *netio.Poller
	Reporter    *reporter.Reporter
	Tasks       *task.Group
}

// publisher is a pool's publish side, as the pool drives it. Masters and requests each know it by a seam of their own.
type publisher interface {
	Serve(*listen.Peer) transport.Receiver
	Route(*route.Table)
	// Prepared reports whether those who subscribed before then could move to a master and miss nothing that waiting would save.
	Prepared(to *master.Master, then time.Time) bool
	Tick(time.Time)
	Run(context.Context)
	Save(*handover.Writer, *listen.Port, *handover.Pool)
	Restore(r *handover.Reader, port *listen.Port, saved *handover.Pool, fits func(*handover.Peer) bool) (all bool)
}

// Pool serves one pool of the config.
type Pool struct {
	Name        string
	services    Services
	transport   transport.Transport
	certs       *certs.Store // nil without TLS
	requestPort *listen.Port
	publishPort *listen.Port
	requests    *request.Server
	subscribers *publish.Subscribers
	publisher   publisher
	audience    master.Audience
	hold        *master.Queue
	stops       []func() // of its tasks

	mu        sync.Mutex // guards the rest; no request takes it
	settings  config.Pool
	admission config.Admission
	stopped   bool
	listening bool // the publish port has opened
	swept     time.Time

	entries    []*entry  // the masters as the config names them
	members    []*member // their addresses, most preferred first
	fitness    map[string]report.Fitness
	mirrors    map[string]report.Mirror
	orders     report.Orders
	sharedKeys bool              // some of its masters have been seen to
	inherited  []handover.Member // only during Restore

	policy   *placement.Policy
	serving  []*member
	served   []*member // the last serving that was not empty
	planned  time.Time // since when a planned move has waited for a quiet moment
	reported report.Serving
	left     map[report.Fault]departure
}

// New binds a pool's ports. The caller must see that they are shut. Unless inherit is nil, Restore must follow.
func New(settings config.Pool, admission config.Admission, t transport.Transport, s Services, inherit *handover.Reader) (p *Pool, err error) {
	p = &Pool{
		Name: settings.Name, services: s, transport: t, hold: master.NewHold(), settings: settings, admission: admission,
		left: map[report.Fault]departure{}, fitness: map[string]report.Fitness{}, mirrors: map[string]report.Mirror{},
		orders: s.Memory.Orders[settings.Name], policy: placement.New(settings, s.Memory.Serving[settings.Name]),
	}
	p.services.Memory.Accepted, p.services.Memory.Present = nil, nil // which are large, and needed only here
	if err := p.bind(inherit); err != nil {
		return nil, err
	}
	p.subscribers = publish.New(publish.Settings{
		Pool: settings, Transport: t, MaxHeld: s.Limits.SubscriberQueue, SignInAhead: s.SignInAhead,
		LastMaster: s.Memory.Serving[p.Name], Reporter: s.Reporter,
	}, p.table())
	var watcher request.Watcher
	if t.Traits().PerMinion {
		side := perminion.New(p.subscribers, p.publishPort, s.Tasks, s.Vouch)
		p.publisher, p.audience, watcher = side, side, side
	} else {
		side := shared.New(p.subscribers, s.Memory.Present)
		p.publisher, p.audience, watcher = side, side, side
	}
	p.requests = request.NewServer(request.Settings{
		Pool: p.Name, Transport: t, Nesting: s.Limits.Nesting, Watcher: watcher,
		Accepted: s.Memory.Accepted, Spool: s.Spool, Reporter: s.Reporter, Tasks: s.Tasks,
	}, p.table())
	if inherit == nil {
		p.ExpectReconnects() // the last saltweir may have only just closed its connections
	}
	p.listening = p.publishPort.Open()
	return p, nil
}

func (p *Pool) bind(inherit *handover.Reader) (err error) {
	s, limits := p.services, p.services.Limits
	publishPort, retPort := p.settings.ListenPorts()
	requests := listen.Settings{
		Pool: p.Name, Name: report.RequestPort, Address: netip.AddrPortFrom(p.settings.Listen, retPort),
		Networks: networks(p.settings), Transport: p.transport, Descriptors: 1, Limiter: s.Limiter, Poller: s.Poller, Reporter: s.Reporter, Gate: &s.Tasks.Gate,
		Limits: netio.Limits{HandshakeTime: limits.HandshakeTime, MessageTime: limits.MessageTime, Queue: limits.SubscriberQueue, Parts: 2 * request.MaxPending},
	}
	if p.settings.TLS != nil {
		if p.certs, err = certs.Open(*p.settings.TLS); err != nil {
			return fmt.Errorf("cannot use its TLS files: %w", err)
		}
		requests.TLS = p.certs.Server
	}
	publishes := requests
	publishes.Name, publishes.Address = report.PublishPort, netip.AddrPortFrom(p.settings.Listen, publishPort)
	publishes.Limits.Parts, publishes.Limits.SharedWrites = 0, true
	switch traits := p.transport.Traits(); {
	case traits.PerMinion:
		if publishes.Descriptors = 2; p.settings.Link != nil { // it may be relayed from each standby too
			publishes.Descriptors = 1 + max(len(p.settings.Masters), 2)
		}
	case traits.SubscribesOnce: // publish.Outlet bounds what waits for it
		publishes.GiveUp, publishes.Limits.Queue, publishes.Limits.MessageTime = publish.LastingPatience, 0, 0
	default:
		publishes.GiveUp = shared.PingPatience
	}
	if p.requestPort, err = listen.Bind(requests, inherit); err != nil {
		return err
	}
	if p.publishPort, err = listen.Bind(publishes, inherit); err != nil {
		p.requestPort.Shut()
	}
	return err
}

func networks(settings config.Pool) listen.Networks {
	return listen.Networks{Allow: settings.AllowNetworks, ProxyProtocol: settings.ProxyProtocol}
}

// Start begins to serve.
func (p *Pool) Start() {
	p.mu.Lock()
	p.apply(p.settings, time.Now())
	p.unlock()
	start := func(run func(context.Context)) {
		stop, _ := p.services.Tasks.Go(run)
		p.stops = append(p.stops, stop)
	}
	start(p.publisher.Run)
	start(func(ctx context.Context) { p.requestPort.Run(ctx, p.requests.Serve) })
	start(func(ctx context.Context) { p.publishPort.Run(ctx, p.publisher.Serve) })
	if p.certs != nil {
		start(func(ctx context.Context) { p.certs.Run(ctx, p.renewalFailed) })
	}
}

func (p *Pool) renewalFailed(err error) {
	p.report(&report.Refusal{Pool: p.Name, Port: report.RequestPort, Cause: report.CauseTLS,
		Detail: fmt.Sprintf("the changed TLS files cannot be used, so the old ones stay in force: %v", err)})
}

func (p *Pool) report(e report.Event) { p.services.Reporter.Report(e) }

// unlock puts in force whatever has changed of the routes, and releases mu.
func (p *Pool) unlock() {
	var b netio.Batch
	// Subscribers go first, so that none is still with a master whose successor answers its sign-in.
	if table := p.table(); !table.Equal(p.requests.Routes()) {
		p.publisher.Route(table)
		p.requests.Route(&b, table)
	}
	p.mu.Unlock()
	b.Flush()
}

func (p *Pool) table() *route.Table {
	t := &route.Table{
		Hold: p.hold, Lane: p.settings.Policy == config.Lane, ByID: p.settings.PlaceBy == config.ByID,
		Started: p.served != nil, Since: p.reported.Time, Keys: p.services.Keys,
	}
	for _, mb := range p.members {
		t.Members = append(t.Members, route.Member{Master: mb.Master, Live: mb.state.Live(), Falls: mb.state.Falls, Grace: mb.grace, Own: t.Lane && mb.first})
	}
	for _, mb := range p.serving {
		t.Serving, t.Seats = append(t.Serving, mb.Master), append(t.Seats, placement.NewSeat(mb.Name, mb.weight()))
	}
	return t
}

// Tick does whatever is due to time alone.
func (p *Pool) Tick(now time.Time) {
	p.mu.Lock()
	p.listening = p.listening || p.publishPort.Open()
	sweep := now.Sub(p.swept) >= sweepTime
	if sweep {
		p.swept = now
		p.dropUnlisted(now)
		p.resolveFailed(now)
		p.diagnose(now)
	}
	if sweep || !p.planned.IsZero() {
		p.rebalance(now)
		p.unlock()
	} else {
		p.mu.Unlock()
	}
	p.requests.Tick(now)
	p.publisher.Tick(now)
}

// ExpectReconnects has the publish port refuse connections for as long as the transport needs after a close.
func (p *Pool) ExpectReconnects() { p.publishPort.Pause(p.transport.Traits().RefuseTime) }

// Shut accepts no more connections.
func (p *Pool) Shut() {
	p.requestPort.Shut()
	p.publishPort.Shut()
}

// Finish lets requests end until deadline. While those that have already come are
// at work, later ones are served too. Then no more are sent, so steady traffic cannot hold it up.
func (p *Pool) Finish(deadline time.Time) {
	await := func(cutoff time.Time) {
		for p.requests.Busy(cutoff) && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	await(time.Now())
	p.requests.Hold()
	await(deadline)
	p.subscribers.SayFarewell()
	p.Stop()
}

// Stop takes no more orders, and says that what ends from now on does so because saltweir stops.
func (p *Pool) Stop() {
	p.requests.Stop()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
}

// needs reports whether no other master can stand in for m.
func (p *Pool) needs(m *master.Master) bool {
	table := p.requests.Routes()
	return len(table.Serving) == 0 || table.Member(m).Own
}

func (p *Pool) serves(mb *member) bool { return slices.Contains(p.serving, mb) }
