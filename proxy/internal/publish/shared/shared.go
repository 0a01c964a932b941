// Package shared fans one subscription to each master out to all its minions,
// whose connections stay open when their master changes.
package shared

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/publish/fanout"
	"github.com/saltweir/saltweir/proxy/internal/request"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// resubscribeTime is how long minions take to find saltweir after its restart.
	resubscribeTime = 15 * time.Second
	// A ping every pingEvery keeps middleboxes awake, and a dead path then fails within PingPatience.
	pingEvery = 15 * time.Second
	// PingPatience is how long a subscriber may leave a ping unacknowledged.
	PingPatience = 25 * time.Second
)

// Publisher is the publish side of one pool.
type Publisher struct {
	subs       *publish.Subscribers
	staleUntil time.Time              // newcomers may hold another master's key
	replay     atomic.Pointer[replay] // nil once no minion of the last run is awaited

	// These are for a pair, and the lock of subs guards them.
	began     time.Time
	seen      map[string]seen // by master
	heldUntil time.Time
}

// New returns a Publisher. present are the ids of the minions that saltweir had when it last stopped.
func New(subs *publish.Subscribers, present []string) *Publisher {
	p := &Publisher{subs: subs, began: time.Now(), seen: map[string]seen{}}
	if p.replays() && len(present) > 0 {
		p.replay.Store(newReplay(present, time.Now().Add(subs.Pool.RestartReplay)))
		subs.Hub.Keep(true)
	}
	return p
}

// Deliver is a publish's whole way. The Hub queues its one buffer for each
// subscriber, or holds it for one that must first sign in; Unlock has the queues written.
func (p *Publisher) Deliver(m *master.Master, job master.Publish) {
	ss := p.subs
	ss.Lock()
	defer ss.Unlock()
	if !ss.Routes.Publishes(m) {
		return
	}
	delivery := ss.Hub.Publish(m.Name, &fanout.Publish{Topic: job.Topic, Wire: job.Wire, Received: time.Now()})
	done := ss.Describe(m, delivery, time.Since(delivery.Received))
	if !p.held() {
		p.dealtWith(m, delivery.Publish)
	}
	if r := p.replay.Load(); done.Outcome == report.NoMinions && r != nil && !r.standby && (!ss.Routes.Started || ss.Routes.Serves(m)) {
		done.Outcome = report.Kept
	}
	ss.Reporter.Sealed(done, job.Envelope)
}

// subscriber is the Receiver of a minion's publish connection.
type subscriber struct {
	publish.Subscriber
	publisher *Publisher
}

// Serve takes a minion's publish connection.
func (p *Publisher) Serve(peer *listen.Peer) transport.Receiver {
	return &subscriber{publish.Subscriber{Peer: peer}, p}
}

func (s *subscriber) Receive(_ *netio.Batch, f transport.Frame) error {
	p, ss := s.publisher, s.publisher.subs
	ss.Lock()
	defer ss.Unlock()
	switch f.Kind {
	case transport.Greeted:
		now := time.Now()
		s.ID = string(f.Body)
		s.Peer.MinionID = s.ID
		s.Peer.Prove()
		ss.Join(&s.Subscriber, now)
		stale := now.Before(p.staleUntil)
		if s.Feed = ss.Hub.Join(ss.Outlet(s.Peer), s.ID, s.Master.String(), stale); stale {
			ss.NeedKey(s.Master)
		}
		if p.held() {
			s.Feed.Defer()
		}
		p.replay.Load().subscribed(&s.Subscriber, now)
		if f.TakesAll {
			return ss.Hub.Subscribe(s.Feed, "")
		}
	case transport.Subscribe:
		return ss.Hub.Subscribe(s.Feed, string(f.Body))
	case transport.Cancel:
		ss.Hub.Cancel(s.Feed, string(f.Body))
	}
	return nil
}

func (s *subscriber) Closed(*netio.Batch, error) {
	ss := s.publisher.subs
	ss.Lock()
	defer ss.Unlock()
	if s.Feed != nil {
		ss.Leave(&s.Subscriber)
	}
}

// Route moves the subscribers whose master has changed. Those of a master that
// was lost are given what the new one has published since.
func (p *Publisher) Route(table *route.Table) {
	ss, now := p.subs, time.Now()
	ss.Lock()
	defer ss.Unlock()
	first := table.Started && !ss.Routes.Started
	moves, elsewhere := ss.Route(table, now)
	if elsewhere {
		p.staleUntil = now.Add(resubscribeTime)
	}
	if r := p.replay.Load(); r != nil && first {
		for _, m := range table.Serving {
			r.serving[m] = time.Time{}
		}
	}
	for _, move := range moves {
		p.replay.Load().tookOver(move.To, move.Since, now)
		if move.To != nil && ss.SignInAhead && !move.SharedKeys {
			move.To.Identity.Recheck() // a standby may have rotated its key unseen
			ss.NeedKey(move.To)
		}
		if move.Planned && ss.Pool.Policy == config.Failover {
			ss.Hub.MovePlanned(move.Feeds(), move.To.String(), move.SharedKeys, now)
			continue
		}
		for _, delivery := range ss.Hub.Move(move.Feeds(), move.To.String(), move.SharedKeys, move.Since, now) {
			done := ss.Describe(move.To, delivery, now.Sub(delivery.Received))
			done.Outcome = report.Replayed
			ss.Reporter.Sealed(done, move.To.Envelope(delivery.Wire))
		}
	}
}

// Prepared is always so, since every standby is subscribed to.
func (*Publisher) Prepared(*master.Master, time.Time) bool { return true }

// Rekeyed implements master.Audience.
func (p *Publisher) Rekeyed(m *master.Master) {
	p.subs.Lock()
	defer p.subs.Unlock()
	p.subs.Hub.Rekey(m.Name)
	p.subs.NeedKey(m)
}

// KeyChecked implements master.Audience.
func (p *Publisher) KeyChecked(*master.Master, bool) { p.subs.SignInAheadOfJobs() }

// SigningIn implements request.Watcher.
func (p *Publisher) SigningIn(id string) {
	p.subs.Lock()
	defer p.subs.Unlock()
	p.subs.Hub.SigningIn(id)
}

// Answered implements request.Watcher.
func (p *Publisher) Answered(a request.Answer) {
	r := p.replay.Load()
	if a.Kind != report.KindSignIn && r == nil {
		return
	}
	p.subs.Lock()
	defer p.subs.Unlock()
	now := time.Now()
	if r.answered(a, now); a.Kind == report.KindSignIn {
		p.subs.Hub.SignedIn(a.Master.Name, a.MinionID, a.Verified, now)
	}
}

// Tick does what is due to time alone.
func (p *Publisher) Tick(now time.Time) {
	p.subs.Lock()
	p.tickReplay(now)
	p.subs.Pace(now)
	p.subs.Unlock()
	p.subs.SignInAheadOfJobs()
}

// Run writes to the subscribers, and pings them, until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { p.subs.Write(ctx) })
	for ping := p.subs.Transport.Ping(0); task.Sleep(ctx, pingEvery); {
		p.subs.Lock()
		peers := p.subs.Peers()
		p.subs.Unlock()
		for _, peer := range peers {
			if peer.Conn.Queued() == 0 {
				peer.Conn.Send(ping)
			}
		}
	}
}
