package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/admission"
	"github.com/saltweir/saltweir/proxy/internal/certs"
	"github.com/saltweir/saltweir/proxy/internal/gate"
	"github.com/saltweir/saltweir/proxy/internal/placement"
	"github.com/saltweir/saltweir/proxy/internal/tcp"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/proxy/internal/zeromq"
	"github.com/saltweir/saltweir/report"
)

// pool is a pair of listening ports and the masters behind them.
type pool struct {
	*Proxy
	settings     config.Pool
	transport    transport.Transport
	publisher    publisher
	certs        *certs.Store // nil without TLS
	requestGate  *gate.Gate
	publishGate  *gate.Gate
	masterLimits sock.Limits

	entries []*entry  // the masters as the config names them
	members []*member // their addresses, most preferred first
	fitness map[string]report.Fitness
	orders  report.Orders

	policy    *placement.Policy
	serving   []*master
	seats     []placement.Seat // of serving
	served    []*master        // the last serving that was not empty
	planned   time.Time        // since when a planned move has waited for a quiet moment
	reported  *report.Serving
	listening bool // the publish port has opened

	held        *admission.Queue[*request] // requests that have no live master
	clients     map[*client]struct{}
	subscribers map[*subscriber]struct{}
	placed      map[*master]int // subscribers by master
}

func newPool(p *Proxy, settings config.Pool) (*pool, error) {
	limits := p.config.Limits
	pl := &pool{
		Proxy: p, settings: settings,
		masterLimits: sock.Limits{MessageTime: limits.MessageTime},
		fitness:      map[string]report.Fitness{},
		policy:       placement.New(settings, p.memory.Serving[settings.Name]),
		held:         admission.New[*request](p.queueBounds()),
		orders:       p.memory.Orders[settings.Name],
		clients:      map[*client]struct{}{},
		subscribers:  map[*subscriber]struct{}{},
		placed:       map[*master]int{},
	}
	requests := gate.Settings{
		Pool: settings.Name, Port: report.RequestPort, Address: netip.AddrPortFrom(settings.Listen, settings.RetPort),
		Networks: networks(settings), HandshakeTime: limits.HandshakeTime,
		Limits:      sock.Limits{MessageTime: limits.MessageTime, Queue: limits.SubscriberQueue, Parts: 2 * maxPending},
		Descriptors: 1, Crowd: p.crowd, Report: p.report,
	}
	var err error
	if settings.TLS != nil {
		if pl.certs, err = certs.Open(*settings.TLS); err != nil {
			return nil, fmt.Errorf("cannot use its TLS files: %w", err)
		}
		requests.TLS = pl.certs.Server
	}
	publishes := requests
	publishes.Port, publishes.Address = report.PublishPort, netip.AddrPortFrom(settings.Listen, settings.PublishPort)
	publishes.Limits.Parts, publishes.SharedWrites = 0, true
	if settings.Transport == config.TCP {
		t := tcp.New(limits)
		pl.transport, pl.publisher = t, newRelays(pl, t)
		publishes.Descriptors = 2
	} else {
		t := zeromq.New(limits)
		pl.transport, pl.publisher = t, newBroadcast(pl, t)
	}

	if pl.requestGate, err = listen(requests, "ret_port"); err != nil {
		return nil, err
	}
	if pl.publishGate, err = listen(publishes, "publish_port"); err != nil {
		pl.requestGate.Shut()
		return nil, err
	}
	pl.publisher.bound()
	pl.listening = pl.publishGate.Open()
	return pl, nil
}

func networks(settings config.Pool) gate.Networks {
	return gate.Networks{Allow: settings.AllowNetworks, ProxyProtocol: settings.ProxyProtocol}
}

func listen(settings gate.Settings, key string) (*gate.Gate, error) {
	g, err := gate.Listen(settings)
	if err == nil {
		return g, nil
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		err = fmt.Errorf("the address is already in use; stop what has it (a salt-master on this host?), or change listen or %s", key)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		err = errors.New("this host does not have that address; set listen to one of its own, or to 0.0.0.0; for a pair's shared address, set the sysctl ip_nonlocal_bind")
	case errors.Is(err, syscall.EACCES):
		err = fmt.Errorf("permission denied; set %s to 1024 or above, or grant CAP_NET_BIND_SERVICE", key)
	}
	return nil, fmt.Errorf("cannot listen on %s: %w", settings.Address, err)
}

func (p *Proxy) queueBounds() admission.Bounds {
	return admission.Bounds{Length: p.config.Admission.QueueLength, Size: p.config.Admission.QueueSize}
}

func (pl *pool) start(now time.Time) {
	pl.setEntries(pl.settings.Masters, now)
	pl.spawn(pl.publisher.run)
	pl.spawn(func(ctx context.Context) { pl.requestGate.Run(ctx, pl.serveRequests) })
	pl.spawn(func(ctx context.Context) {
		pl.publishGate.Run(ctx, func(peer *gate.Peer) error { return pl.publisher.serve(ctx, peer) })
	})
	if pl.certs != nil {
		pl.spawn(func(ctx context.Context) { pl.certs.Run(ctx, pl.renewalFailed) })
	}
}

func (pl *pool) renewalFailed(err error) {
	pl.report(&report.Refusal{Pool: pl.settings.Name, Port: report.RequestPort, Cause: report.CauseTLS,
		Detail: fmt.Sprintf("the changed TLS files cannot be used, so the old ones stay in force: %v", err)})
}

func (pl *pool) shutGates() {
	pl.requestGate.Shut()
	pl.publishGate.Shut()
}

func (pl *pool) tick(now time.Time, sweep bool) {
	if pl.spawn == nil {
		return
	}
	pl.listening = pl.listening || pl.publishGate.Open()
	if sweep {
		pl.dropDrained(now)
		pl.resolveFailed(now)
		pl.diagnose(now)
	}
	if sweep || !pl.planned.IsZero() {
		pl.rebalance(now)
	}
	pl.publisher.tick(now)
}
