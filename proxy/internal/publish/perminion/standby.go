package perminion

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/publish/fanout"
)

// A master sends a job only to the connections whose id it has read by then. So each minion
// is also relayed from every standby that shares the keys, and a move only changes which it hears.
//
// A master never answers an id. It ignores one whose key it has not accepted, and one under an AES
// key that it has since rotated, and a minion gives its id only once. So that master's engine
// vouches for each id before it is given, and again afterwards, in case of a rotation in between.
const (
	tendEvery   = 250 * time.Millisecond
	maxAsked    = 500
	confirmTime = time.Second
	// A refusal is most often of a key that is on its way to that master.
	firstRetry, lastRetry = time.Second, time.Minute
)

// Vouch is proxy.Link's.
type Vouch func(ctx context.Context, master string, ids [][]byte) (names []string, current, lasting [][]byte, err error)

// retry says when an engine is next asked about an id.
type retry struct {
	askAt   time.Time
	backoff time.Duration // since the last refusal; 0 if there was none
}

func (r *retry) refused(now time.Time) {
	r.backoff = min(max(2*r.backoff, firstRetry), lastRetry)
	r.askAt = now.Add(r.backoff)
}

// standby is what an upstream needs to be made ahead of a move.
type standby struct {
	doubted bool   // its master is not yet known to have taken the id
	given   []byte // the envelope of that id; nil until an engine has vouched for one
	retry

	recent   []unsent  // in case its master is about to take over
	graceEnd time.Time // after a planned move, a job on its way out of the old master still passes
}

// unsent is a publish of a standby.
type unsent struct {
	master.Publish
	hash     uint64
	received time.Time
}

// standbyAt returns r's upstream to a standby, which it begins if need be.
func (r *relay) standbyAt(m *master.Master) *upstream {
	r.standbys = slices.DeleteFunc(r.standbys, (*upstream).dropIfLost)
	if i := slices.IndexFunc(r.standbys, func(u *upstream) bool { return u.master == m }); i >= 0 {
		return r.standbys[i]
	}
	u := newUpstream(m)
	u.doubted, r.standbys = true, append(r.standbys, u)
	return u
}

// dropIfLost ends a standby's upstream that its master may have forgotten, and reports whether it has ended.
func (u *upstream) dropIfLost() bool {
	if state := u.master.State(); u.ended || !state.Live() || state.Restarts != u.restarts {
		u.end()
	}
	return u.ended
}

// follow moves subscribers to a master that shares their keys, and returns the Move of those that it cannot.
func (p *Publisher) follow(move *publish.Move, now time.Time) (rest *publish.Move) {
	rest = &publish.Move{To: move.To}
	following := &publish.Move{}
	for _, s := range move.Subscribers {
		if p.bySubscriber[s].session.Movable() {
			following.Subscribers = append(following.Subscribers, s)
		} else {
			rest.Subscribers = append(rest.Subscribers, s)
		}
	}
	p.subs.Hub.Move(following.Feeds(), move.To.Name, true, now, now)
	b := &netio.Batch{}
	for _, s := range following.Subscribers {
		p.bySubscriber[s].promote(b, move, now)
	}
	p.todo, p.tending = append(p.todo, b.Flush), true
	return rest
}

// promote has the minion hear its new master. A live old one becomes a standby. Nothing shows just when a lost
// one died, so the minion is given what the new one has lately published since the old one's last publish.
func (r *relay) promote(b *netio.Batch, move *publish.Move, now time.Time) {
	p, old, next := r.publisher, r.up, r.standbyAt(move.To)
	r.up, r.standbys = next, slices.DeleteFunc(r.standbys, func(u *upstream) bool { return u == next })
	if move.Planned {
		old.graceEnd, r.standbys = now.Add(fanout.GraceTime), append(r.standbys, old)
	} else {
		old.end()
	}
	if p.sessions.Follow(&r.session, move.To.Name, next.link != nil); next.given == nil {
		next.askAt = now
	}
	for _, job := range next.recent {
		if !move.Planned && now.Sub(job.received) <= fanout.ReplayWindow {
			r.pass(b, p.count(move.To, job.hash, job.Publish, job.received), job.Wire, now)
		}
	}
	next.recent = nil
}

// heirs returns the standbys that share the keys of each master that has any.
func (p *Publisher) heirs() map[*master.Master][]*master.Master {
	heirs, routes := map[*master.Master][]*master.Master{}, p.subs.Routes
	for _, from := range routes.Serving {
		for _, to := range routes.Members {
			if to.Live && routes.Publishes(to.Master) && routes.Keys.Shared(from.Name, to.Name) {
				heirs[from] = append(heirs[from], to.Master)
			}
		}
	}
	return heirs
}

// question is an id that an engine is asked to vouch for.
type question struct {
	relay    *relay
	upstream *upstream
}

// tend begins and ends the upstreams to standbys, and asks each engine about the ids that are due.
func (p *Publisher) tend(now time.Time) {
	heirs := p.heirs()
	if p.tended = now; len(heirs) == 0 && !p.tending {
		return
	}
	p.tending = false
	clear(p.subs.OnStandby)
	urgent, others := map[*master.Master][]question{}, map[*master.Master][]question{}
	note := func(due map[*master.Master][]question, r *relay, u *upstream) {
		p.tending = p.tending || u.doubted || u != r.up
		if u.doubted && u.stopDial == nil && !now.Before(u.askAt) && !p.asking[u.master] {
			due[u.master] = append(due[u.master], question{r, u})
		}
	}
	for _, r := range p.relays {
		r.tendStandbys(heirs[r.Master], now)
		if r.up != nil && !r.up.ended {
			note(urgent, r, r.up)
		}
		for _, u := range r.standbys {
			if note(others, r, u); !u.doubted {
				p.subs.OnStandby[u.master]++
			}
		}
	}
	for _, mb := range p.subs.Routes.Members {
		if due := slices.Concat(urgent[mb.Master], others[mb.Master]); len(due) > 0 {
			p.ask(mb.Master, due[:min(len(due), maxAsked)])
		}
	}
}

func (r *relay) tendStandbys(heirs []*master.Master, now time.Time) {
	for _, u := range r.standbys {
		if u.master == r.Master || r.publisher.subs.Routes.Member(u.master).Master == nil {
			u.end()
		}
		u.recent = slices.DeleteFunc(u.recent, func(job unsent) bool { return now.Sub(job.received) > fanout.ReplayWindow })
	}
	if r.standbys = slices.DeleteFunc(r.standbys, (*upstream).dropIfLost); r.session.Movable() {
		for _, m := range heirs {
			r.standbyAt(m)
		}
	}
}

func (p *Publisher) ask(m *master.Master, questions []question) {
	ids := make([][]byte, len(questions))
	for i, q := range questions {
		if ids[i] = q.upstream.given; ids[i] == nil {
			ids[i] = q.relay.sealedID()
		}
	}
	_, p.asking[m] = p.tasks.Go(func(ctx context.Context) {
		_, current, lasting, err := p.vouch(ctx, m.Name, ids)
		p.tasks.Gate.Enter()
		defer p.tasks.Gate.Leave()
		p.lock()
		defer p.unlock()
		delete(p.asking, m)
		now, refused := time.Now(), &publish.Move{To: m}
		for i, q := range questions {
			switch r, u := q.relay, q.upstream; {
			case u.ended:
			case err == nil && current[i] != nil:
				r.ticket = lasting[i]
				r.give(u, current[i], now)
			case err == nil && u.given != nil:
				u.given = nil // the key has been rotated since
			case u == r.up && u.given == nil:
				refused.Subscribers = append(refused.Subscribers, &r.Subscriber)
			default:
				u.refused(now)
			}
		}
		p.moveAnew(refused, now)
	})
}

// give gives a master an id that its engine has vouched for, unless that is the one which it has been given.
func (r *relay) give(u *upstream, id []byte, now time.Time) {
	p, link := r.publisher, u.link
	switch {
	case bytes.Equal(id, u.given):
		u.doubted, u.given = false, nil
	case link == nil:
		u.given = id
		r.open(u, func() []byte { return p.idFrame(id) })
	default:
		u.given, u.askAt = id, now.Add(confirmTime)
		p.todo = append(p.todo, func() { link.Send(p.idFrame(id)) })
	}
}

// Prepared reports whether every minion that subscribed before then is relayed from a standby, or cannot be.
func (p *Publisher) Prepared(to *master.Master, then time.Time) bool {
	p.subs.Lock()
	defer p.subs.Unlock()
	heirs := p.heirs()
	for _, r := range p.relays {
		if slices.Contains(heirs[r.Master], to) && r.session.Movable() && r.session.JoinedBefore(then) {
			if u := r.standbyAt(to); u.doubted && u.backoff == 0 {
				return false
			}
		}
	}
	return true
}
