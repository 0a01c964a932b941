package shared

import (
	"cmp"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/transport"
)

// Save writes down the publish side of a suspended pool.
func (p *Publisher) Save(w *handover.Writer, port *listen.Port, saved *handover.Pool) {
	p.subs.Lock()
	defer p.subs.Unlock()
	replay := p.replay.Load()
	p.subs.Save(w, port, saved, func(r transport.Receiver, one *handover.Subscriber) *publish.Subscriber {
		s := &r.(*subscriber).Subscriber
		if replay != nil && replay.late[s] != nil {
			one.Late = new(replay.late[s].save())
		}
		return s
	})
	saved.StaleUntil, saved.HeldUntil, saved.Replay = p.staleUntil, p.heldUntil, replay.save()
	saved.Seen, saved.SeenAt = map[string]uint64{}, map[string]time.Time{}
	for name, last := range p.seen {
		saved.Seen[name], saved.SeenAt[name] = last.digest, last.received
	}
}

// Restore takes over those of the connections that fit, and reports whether that was all.
func (p *Publisher) Restore(r *handover.Reader, port *listen.Port, saved *handover.Pool, fits func(*handover.Peer) bool) (all bool) {
	p.subs.Lock()
	defer p.subs.Unlock()
	replay := restoreReplay(p.subs, saved.Replay)
	p.replay.Store(replay)
	p.staleUntil, p.heldUntil = saved.StaleUntil, saved.HeldUntil
	for name, digest := range saved.Seen {
		p.seen[name] = seen{digest, cmp.Or(saved.SeenAt[name], p.began)}
	}
	p.subs.Hub.Keep(replay != nil || p.held())
	return p.subs.Restore(r, port, saved, fits, func(peer *listen.Peer, one *handover.Subscriber, join func(*publish.Subscriber)) transport.Receiver {
		s := p.Serve(peer).(*subscriber)
		if join(&s.Subscriber); one.Late != nil && replay != nil {
			replay.late[&s.Subscriber] = cmp.Or(replay.find(s.ID), restoreAbsentee(*one.Late))
		}
		return s
	})
}

func (r *replay) save() *handover.Replay {
	if r == nil {
		return nil
	}
	saved := &handover.Replay{Until: r.until, Standby: r.standby, Awaited: map[string]handover.Absentee{}, Serving: map[string]time.Time{}}
	for id, c := range r.awaited {
		saved.Awaited[id] = c.save()
	}
	for m, since := range r.serving {
		saved.Serving[m.Name] = since
	}
	return saved
}

func restoreReplay(ss *publish.Subscribers, saved *handover.Replay) *replay {
	if saved == nil {
		return nil
	}
	r := newReplay(nil, saved.Until)
	r.standby = saved.Standby
	for id, c := range saved.Awaited {
		r.awaited[id] = restoreAbsentee(c)
	}
	for name, since := range saved.Serving {
		r.serving[ss.Routes.Named(name)] = since
	}
	return r
}

func (c *absentee) save() handover.Absentee {
	return handover.Absentee{SignedIn: c.signedIn, Started: c.started, Subscribed: c.subscribed, Worked: c.worked, Owed: c.owed}
}

func restoreAbsentee(c handover.Absentee) *absentee {
	return &absentee{signedIn: c.SignedIn, started: c.Started, subscribed: c.Subscribed, worked: c.Worked, owed: c.Owed}
}
