package shared

import (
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
	p.subs.Save(w, port, saved, func(r transport.Receiver, _ *handover.Subscriber) *publish.Subscriber {
		return &r.(*subscriber).Subscriber
	})
	saved.StaleUntil, saved.Replay = p.staleUntil, p.replay.Load().save()
}

// Restore takes over those of the connections that fit, and reports whether that was all.
func (p *Publisher) Restore(r *handover.Reader, port *listen.Port, saved *handover.Pool, fits func(*handover.Peer) bool) (all bool) {
	p.subs.Lock()
	defer p.subs.Unlock()
	replay := restoreReplay(p.subs, saved.Replay)
	p.replay.Store(replay)
	p.subs.Hub.Keep(replay != nil)
	p.staleUntil = saved.StaleUntil
	return p.subs.Restore(r, port, saved, fits, func(peer *listen.Peer, one *handover.Subscriber, join func(*publish.Subscriber)) transport.Receiver {
		s := p.Serve(peer).(*subscriber)
		join(&s.Subscriber)
		if c := replay.find(s.ID); c != nil && !c.subscribed.IsZero() && one.Feed != nil && one.Feed.Deferred {
			replay.late[&s.Subscriber] = c
		}
		return s
	})
}

func (r *replay) save() *handover.Replay {
	if r == nil {
		return nil
	}
	saved := &handover.Replay{Until: r.until, Awaited: map[string]handover.Absentee{}, Serving: map[string]time.Time{}}
	for id, c := range r.awaited {
		saved.Awaited[id] = handover.Absentee{SignedIn: c.signedIn, Started: c.started, Subscribed: c.subscribed, Worked: c.worked}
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
	for id, c := range saved.Awaited {
		r.awaited[id] = &absentee{signedIn: c.SignedIn, started: c.Started, subscribed: c.Subscribed, worked: c.Worked}
	}
	for name, since := range saved.Serving {
		r.serving[ss.Routes.Named(name)] = since
	}
	return r
}
