package proxy

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/config"
	"github.com/saltweir/saltweir/internal/report"
	"github.com/saltweir/saltweir/internal/sock"
	"github.com/saltweir/saltweir/proxy/internal/gate"
	"github.com/saltweir/saltweir/proxy/internal/tcp"
	"github.com/saltweir/saltweir/proxy/internal/transport"
)

const (
	// A Salt 3007 minion whose publish connection closes reconnects at once, and
	// often hangs for good if that succeeds. So the port refuses connections for
	// a while, as a restarting master's does; the minion's next try is after 1 s.
	refuseTime = 700 * time.Millisecond
	// verdictTime is how long a broken relay waits to learn that its master died.
	verdictTime = time.Second
	// A master's publisher accepts slowly, and drops what its backlog cannot hold.
	maxDials = 16
	dialTime = 10 * time.Second
	// A minion subscribes within signInMemory of its sign-in.
	signInMemory = 5 * time.Second
	// The copies of one publish have all arrived when none has for tallyTime.
	tallyTime = 250 * time.Millisecond
)

var errMoved = errors.New("its master has changed")

// relays is the publisher of a tcp pool. A tcp master targets publishes by
// connection, and knows a connection by a frame that only it can read. So each
// minion has one of its own, and must reconnect when its master changes.
type relays struct {
	*pool
	tcp     *tcp.Transport
	dials   chan struct{}
	seed    maphash.Seed
	joined  map[*subscriber]*relay
	suspect bool // some relay may be broken or out of date
	signIns map[netip.Addr]lastSignIn
	tallies map[uint64]*tally
	last    map[string]time.Time // publish, by master
}

type relay struct {
	cut             context.CancelFunc // ends the connection to its master
	falls, restarts int                // of that master, when it joined
	broken          time.Time
}

// tally counts the copies of one publish, for its one report.
type tally struct {
	report.Publish
	master *master
	wire   []byte
}

// lastSignIn is the last accepted sign-in from an address.
type lastSignIn struct {
	master *master
	time   time.Time
}

func newRelays(pl *pool, t *tcp.Transport) *relays {
	return &relays{
		pool: pl, tcp: t, dials: make(chan struct{}, maxDials), seed: maphash.MakeSeed(),
		joined: map[*subscriber]*relay{}, signIns: map[netip.Addr]lastSignIn{},
		tallies: map[uint64]*tally{}, last: map[string]time.Time{},
	}
}

// bound keeps the port shut at first: the last saltweir may have only just closed its connections.
func (r *relays) bound() { r.publishGate.Pause(refuseTime) }

func (r *relays) run(context.Context) {}

func (r *relays) serve(ctx context.Context, peer *gate.Peer) error {
	id, err := r.tcp.ReadID(peer.Conn)
	if err != nil {
		return err
	}
	peer.Prove()
	var upstream sync.WaitGroup
	defer upstream.Wait()
	ctx, cut := context.WithCancel(ctx)
	defer cut()

	r.mu.Lock()
	s := r.join(peer, time.Now())
	rl := &relay{cut: cut}
	r.joined[s] = rl
	if m := s.master; m != nil {
		rl.falls, rl.restarts = m.falls, m.restarts
		if last, ok := r.signIns[peer.Address.Addr()]; ok && last.master != m {
			// It signed in just before a move, so its id is under a key that m lacks.
			delete(r.signIns, peer.Address.Addr())
			r.dismiss([]*subscriber{s})
		}
		upstream.Go(func() { r.broke(rl, m, r.carry(ctx, m, peer.Conn, id)) })
	}
	r.unlock()

	// A minion names itself once for each connection; reading on shows when it leaves.
	for err == nil {
		_, err = r.tcp.ReadID(peer.Conn)
	}
	r.mu.Lock()
	defer r.unlock()
	delete(r.joined, s)
	r.leave(s)
	return err
}

// carry connects one minion to m, and passes on m's publishes until that ends.
func (r *relays) carry(ctx context.Context, m *master, minion *sock.Conn, id []byte) error {
	// Nothing has been sent yet, so a failed dial need not cost the minion its connection.
	c, err := r.dial(ctx, m)
	for ; err != nil; c, err = r.dial(ctx, m) {
		if !sleep(ctx, verdictTime) {
			return ctx.Err()
		}
	}
	defer transport.CloseWith(ctx, c)()
	c.Send(id)
	for {
		wire, err := r.tcp.ReadPublish(c)
		if err != nil {
			return err
		}
		hash := maphash.Bytes(r.seed, wire)
		r.mu.Lock()
		t := r.tally(m, hash, wire, time.Now())
		t.Subscribers++
		r.unlock()
		if bytes.Equal(wire, t.wire) {
			wire = t.wire // so that slow minions hold one copy between them
		}
		minion.Send(wire)
	}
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

func (r *relays) broke(rl *relay, m *master, err error) {
	r.mu.Lock()
	defer r.unlock()
	m.reportViolation(report.PublishPort, err)
	rl.broken, r.suspect = time.Now(), true
}

// dismiss makes minions reconnect, which makes them sign in again.
func (r *relays) dismiss(subscribers []*subscriber) {
	r.publishGate.Pause(refuseTime)
	for _, s := range subscribers {
		s.peer.Conn.Abort(errMoved)
	}
}

func (r *relays) move(subscribers []*subscriber, to *master, _, _ time.Time) {
	for _, s := range subscribers {
		r.joined[s].cut()
	}
	// With no master to go to, a minion is best left believing in its connection.
	if to != nil {
		r.dismiss(subscribers)
	}
}

func (r *relays) rekey(*master) { r.suspect = true }

// mend dismisses the minions whose relay is broken, once their master is live.
func (r *relays) mend(now time.Time) {
	var restarted []*subscriber
	r.suspect = false
	for s, rl := range r.joined {
		m := s.master
		if m == nil {
			continue
		}
		broken, reconnected := !rl.broken.IsZero(), m.restarts != rl.restarts
		switch {
		case !broken && !reconnected:
		case !m.live():
			r.suspect = true
		case reconnected && (broken || m.falls != rl.falls):
			restarted = append(restarted, s)
		case !broken:
			// Only saltweir's own subscription is known to be cut; broke tells if this one was too.
		case now.Sub(rl.broken) < verdictTime:
			r.suspect = true
		default:
			// The master dropped this one alone, which must not shut the port for the rest.
			s.peer.Conn.Abort(errMoved)
		}
	}
	if len(restarted) > 0 {
		r.dismiss(restarted)
	}
}

func (r *relays) signedIn(m *master, request *request, accepted bool, now time.Time) {
	if accepted {
		r.signIns[request.client.peer.Address.Addr()] = lastSignIn{m, now}
	}
}

func (r *relays) published(m *master, _, wire []byte, now time.Time) {
	if r.settings.Policy != config.Lane || r.ownsLane(m) {
		r.tally(m, maphash.Bytes(r.seed, wire), wire, now)
	}
}

func (r *relays) tally(m *master, hash uint64, wire []byte, now time.Time) *tally {
	t := r.tallies[hash]
	if t == nil {
		t = &tally{master: m, wire: wire, Publish: report.Publish{
			Pool: r.settings.Name, Transport: r.settings.Transport, Master: m.name, Received: now, Bytes: len(wire),
		}}
		r.tallies[hash] = t
	}
	t.Duration, r.last[m.name] = now.Sub(t.Received), now
	return t
}

func (r *relays) tick(now time.Time) {
	if r.suspect {
		r.mend(now)
	}
	for hash, t := range r.tallies {
		if now.Sub(t.Received) > t.Duration+tallyTime {
			done := t.Publish // without the payload
			done.Outcome = r.publishOutcome(t.master, t.Subscribers)
			r.report(&done)
			delete(r.tallies, hash)
		}
	}
	maps.DeleteFunc(r.signIns, func(_ netip.Addr, last lastSignIn) bool { return now.Sub(last.time) > signInMemory })
	maps.DeleteFunc(r.last, func(_ string, last time.Time) bool { return now.Sub(last) > quietTime })
}

func (r *relays) firstChoice(time.Time) {}

func (r *relays) activity(m *master) (pacing bool, lastPublish time.Time) {
	return false, r.last[m.name]
}

func (r *relays) paced() int { return 0 }

func (r *relays) signingIn(string) {}
