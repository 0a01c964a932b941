package proxy

import (
	"context"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/fanout"
	"github.com/saltweir/saltweir/proxy/internal/gate"
	"github.com/saltweir/saltweir/proxy/internal/zeromq"
	"github.com/saltweir/saltweir/report"
)

// resubscribeTime is how long zeromq minions take to find saltweir after its restart.
const resubscribeTime = 15 * time.Second

// broadcast is the publisher of a zeromq pool. One subscription to each master
// feeds all minions, whose connections stay open when their master changes.
type broadcast struct {
	outlets
	zeromq    *zeromq.Transport
	joined    map[*subscriber]*fanout.Subscriber
	coldUntil time.Time  // newcomers may hold another master's key
	returning *returning // nil once no minion of the last run is awaited
}

func newBroadcast(pl *pool, t *zeromq.Transport) *broadcast {
	return &broadcast{outlets: newOutlets(pl), zeromq: t, joined: map[*subscriber]*fanout.Subscriber{}}
}

func (b *broadcast) bound() { b.returning = b.newReturning(time.Now()) }

func (b *broadcast) serve(_ context.Context, peer *gate.Peer) (err error) {
	var s *subscriber
	var outlet *fanout.Subscriber
	if gate.Aside(func() { s, outlet, err = b.welcome(peer) }); err != nil {
		return err
	}
	for err == nil {
		var topic string
		var on bool
		if topic, on, err = zeromq.ReadSubscription(peer.Conn); err == nil {
			err = b.subscribe(outlet, topic, on)
		}
	}
	b.mu.Lock()
	defer b.unlock()
	b.hub.Leave(outlet)
	delete(b.joined, s)
	b.leave(s)
	return err
}

func (b *broadcast) welcome(peer *gate.Peer) (s *subscriber, outlet *fanout.Subscriber, err error) {
	if peer.MinionID, err = b.zeromq.GreetSubscriber(peer.Conn, b.settings.SubscriberIDs); err != nil {
		return nil, nil, err
	}
	peer.Prove()
	b.mu.Lock()
	defer b.unlock()
	now := time.Now()
	s = b.join(peer, now)
	cold := now.Before(b.coldUntil)
	outlet = b.hub.Join(peer.Conn, s.id, s.master.String(), cold)
	b.joined[s] = outlet
	if cold {
		b.chilled(s.master)
	}
	if b.returning.subscribed(s, now) {
		outlet.Defer()
	}
	return s, outlet, nil
}

func (b *broadcast) subscribe(s *fanout.Subscriber, topic string, on bool) error {
	b.mu.Lock()
	defer b.unlock()
	if on {
		return b.hub.Subscribe(s, topic)
	}
	b.hub.Cancel(s, topic)
	return nil
}

// run does the writing, so that reading from a master never waits for it.
// Publishes that arrive during one round share a write in the next.
func (b *broadcast) run(ctx context.Context) {
	pings := time.NewTicker(zeromq.PingEvery)
	defer pings.Stop()
	for {
		select {
		case <-ctx.Done():
			b.flush()
			return
		case <-b.dirty:
			b.flush()
		case <-pings.C:
			b.ping()
		}
	}
}

func (b *broadcast) ping() {
	b.mu.Lock()
	conns := make([]*sock.Conn, 0, len(b.joined))
	for s := range b.joined {
		conns = append(conns, s.peer.Conn)
	}
	b.unlock()
	for _, c := range conns {
		select {
		case <-b.dirty:
			b.flush() // jobs first
		default:
		}
		if c.Queued() == 0 {
			c.Send(zeromq.Ping)
		}
	}
}

func (b *broadcast) published(m *master, p publish, now time.Time) {
	if b.settings.Policy == config.Lane && !b.ownsLane(m) {
		return
	}
	delivery := b.hub.Publish(m.name, &fanout.Publish{Topic: p.topic, Wire: p.wire, Received: now})
	outcome := b.publishOutcome(m, delivery.Subscribers)
	if outcome == report.NoMinions && b.keeps(m) {
		outcome = report.Kept
	}
	b.reportSealed(b.describe(m, delivery, outcome), p.envelope)
	b.wake()
}

func (b *broadcast) describe(m *master, d fanout.Delivery, outcome report.PublishOutcome) *report.Publish {
	return &report.Publish{
		Pool: b.settings.Name, Transport: b.settings.Transport, Master: m.name,
		Received: d.Received, Duration: time.Since(d.Received), Bytes: len(d.Wire),
		Subscribers: d.Subscribers, Paced: d.Paced, Outcome: outcome, Deserted: len(b.subscribers) == 0,
	}
}

func (b *broadcast) firstChoice(now time.Time) {
	if b.startedElsewhere() {
		b.coldUntil = now.Add(resubscribeTime)
	}
	if b.returning != nil {
		for _, m := range b.serving {
			b.returning.serving[m] = time.Time{}
		}
	}
}

func (b *broadcast) move(subscribers []*subscriber, to *master, since, now time.Time) {
	outlets := make([]*fanout.Subscriber, len(subscribers))
	for i, s := range subscribers {
		outlets[i] = b.joined[s]
	}
	b.returning.tookOver(to, since, now)
	if to != nil && b.config.Identity != nil && b.config.Identity.SignInAhead {
		to.doubtKey() // a standby may have rotated its key unseen
		b.chilled(to)
	}
	if planned := since.Equal(now); planned && b.settings.Policy == config.Failover {
		b.hub.Hand(outlets, to.String(), now)
		return
	}
	for _, delivery := range b.hub.Move(outlets, to.String(), since, now) {
		b.reportSealed(b.describe(to, delivery, report.Replayed), to.envelopeOf(delivery.Wire))
	}
	b.wake()
}

func (b *broadcast) signingIn(id string) { b.hub.SigningIn(id) }

func (b *broadcast) signedIn(m *master, r *request, accepted bool, now time.Time) {
	if accepted {
		b.returning.signedIn(r)
	}
	b.outlets.signedIn(m, r, accepted, now)
}

func (b *broadcast) answered(id string, pillar bool, now time.Time) {
	b.returning.answered(id, pillar, now)
}

func (b *broadcast) tick(now time.Time) {
	if b.returning != nil {
		b.catchUp(now)
	}
	b.outlets.tick(now)
}

func (b *broadcast) activity(m *master) (pacing bool, lastPublish time.Time) {
	return b.hub.Pacing(m.name), b.hub.LastPublish(m.name)
}
