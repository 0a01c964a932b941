package perminion

import (
	"bytes"
	"hash/maphash"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish/fanout"
)

// The copies of one publish have all arrived when none has for tallyTime.
const tallyTime = 250 * time.Millisecond

// tally counts the copies of one publish, for its one report.
type tally struct {
	fanout.Delivery
	master   *master.Master
	envelope []byte
	took     time.Duration
}

// deliver is the whole way of one minion's copy of a publish.
func (r *relay) deliver(b *netio.Batch, u *upstream, wire []byte) {
	p := r.publisher
	hash := maphash.Bytes(p.seed, wire)
	p.subs.Lock()
	defer p.subs.Unlock()
	t := p.tallies[hash]
	if t == nil && !u.ended {
		p.subs.Unlock()
		job := u.master.Inspect(nil, wire)
		p.subs.Lock()
		t = p.count(u.master, hash, job, time.Now())
	}
	if u.ended {
		return
	}
	if bytes.Equal(wire, t.Wire) {
		wire = t.Wire // so that slow minions hold one copy between them
	}
	if now := time.Now(); u == r.up || now.Before(u.graceEnd) {
		r.pass(b, t, wire, now)
	} else {
		u.recent = append(u.recent, unsent{master.Publish{Wire: wire, Envelope: t.envelope}, hash, now})
	}
}

// pass gives the minion a publish.
func (r *relay) pass(b *netio.Batch, t *tally, wire []byte, now time.Time) {
	hub := r.publisher.subs.Hub
	t.Subscribers, t.took = t.Subscribers+1, now.Sub(t.Received)
	for _, u := range r.standbys {
		if u.master != t.master {
			u.graceEnd, u.recent = time.Time{}, nil // nothing of theirs may follow out of order
		}
	}
	if hub.Published(t.master.Name, now); r.Feed == nil {
		b.Send(r.Peer.Conn, wire)
	} else if paced := hub.Give(r.Feed, &fanout.Publish{Wire: wire, Received: now}); paced {
		t.Paced++
	}
}

// Deliver only counts a publish that saltweir's own subscription has had, since each minion gets its own copy.
func (p *Publisher) Deliver(m *master.Master, job master.Publish) {
	hash := maphash.Bytes(p.seed, job.Wire)
	p.subs.Lock()
	defer p.subs.Unlock()
	if now := time.Now(); p.subs.Routes.Publishes(m) {
		p.count(m, hash, job, now)
		p.subs.Hub.Published(m.Name, now)
	}
}

// count returns the tally of a publish, which it begins if need be.
func (p *Publisher) count(m *master.Master, hash uint64, job master.Publish, now time.Time) *tally {
	if p.tallies[hash] == nil {
		p.tallies[hash] = &tally{Delivery: fanout.Delivery{Publish: &fanout.Publish{Wire: job.Wire, Received: now}}, master: m, envelope: job.Envelope}
	}
	return p.tallies[hash]
}

// reportTallies reports the publishes of which no more copies are expected, in order of arrival.
func (p *Publisher) reportTallies(now time.Time) {
	var due []*tally
	for hash, t := range p.tallies {
		if now.Sub(t.Received) > t.took+tallyTime {
			due = append(due, t)
			delete(p.tallies, hash)
		}
	}
	slices.SortFunc(due, func(a, b *tally) int { return a.Received.Compare(b.Received) })
	for _, t := range due {
		p.subs.Reporter.Sealed(p.subs.Describe(t.master, t.Delivery, t.took), t.envelope)
	}
}
