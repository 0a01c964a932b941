package perminion

import (
	"hash/maphash"
	"time"

	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/session"
	"github.com/saltweir/saltweir/proxy/internal/transport"
)

// Save writes down the publish side of a suspended pool. It must come before its port is saved, which it may pause.
func (p *Publisher) Save(w *handover.Writer, port *listen.Port, saved *handover.Pool) {
	p.doPutOff()
	p.subs.Lock()
	defer p.subs.Unlock()
	saved.Sessions = p.sessions.Save()
	p.subs.Save(w, port, saved, func(receiver transport.Receiver, one *handover.Subscriber) *publish.Subscriber {
		r := receiver.(*relay)
		one.Relay = r.save(w)
		return &r.Subscriber
	})
	for _, t := range p.tallies {
		saved.Tallies = append(saved.Tallies, handover.Tally{
			Master: t.master.Name, Wire: w.Bytes(t.Wire), Received: t.Received, Took: t.took, Subscribers: t.Subscribers, Paced: t.Paced,
		})
	}
}

func (r *relay) save(w *handover.Writer) *handover.Relay {
	if r.frame == nil {
		return nil
	}
	saved := &handover.Relay{Frame: r.frame, Name: r.name.Save(), Ticket: r.ticket, Upstream: r.up.save(w)}
	r.publisher.sessions.SaveSession(&r.session, saved)
	for _, u := range r.standbys {
		if one := u.save(w); one.Socket != nil {
			saved.Standbys = append(saved.Standbys, *one)
		}
	}
	return saved
}

func (u *upstream) save(w *handover.Writer) *handover.Upstream {
	if u == nil {
		return nil
	}
	saved := &handover.Upstream{Master: u.master.Name, Restarts: u.restarts, Doubted: u.doubted, Backoff: u.backoff, GraceEnd: u.graceEnd}
	if u.doubted {
		saved.AskAt = u.askAt
	}
	if u.link != nil {
		saved.Socket, saved.Given = transport.Save(w, u.link.Conn), u.given
	}
	for _, job := range u.recent {
		saved.Recent = append(saved.Recent, handover.Publish{Wire: w.Bytes(job.Wire), Received: job.received})
	}
	return saved
}

// Restore takes over those of the connections that fit, and reports whether that was all.
func (p *Publisher) Restore(from *handover.Reader, port *listen.Port, saved *handover.Pool, fits func(*handover.Peer) bool) (all bool) {
	p.lock()
	defer p.unlock()
	p.sessions.Restore(saved.Sessions)
	for _, t := range saved.Tallies {
		if m := p.subs.Routes.Named(t.Master); m != nil {
			job := p.restoreJob(m, from.Bytes(t.Wire), t.Received)
			tally := p.count(m, job.hash, job.Publish, t.Received)
			tally.took, tally.Subscribers, tally.Paced = t.Took, t.Subscribers, t.Paced
		}
	}
	p.tending = true
	return p.subs.Restore(from, port, saved, fits, func(peer *listen.Peer, one *handover.Subscriber, join func(*publish.Subscriber)) transport.Receiver {
		r := p.Serve(peer).(*relay)
		if join(&r.Subscriber); one.Relay != nil {
			r.restore(from, one.Relay)
		}
		return r
	})
}

func (p *Publisher) restoreJob(m *master.Master, wire []byte, received time.Time) unsent {
	return unsent{master.Publish{Wire: wire, Envelope: m.Envelope(wire)}, maphash.Bytes(p.seed, wire), received}
}

func (r *relay) restore(from *handover.Reader, saved *handover.Relay) {
	p := r.publisher
	r.frame, r.name, r.ticket = saved.Frame, identity.RestoreName(saved.Name, p.subs.Transport.Envelope(saved.Frame)), saved.Ticket
	r.session.Address, r.session.ID, r.session.Master = r.Peer.Address.Addr(), r.ID, r.Master.String()
	if p.relays[&r.session], p.bySubscriber[&r.Subscriber] = r, r; r.ID == "" || r.ticket == nil {
		p.unread[r] = &retry{}
	}
	for i := range saved.Standbys {
		if u := r.restoreUpstream(from, &saved.Standbys[i]); u != nil {
			r.standbys = append(r.standbys, u)
		}
	}
	r.up = r.restoreUpstream(from, saved.Upstream)
	p.sessions.RestoreSession(from, &r.session, saved, r.up != nil, r.up != nil && r.up.link != nil)
	if r.session.State == session.Connecting && !r.up.doubted { // a doubted one is dialled once an engine vouches for it
		r.connect(r.session.Key)
	}
}

// restoreUpstream returns nil if there was none, or its master has gone.
func (r *relay) restoreUpstream(from *handover.Reader, saved *handover.Upstream) *upstream {
	if saved == nil {
		return nil
	}
	p := r.publisher
	u := &upstream{master: p.subs.Routes.Named(saved.Master), restarts: saved.Restarts}
	if u.master == nil {
		return nil
	}
	u.doubted, u.given, u.askAt, u.backoff, u.graceEnd = saved.Doubted, saved.Given, saved.AskAt, saved.Backoff, saved.GraceEnd
	for _, job := range saved.Recent {
		u.recent = append(u.recent, p.restoreJob(u.master, from.Bytes(job.Wire), job.Received))
	}
	u.link = r.dialer(u).Inherit(from, saved.Socket, u.master.Target())
	return u
}
