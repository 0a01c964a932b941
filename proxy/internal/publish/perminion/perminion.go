// Package perminion relays each minion's publishes over a connection of its own
// to its master, for a transport that targets publishes by connection. Package
// session decides what becomes of each relay; this one does it.
package perminion

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish"
	"github.com/saltweir/saltweir/proxy/internal/request"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/session"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/report"
)

var errMoved = errors.New("its master has changed")

// Port is the pool's publish port.
type Port interface {
	Pause(time.Duration)
	Open() bool
}

// Publisher is the publish side of one pool.
type Publisher struct {
	subs  *publish.Subscribers
	port  Port
	tasks *task.Group
	vouch Vouch
	dials chan struct{} // a token for each under way
	seed  maphash.Seed
	wake  task.Signal

	// The lock of subs guards the rest.
	sessions     *session.Machine
	relays       map[*session.Session]*relay
	bySubscriber map[*publish.Subscriber]*relay
	keysLearnt   int
	todo         []func() // what must not be done under the lock, in order
	tallies      map[uint64]*tally
	tended       time.Time
	tending      bool                    // some relay may have a standby, or a doubted id
	asking       map[*master.Master]bool // its engine
	unread       map[*relay]*retry       // those whose id no engine has read
	reading      map[*master.Master]bool // its engine is asked about some of them
}

// New returns a Publisher whose dials are among tasks.
func New(subs *publish.Subscribers, port Port, tasks *task.Group, vouch Vouch) *Publisher {
	return &Publisher{
		subs: subs, port: port, tasks: tasks, vouch: vouch, dials: make(chan struct{}, maxDials), seed: maphash.MakeSeed(), wake: task.NewSignal(),
		sessions: session.New(time.Now, subs.Routes.Keys.Shared), relays: map[*session.Session]*relay{}, bySubscriber: map[*publish.Subscriber]*relay{},
		tallies: map[uint64]*tally{}, asking: map[*master.Master]bool{}, unread: map[*relay]*retry{}, reading: map[*master.Master]bool{},
	}
}

// lock takes the lock, and shows the sessions their masters as they are now.
func (p *Publisher) lock() {
	p.subs.Lock()
	p.showMasters()
}

func (p *Publisher) showMasters() {
	clear(p.sessions.Masters)
	for _, mb := range p.subs.Routes.Members {
		state, keys := mb.State(), mb.Identity.Keys()
		p.sessions.Masters[mb.Name] = session.Master{
			Live: state.Live(), Falls: state.Falls, Restarts: state.Restarts, Key: keys.Current, KeyPending: keys.Pending,
		}
	}
}

// unlock carries out what the sessions have asked for, and releases the lock.
func (p *Publisher) unlock() {
	p.actAll()
	p.subs.Unlock()
}

func (p *Publisher) actAll() {
	for _, a := range p.sessions.Actions() {
		p.act(a)
	}
	if len(p.todo) > 0 {
		p.wake.Raise()
	}
}

func (p *Publisher) act(a session.Action) {
	switch r := p.relays[a.Session]; a.Verb {
	case session.Connect:
		r.connect(a.Key)
	case session.Disconnect:
		r.disconnect()
	case session.Announce:
		link, name := r.up.link, r.name
		p.todo = append(p.todo, func() { link.Send(p.idFrame(name.For(a.Key))) })
	case session.Pace:
		r.Feed = p.subs.Hub.Join(r.Peer.Conn, r.ID, r.Master.String(), a.StaleKey)
	case session.PausePort:
		p.todo = append(p.todo, func() { p.port.Pause(p.subs.Transport.Traits().RefuseTime) })
	case session.Close:
		p.todo = append(p.todo, func() { r.Peer.Conn.Abort(errMoved) })
	case session.RecheckKey, session.SignInAhead:
		for _, mb := range p.subs.Routes.Members {
			if mb.Name == a.Master && a.Verb == session.RecheckKey {
				mb.Identity.Recheck()
			} else if mb.Name == a.Master {
				p.subs.NeedKey(mb.Master)
			}
		}
	}
}

// idFrame frames the envelope in which a minion gives its id.
func (p *Publisher) idFrame(body []byte) []byte {
	return slices.Concat(p.subs.Transport.Request(0, "", len(body)), body)
}

// Run writes to the subscribers, and does what is put off, until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { p.subs.Write(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		}
		p.tasks.Gate.Do(p.doPutOff)
	}
}

func (p *Publisher) doPutOff() {
	p.subs.Lock()
	todo := p.todo
	p.todo = nil
	p.subs.Unlock()
	for _, do := range todo {
		do()
	}
}

// Route moves the subscribers whose master has changed.
func (p *Publisher) Route(table *route.Table) {
	p.subs.Lock()
	defer p.unlock()
	now := time.Now()
	again := len(table.Serving) > 0 && !p.subs.Routes.Started && p.subs.LastMaster == table.Serving[0].Name
	moves, elsewhere := p.subs.Route(table, now)
	if p.showMasters(); elsewhere || again {
		p.sessions.Restarted()
	}
	for _, move := range moves {
		if move.SharedKeys {
			move = p.follow(move, now)
		}
		p.moveAnew(move, now)
	}
	p.tend(now)
}

// moveAnew moves subscribers whose id must be given under another key.
func (p *Publisher) moveAnew(move *publish.Move, now time.Time) {
	var sessions []*session.Session
	for _, s := range move.Subscribers {
		sessions = append(sessions, &p.bySubscriber[s].session)
	}
	p.subs.Hub.Move(move.Feeds(), move.To.String(), false, now, now)
	p.sessions.Move(sessions, move.To.String())
}

// Rekeyed implements master.Audience.
func (p *Publisher) Rekeyed(m *master.Master) {
	p.lock()
	defer p.unlock()
	p.subs.Hub.Rekey(m.Name)
	p.subs.NeedKey(m)
	p.sessions.Review()
}

// KeyChecked reads the ids that came before their key, and moves on the relays that waited for one.
func (p *Publisher) KeyChecked(m *master.Master, learnt bool) {
	names := map[*relay]*identity.Name{}
	keys := m.Identity.Keys().Recent
	if learnt && len(keys) > 0 {
		p.subs.Lock()
		p.keysLearnt++
		for _, r := range p.relays {
			if r.name == nil {
				names[r] = nil
			}
		}
		p.subs.Unlock()
		for r := range names {
			names[r], _ = p.readID(r.frame, keys[:1])
		}
	}
	p.lock()
	for r, name := range names {
		if name != nil && r.name == nil && p.subs.Has(&r.Subscriber) {
			r.name = name
			p.subs.Rename(&r.Subscriber, name.ID, time.Now())
			p.sessions.Identify(&r.session, name.ID, keys[0], m.Name)
		}
	}
	p.sessions.Review()
	p.unlock()
	p.subs.SignInAheadOfJobs()
}

// readID opens the frame in which a minion gave its id, if one of keys fits.
func (p *Publisher) readID(frame []byte, keys []*saltcrypt.Crypticle) (*identity.Name, *saltcrypt.Crypticle) {
	for _, key := range keys {
		if name, ok := identity.ReadName(p.subs.Transport.Envelope(frame), key); ok {
			return name, key
		}
	}
	return nil, nil
}

// SigningIn implements request.Watcher.
func (p *Publisher) SigningIn(string) {}

// Answered implements request.Watcher.
func (p *Publisher) Answered(a request.Answer) {
	if a.Kind != report.KindSignIn {
		return
	}
	p.lock()
	defer p.unlock()
	if p.subs.Hub.SignedIn(a.Master.Name, a.MinionID, a.Verified, time.Now()); a.Verified {
		p.sessions.SignedIn(a.Address, a.MinionID, a.Master.Name, !p.port.Open())
	}
}

// Tick does what is due to time alone.
func (p *Publisher) Tick(now time.Time) {
	p.lock()
	if p.sessions.Tick(); now.Sub(p.tended) >= tendEvery {
		p.tend(now)
		p.readIDs(now)
	}
	p.subs.Pace(now)
	p.reportTallies(now)
	p.unlock()
	p.subs.SignInAheadOfJobs()
}
