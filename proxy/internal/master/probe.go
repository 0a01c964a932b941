package master

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// A silent connection is kept, since a master that thaws goes on publishing
	// over it. It ends only when the master's host stops acknowledging.
	probeUnacknowledged = 10 * time.Second
	// More than this unsent means that the master reads nothing.
	maxUnsentProbes = 4 << 10
	// Where each echo needs a connection, so many may wait, for so long.
	maxEchoes = 16
	echoTime  = 10 * time.Second

	signInEchoID = 1
)

// Where there is no Ping, the system's own probes must notice a lost host.
var quickKeepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 3}

// probe is a health.Probe. Its connection closes when the master dies.
type probe struct {
	master    *Master
	target    transport.Target
	link      *transport.Link
	signs     atomic.Pointer[health.Signs] // nil until Listen
	inherited bool                         // from another process, and not yet given to the monitor

	// Unless the transport is multiplexed, each echo after the first dials anew, to meet any worker.
	echoed   bool
	answered atomic.Bool // the first echo has been
	echoes   chan uint64
	waiting  chan struct{}  // a token for each of those under way
	idle     chan *echoLink // kept for later ones, where a master logs each close
}

// watched returns the Dialer of a connection whose silence counts against the master.
func (m *Master) watched(role transport.Role) transport.Dialer {
	if m.target.Transport.Traits().Pings {
		return transport.Dialer{Role: role, Dedicated: true, GiveUp: probeUnacknowledged}
	}
	return transport.Dialer{Role: role, Dedicated: true, KeepAlive: quickKeepAlive}
}

// probe is the master's health.Dial.
func (m *Master) probe(ctx context.Context, port report.Port) (_ health.Probe, err error) {
	latest, dial := &m.requestProbe, (*probe).dialRequestPort
	if port == report.PublishPort {
		latest, dial = &m.publishProbe, (*probe).dialPublishPort
	}
	p := latest.Load()
	if p != nil && p.inherited {
		p.inherited = false
		return p, nil
	}
	p = m.newProbe()
	if p.link, err = dial(p, ctx); err == nil {
		latest.Store(p)
	}
	return p, err
}

func (m *Master) newProbe() *probe {
	return &probe{
		master: m, target: m.target, echoes: make(chan uint64, maxEchoes), waiting: make(chan struct{}, maxEchoes),
		idle: make(chan *echoLink, maxEchoes),
	}
}

// closeProbes is for inherited ones, which the monitor may have stopped before it took.
func (m *Master) closeProbes() {
	for _, p := range []*probe{m.requestProbe.Load(), m.publishProbe.Load()} {
		if p != nil {
			p.link.Abort(errRetired)
		}
	}
}

func (p *probe) dialPublishPort(ctx context.Context) (*transport.Link, error) {
	return p.master.subscriber(p).Dial(ctx, p.target)
}

// dialer returns that of a probe of the request port.
func (p *probe) dialer() transport.Dialer {
	m := p.master
	d := m.watched(transport.RequestClient)
	d.Receive = func(_ *netio.Batch, f transport.Frame) {
		if f.Kind == transport.Pong {
			p.heard().Pong(f.ID)
		} else if n, ok := envelope.ReadEcho(f.Body); ok && f.ID == signInEchoID {
			m.service.change(m.service.signIns.answered)
		} else if ok {
			p.answered.Store(true)
			p.heard().Echo(n)
		}
	}
	return d
}

func (p *probe) dialRequestPort(ctx context.Context) (*transport.Link, error) {
	m := p.master
	m.service.change(m.service.signIns.answered) // what was unanswered went with the last connection
	link, err := p.dialer().Dial(ctx, m.target)
	traits, other := m.target.Transport.Traits(), m.target
	if m.refused.Swap(errors.Is(err, syscall.ECONNREFUSED)) {
		m.starting.Store(new(time.Now().Add(traits.StartTime)))
	}
	if other.Transport = traits.Rival; traits.Rival != nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) && echoOnce(ctx, other, 1) {
		err = netio.Foreign(traits.Rival.Traits().FirstByte, traits.Name)
	}
	return link, err
}

// heard returns whom to tell of a sign of life. Before Listen nothing has been asked.
func (p *probe) heard() *health.Signs {
	if signs := p.signs.Load(); signs != nil {
		return signs
	}
	return &health.Signs{Pong: func(uint64) {}, Echo: func(uint64) {}, Data: func() {}}
}

// canAsk reports whether an answer would be heard, and the master reads what it is sent.
func (p *probe) canAsk() bool { return p.signs.Load() != nil && p.link.Queued() <= maxUnsentProbes }

func (p *probe) Pongs() bool { return p.link.Pongs }

func (p *probe) Ping(n uint64) {
	if p.target.Transport.Traits().Pings && p.canAsk() {
		p.link.Send(p.target.Transport.Ping(n))
	}
}

func (p *probe) Echo(n uint64) bool {
	if until := p.master.starting.Load(); until != nil && time.Now().Before(*until) {
		return false
	}
	// A master that expects TLS closes the connection at the first, which shows at once.
	if !p.echoed || p.target.Transport.Traits().Multiplexed {
		if !p.canAsk() {
			return false
		}
		p.echoed = true
		sendEcho(p.link, p.target.Transport, 0, "", n)
		p.echoSignInWorkers(n)
		return true
	}
	select {
	case p.waiting <- struct{}{}:
		p.echoes <- n
		return true
	default:
		return false
	}
}

func (p *probe) echoSignInWorkers(n uint64) {
	s, due := &p.master.service, 0
	if p.target.Transport.Traits().RoutesByCommand {
		s.change(func() { due = s.signIns.due(time.Now()) })
	}
	for range due {
		sendEcho(p.link, p.target.Transport, signInEchoID, "_auth", n)
	}
}

// askWorker reports whether a worker answers over a connection of its own. Salt 3008 logs
// an error for each request that comes with a client certificate, so there a knock
// stands in for the echo, but only of a master that is known to answer real ones.
func (p *probe) askWorker(ctx context.Context, n uint64) bool {
	if p.target.Transport.Traits().LogsEachClose {
		return p.echoAgain(ctx, n)
	}
	knock := p.target.Transport.Traits().Knock
	if knock == nil || !p.master.showsCertificate || !p.answered.Load() || p.master.State().State != report.Up {
		return echoOnce(ctx, p.target, n)
	}
	ctx, cancel := context.WithTimeout(ctx, echoTime)
	defer cancel()
	l, err := transport.Dialer{Role: transport.RequestClient, Dedicated: true, Receive: func(*netio.Batch, transport.Frame) {}}.Dial(ctx, p.target)
	if err != nil {
		return false
	}
	l.Send(knock)
	return errors.Is(l.Wait(ctx), io.EOF)
}

func (p *probe) Listen(ctx context.Context, signs health.Signs) error {
	var echoes sync.WaitGroup
	defer p.closeIdle()
	defer echoes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.signs.Store(&signs)
	for {
		select {
		case <-ctx.Done():
			return p.link.Wait(ctx)
		case <-p.link.Done():
			return p.link.Wait(ctx)
		case n := <-p.echoes:
			echoes.Go(func() {
				if p.askWorker(ctx, n) {
					signs.Echo(n)
				} else {
					signs.GaveUp(n)
				}
				<-p.waiting
			})
		}
	}
}
