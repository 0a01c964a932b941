package proxy

import (
	"bytes"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/fanout"
	"github.com/saltweir/saltweir/proxy/internal/gate"
	"github.com/saltweir/saltweir/proxy/internal/tcp"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// verdictTime is how long a broken relay waits to learn that its master died.
	verdictTime = time.Second
	// A master's publisher accepts slowly, and drops what its backlog cannot hold.
	maxDials = 16
	dialTime = 10 * time.Second
	// The copies of one publish have all arrived when none has for tallyTime.
	tallyTime = 250 * time.Millisecond
)

// relays is the publisher of a tcp pool. A tcp master targets publishes by
// connection, and knows a connection by a frame that only it can read. So each
// minion has one of its own, and must reconnect when its master changes, unless
// that frame can be read: see names.go.
type relays struct {
	outlets
	tcp       *tcp.Transport
	dials     chan struct{}
	seed      maphash.Seed
	joined    map[*subscriber]*relay
	suspect   bool // some relay may be broken or out of date
	strays    strays
	putOff    time.Time // until when dismissals are; zero if none is
	inherited time.Time // when it started on another master than the last saltweir used
	tallies   map[uint64]*tally
	last      map[string]time.Time // publish, by master

	unheard  map[string][]*subscriber // by id: those whose master may have ignored their name
	repeated time.Time
}

type relay struct {
	ctx      context.Context // ends with the minion's connection
	came     time.Time
	leaving  bool // its dismissal has been put off
	carrying sync.WaitGroup
	frame    []byte // in which the minion named itself, until that is read
	named    *named

	cut             context.CancelFunc // ends the connection to its master
	upstream        *sock.Conn         // that connection, once it is made
	falls, restarts int                // of that master, when it joined
	broken          time.Time
}

// tally counts the copies of one publish, for its one report.
type tally struct {
	report.Publish
	master         *master
	wire, envelope []byte
}

func newRelays(pl *pool, t *tcp.Transport) *relays {
	return &relays{
		outlets: newOutlets(pl), tcp: t, dials: make(chan struct{}, maxDials), seed: maphash.MakeSeed(),
		joined: map[*subscriber]*relay{}, strays: strays{},
		tallies: map[uint64]*tally{}, last: map[string]time.Time{}, unheard: map[string][]*subscriber{},
	}
}

// bound keeps the port shut at first: the last saltweir may have only just closed its connections.
func (r *relays) bound() { r.publishGate.Pause(refuseTime) }

func (r *relays) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-r.dirty:
		}
		r.flush()
	}
}

func (r *relays) serve(ctx context.Context, peer *gate.Peer) error {
	frame, err := r.tcp.ReadID(peer.Conn)
	if err != nil {
		return err
	}
	peer.Prove()
	rl := &relay{came: time.Now(), frame: frame, cut: func() {}}
	defer rl.carrying.Wait()
	var hangUp context.CancelFunc
	rl.ctx, hangUp = context.WithCancel(ctx)
	defer hangUp()

	s := r.admit(peer, rl)
	// A minion names itself once for each connection; reading on shows when it leaves.
	for err == nil {
		_, err = r.tcp.ReadID(peer.Conn)
	}
	r.mu.Lock()
	defer r.unlock()
	rl.cut()
	if rl.named != nil {
		r.hub.Leave(rl.named.outlet)
		r.forgetUnheard(s.id, func(other *subscriber) bool { return other == s })
	}
	delete(r.joined, s)
	r.leave(s)
	return err
}

func (r *relays) admit(peer *gate.Peer, rl *relay) *subscriber {
	r.mu.Lock()
	defer r.unlock()
	frame := rl.frame
	if rl.named = r.recognise(rl, r.keys()...); rl.named != nil {
		peer.MinionID = rl.named.ID
	}
	now := time.Now()
	s := r.join(peer, now)
	r.joined[s] = rl
	stranded := rl.named != nil && r.adopt(s, rl, false)
	if s.master == nil {
		return s
	}
	r.strays.inherit(peer.Address.Addr(), r.inherited, now)
	r.dismiss(slices.DeleteFunc(r.strays.subscribed(s, now), r.cannotBeStray), now)
	if !stranded {
		r.attach(s, rl, frame)
	}
	return s
}

// attach connects a relay to its master, and names the minion there by frame.
func (r *relays) attach(s *subscriber, rl *relay, frame []byte) {
	m := s.master
	ctx, cut := context.WithCancel(rl.ctx)
	rl.cut, rl.falls, rl.restarts, rl.broken = cut, m.falls, m.restarts, time.Time{}
	rl.carrying.Go(func() { r.broke(ctx, rl, m, r.carry(ctx, m, rl, s.peer.Conn, frame)) })
}

// carry connects one minion to m, and passes on m's publishes until that ends.
func (r *relays) carry(ctx context.Context, m *master, rl *relay, minion *sock.Conn, frame []byte) error {
	// Nothing has been sent yet, so a failed dial need not cost the minion its connection.
	c, err := r.dial(ctx, m)
	for ; err != nil; c, err = r.dial(ctx, m) {
		if !sleep(ctx, verdictTime) {
			return ctx.Err()
		}
	}
	defer transport.CloseWith(ctx, c)()
	c.Send(frame)
	r.mu.Lock()
	if ctx.Err() == nil {
		rl.upstream = c
	}
	r.unlock()
	for {
		wire, err := r.tcp.ReadPublish(c)
		if err != nil {
			return err
		}
		if wire = r.pass(ctx, m, rl, wire); wire != nil {
			minion.Send(wire)
		}
	}
}

// pass counts one minion's copy of a publish, and returns what the caller must
// send it: nothing if the hub has taken that over, or the relay has been cut.
func (r *relays) pass(ctx context.Context, m *master, rl *relay, wire []byte) []byte {
	hash := maphash.Bytes(r.seed, wire)
	r.mu.Lock()
	defer r.unlock()
	if ctx.Err() != nil {
		return nil
	}
	now := time.Now()
	t := r.tallies[hash]
	if t == nil {
		p := publish{wire: wire, envelope: m.envelopeOf(wire)}
		m.checkPublish(p.envelope, now)
		t = r.newTally(m, hash, p, now)
	}
	t.Subscribers++
	t.Duration, r.last[m.name] = now.Sub(t.Received), now
	if bytes.Equal(wire, t.wire) {
		wire = t.wire // so that slow minions hold one copy between them
	}
	if rl.named == nil {
		return wire
	}
	if r.hub.Give(rl.named.outlet, &fanout.Publish{Wire: wire, Received: now}) {
		t.Paced++
	}
	r.wake()
	return nil
}

func (r *relays) dial(ctx context.Context, m *master) (*sock.Conn, error) {
	select {
	case r.dials <- struct{}{}:
		defer func() { <-r.dials }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	return m.target.Dial(ctx, report.PublishPort)
}

func (r *relays) broke(ctx context.Context, rl *relay, m *master, err error) {
	r.mu.Lock()
	defer r.unlock()
	if ctx.Err() == nil {
		m.reportViolation(report.PublishPort, err)
		rl.broken, rl.upstream, r.suspect = time.Now(), nil, true
	}
}

func (r *relays) move(subscribers []*subscriber, to *master, _, now time.Time) {
	var unnamed []*subscriber
	var outlets []*fanout.Subscriber
	for _, s := range subscribers {
		if rl := r.joined[s]; rl.named != nil {
			r.strand(rl)
			outlets = append(outlets, rl.named.outlet)
		} else {
			rl.cut()
			rl.upstream, unnamed = nil, append(unnamed, s)
		}
	}
	r.hub.Move(outlets, to.String(), now, now)
	// With no master to go to, a minion is best left believing in its connection.
	if to == nil {
		return
	}
	r.dismiss(unnamed, now)
	if len(outlets) > 0 {
		to.doubtKey() // a standby may have rotated its key unseen
		r.chilled(to)
	}
}

func (r *relays) rekey(m *master) {
	r.suspect = true
	r.outlets.rekey(m)
}

// mend deals with each relay that is broken, once its master is live: saltweir
// makes it anew if it can, and otherwise has the minion do that.
func (r *relays) mend(now time.Time) {
	var dismissed []*subscriber
	r.suspect = false
	for s, rl := range r.joined {
		if s.master == nil || rl.leaving {
			continue
		}
		if rl.named == nil || !rl.named.stranded {
			switch lost, alone := r.examine(rl, s.master, now); {
			case !lost:
				continue
			case rl.named != nil:
				if _, coming := s.master.sharedKey(); alone && !coming {
					s.master.doubtKey() // it may have been rotated unseen
				}
				r.strand(rl)
			case alone:
				s.peer.Conn.Abort(errMoved) // which must not shut the port for the rest
				continue
			}
		}
		if rl.named == nil || !r.rejoin(s, rl, now) {
			dismissed = append(dismissed, s)
		}
	}
	r.dismiss(dismissed, now)
}

// examine reports whether m has lost a relay: in a restart, or by dropping it alone.
func (r *relays) examine(rl *relay, m *master, now time.Time) (lost, alone bool) {
	broken, reconnected := !rl.broken.IsZero(), m.restarts != rl.restarts
	switch {
	case !broken && !reconnected:
	case !m.live():
		r.suspect = true
	case reconnected && (broken || m.falls != rl.falls):
		return true, false
	case !broken:
		// Only saltweir's own subscription is known to be cut; broke tells if this one was too.
	case now.Sub(rl.broken) < verdictTime:
		r.suspect = true
	default:
		return true, true
	}
	return false, false
}

func (r *relays) signedIn(m *master, request *request, accepted bool, now time.Time) {
	r.outlets.signedIn(m, request, accepted, now)
	if accepted {
		address := request.client.peer.Address.Addr()
		r.strays.inherit(address, r.inherited, now)
		r.strays.signedIn(address, request.MinionID, m, !r.publishGate.Open(), now)
		r.forgetUnheard(request.MinionID, func(s *subscriber) bool { return s.master == m && r.repeat(s, now) })
	}
}

func (r *relays) published(m *master, p publish, now time.Time) {
	if r.settings.Policy == config.Lane && !r.ownsLane(m) {
		return
	}
	if hash := maphash.Bytes(r.seed, p.wire); r.tallies[hash] == nil {
		r.newTally(m, hash, p, now)
	}
	r.last[m.name] = now
}

func (r *relays) newTally(m *master, hash uint64, p publish, now time.Time) *tally {
	r.tallies[hash] = &tally{master: m, wire: p.wire, envelope: p.envelope, Publish: report.Publish{
		Pool: r.settings.Name, Transport: r.settings.Transport, Master: m.name, Received: now, Bytes: len(p.wire),
	}}
	return r.tallies[hash]
}

func (r *relays) tick(now time.Time) {
	if r.suspect {
		r.mend(now)
	}
	r.repeatDue(now)
	r.outlets.tick(now)
	r.reportTallies(now)
	r.dismiss(slices.DeleteFunc(r.strays.forget(now), r.cannotBeStray), now)
	r.dismissDue(now)
	maps.DeleteFunc(r.last, func(_ string, last time.Time) bool { return now.Sub(last) > quietTime })
}

// reportTallies reports the publishes of which no more copies are expected, in order of arrival.
func (r *relays) reportTallies(now time.Time) {
	var due []*tally
	for hash, t := range r.tallies {
		if now.Sub(t.Received) > t.Duration+tallyTime {
			due = append(due, t)
			delete(r.tallies, hash)
		}
	}
	slices.SortFunc(due, func(a, b *tally) int { return a.Received.Compare(b.Received) })
	for _, t := range due {
		done := t.Publish // without the payload
		done.Outcome, done.Deserted = r.publishOutcome(t.master, t.Subscribers), len(r.subscribers) == 0
		r.reportSealed(&done, t.envelope)
	}
}

func (r *relays) firstChoice(now time.Time) {
	if r.startedElsewhere() {
		r.inherited = now
	}
}

func (r *relays) activity(m *master) (pacing bool, lastPublish time.Time) {
	return r.hub.Pacing(m.name), r.last[m.name]
}

func (r *relays) signingIn(string) {}

func (r *relays) answered(string, bool, time.Time) {}
