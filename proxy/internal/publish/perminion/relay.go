package perminion

import (
	"context"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/session"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const (
	// A master's publisher accepts slowly, and drops what its backlog cannot hold.
	maxDials = 16
	dialTime = 10 * time.Second
)

// relay is a minion's publish connection, with its connection to a master.
type relay struct {
	publish.Subscriber
	publisher *Publisher
	frame     []byte // in which the minion gave its id

	// The Publisher's lock guards the rest.
	session  session.Session
	name     *identity.Name // nil unless frame has been read
	up       *upstream      // whose publishes the minion gets; nil for none
	standbys []*upstream
	ticket   []byte // its id, as an engine has sealed it to outlast a rotation of the AES key
}

// upstream is one minion's connection to one master. The Publisher's lock guards it.
type upstream struct {
	master   *master.Master
	restarts int // of that master, at first
	stopDial func()
	link     *transport.Link // nil until it is made
	ended    bool
	standby
}

func newUpstream(m *master.Master) *upstream {
	return &upstream{master: m, restarts: m.State().Restarts}
}

func (u *upstream) end() {
	if u.ended = true; u.stopDial != nil {
		u.stopDial()
	}
	if u.link != nil {
		u.link.Abort(errMoved)
	}
}

// Serve takes a minion's publish connection.
func (p *Publisher) Serve(peer *listen.Peer) transport.Receiver {
	return &relay{Subscriber: publish.Subscriber{Peer: peer}, publisher: p}
}

// Receive takes the minion's id, which it gives once for each connection, and only after it has signed in.
func (r *relay) Receive(_ *netio.Batch, f transport.Frame) error {
	if r.frame != nil {
		return nil
	}
	p := r.publisher
	r.frame = f.Wire
	r.Peer.Prove()
	p.subs.Lock()
	defer p.unlock()
	for tried := -1; r.name == nil && tried != p.keysLearnt; {
		var keys []*saltcrypt.Crypticle
		for _, mb := range p.subs.Routes.Members {
			keys = append(keys, mb.Identity.Keys().Recent...)
		}
		tried = p.keysLearnt
		p.subs.Unlock()
		r.name, r.session.Key = p.readID(r.frame, keys)
		p.subs.Lock()
	}
	if r.name != nil {
		r.ID, r.Peer.MinionID = r.name.ID, r.name.ID
	}
	p.subs.Join(&r.Subscriber, time.Now())
	r.session.Address, r.session.ID, r.session.Master = r.Peer.Address.Addr(), r.ID, r.Master.String()
	p.relays[&r.session], p.bySubscriber[&r.Subscriber], p.unread[r] = r, r, &retry{}
	p.showMasters()
	p.sessions.Join(&r.session)
	return nil
}

func (r *relay) Closed(*netio.Batch, error) {
	p := r.publisher
	p.subs.Lock()
	defer p.subs.Unlock()
	if r.frame != nil {
		p.sessions.Leave(&r.session)
		p.actAll()
		for _, u := range r.standbys {
			u.end()
		}
		p.subs.Leave(&r.Subscriber)
		delete(p.relays, &r.session)
		delete(p.unread, r)
		delete(p.bySubscriber, &r.Subscriber)
	}
}

// connect starts to connect r to its master. With a nil key, the minion's id is passed on as it came.
func (r *relay) connect(key *saltcrypt.Crypticle) {
	r.up = newUpstream(r.Master)
	name := r.name
	r.open(r.up, func() []byte {
		if key == nil {
			return r.frame
		}
		return r.publisher.idFrame(name.For(key))
	})
}

// open starts to make u's connection, and to give the minion's id over it.
func (r *relay) open(u *upstream, frame func() []byte) {
	p := r.publisher
	u.stopDial, _ = p.tasks.Go(func(ctx context.Context) {
		// Nothing has been sent yet, so a failed dial need not cost the minion its connection.
		link, err := r.dial(ctx, u)
		for ; err != nil; link, err = r.dial(ctx, u) {
			if !task.Sleep(ctx, session.VerdictTime) {
				return
			}
		}
		p.tasks.Gate.Enter()
		defer p.tasks.Gate.Leave()
		link.Send(frame())
		p.subs.Lock()
		defer p.subs.Unlock()
		if u.ended {
			link.Abort(errMoved)
			return
		}
		if u.link, u.stopDial, u.askAt = link, nil, time.Now().Add(confirmTime); u == r.up {
			p.sessions.Connected(&r.session)
		}
	})
}

func (r *relay) disconnect() {
	r.up.end()
	r.up = nil
}

func (r *relay) dial(ctx context.Context, u *upstream) (*transport.Link, error) {
	p := r.publisher
	select {
	case p.dials <- struct{}{}:
		defer func() { <-p.dials }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	return r.dialer(u).Dial(ctx, u.master.Target())
}

func (r *relay) dialer(u *upstream) transport.Dialer {
	p, m := r.publisher, u.master
	return transport.Dialer{
		Role: transport.PublishClient,
		Receive: func(b *netio.Batch, f transport.Frame) {
			if m.Blame(report.PublishPort, f.Err); f.Kind == transport.Message {
				r.deliver(b, u, f.Wire)
			}
		},
		Closed: func(cause error) {
			p.subs.Lock()
			defer p.subs.Unlock()
			if u == r.up {
				m.Blame(report.PublishPort, cause)
				p.sessions.Broke(&r.session)
			}
			u.ended = true
		},
	}
}
