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
	attempt  int            // what comes of an earlier connection to a master is ignored
	stopDial func()
	link     *transport.Link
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
	p.relays[&r.session], p.bySubscriber[&r.Subscriber] = r, r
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
		p.subs.Leave(&r.Subscriber)
		delete(p.relays, &r.session)
		delete(p.bySubscriber, &r.Subscriber)
	}
}

// connect starts to connect r to its master. With a nil key, the minion's id is passed on as it came.
func (r *relay) connect(key *saltcrypt.Crypticle) {
	p, m, name, attempt := r.publisher, r.Master, r.name, r.attempt
	r.stopDial, _ = p.tasks.Go(func(ctx context.Context) {
		// Nothing has been sent yet, so a failed dial need not cost the minion its connection.
		link, err := r.dial(ctx, m, attempt)
		for ; err != nil; link, err = r.dial(ctx, m, attempt) {
			if !task.Sleep(ctx, session.VerdictTime) {
				return
			}
		}
		frame := r.frame
		if key != nil {
			frame = p.idFrame(name, key)
		}
		link.Send(frame)
		p.subs.Lock()
		defer p.subs.Unlock()
		if r.attempt != attempt {
			link.Abort(errMoved)
			return
		}
		r.link, r.stopDial = link, nil
		p.sessions.Connected(&r.session)
	})
}

func (r *relay) disconnect() {
	if r.stopDial != nil {
		r.stopDial()
	}
	if r.link != nil {
		r.link.Abort(errMoved)
	}
	r.attempt, r.stopDial, r.link = r.attempt+1, nil, nil
}

func (r *relay) dial(ctx context.Context, m *master.Master, attempt int) (*transport.Link, error) {
	p := r.publisher
	select {
	case p.dials <- struct{}{}:
		defer func() { <-p.dials }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	return transport.Dialer{
		Role: transport.PublishClient,
		Receive: func(b *netio.Batch, f transport.Frame) {
			if m.Blame(report.PublishPort, f.Err); f.Kind == transport.Message {
				r.deliver(b, m, attempt, f.Wire)
			}
		},
		Closed: func(cause error) {
			p.subs.Lock()
			defer p.subs.Unlock()
			if r.attempt == attempt {
				m.Blame(report.PublishPort, cause)
				p.sessions.Broke(&r.session)
			}
		},
	}.Dial(ctx, m.Target())
}
