// Package publish is what a pool's publish side does alike on every transport:
// it places subscribers, paces those that must sign in, and writes to them.
// Packages shared and perminion say where their publishes come from.
package publish

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/publish/fanout"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// Settings describe a pool's publish side.
type Settings struct {
	Pool        config.Pool
	Transport   transport.Transport
	MaxHeld     int64 // bytes for a paced subscriber
	SignInAhead bool
	LastMaster  string // that served the pool in saltweir's last run
	Reporter    *reporter.Reporter
}

// Subscriber is a minion's publish connection.
type Subscriber struct {
	Peer   *listen.Peer
	ID     string
	Master *master.Master     // whose publishes it gets; nil for none
	Feed   *fanout.Subscriber // nil while its publishes bypass the Hub
	serial uint64
}

// serials numbers subscribers.
var serials atomic.Uint64

// Subscribers are those of one pool. Unless a method says otherwise, its caller holds the lock.
type Subscribers struct {
	Settings
	unwritten task.Signal

	mu     sync.Mutex // guards the rest, and the state of whichever publisher has these Subscribers
	Hub    *fanout.Hub
	Routes *route.Table
	// OnStandby counts the subscribers whose id a master has taken ahead of a move.
	OnStandby map[*master.Master]int
	all       map[*Subscriber]struct{}
	placed    map[*master.Master]int
	ahead     map[*master.Master]struct{} // whose minions are yet to be signed in ahead of a job
	moved     bool                        // nothing has been written since some changed master
}

// New returns Subscribers of which there are none yet.
func New(settings Settings, routes *route.Table) *Subscribers {
	return &Subscribers{
		Settings: settings, unwritten: task.NewSignal(), Hub: fanout.New(settings.MaxHeld), Routes: routes, OnStandby: map[*master.Master]int{},
		all: map[*Subscriber]struct{}{}, placed: map[*master.Master]int{}, ahead: map[*master.Master]struct{}{},
	}
}

// Lock takes the lock.
func (ss *Subscribers) Lock() { ss.mu.Lock() }

// Unlock releases it, and has Write write what the Hub has queued.
func (ss *Subscribers) Unlock() {
	dirty := ss.Hub.Dirty()
	if ss.mu.Unlock(); dirty {
		ss.unwritten.Raise()
	}
}

// Write does the writing until ctx ends, so that reading from a master never waits
// for it. Publishes that arrive during one round share a write in the next. It takes the lock itself.
func (ss *Subscribers) Write(ctx context.Context) {
	const leastShare = 512
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ss.unwritten:
		}
		ss.Lock()
		dirty, cores := ss.Hub.TakeDirty(), runtime.GOMAXPROCS(0)
		// Half of the cores are left to requests, except for a new master's first job, which has waited already.
		if !ss.moved {
			cores = max(cores/2, 1)
		}
		ss.moved = ss.moved && len(dirty) == 0
		ss.Unlock()
		var writers sync.WaitGroup
		for share := range slices.Chunk(dirty, max(len(dirty)/cores+1, leastShare)) {
			writers.Go(func() {
				for _, s := range share {
					s.Conn.Flush()
				}
			})
		}
		writers.Wait()
	}
}

// Join places a new Subscriber.
func (ss *Subscribers) Join(s *Subscriber, now time.Time) {
	s.serial, s.Master, ss.all[s] = serials.Add(1), ss.source(s), struct{}{}
	ss.placed[s.Master]++
	ss.report(s, true, now)
}

// Leave removes s.
func (ss *Subscribers) Leave(s *Subscriber) {
	if s.Feed != nil {
		ss.Hub.Leave(s.Feed)
	}
	delete(ss.all, s)
	ss.unplace(s)
	ss.report(s, false, time.Now())
}

// Has reports whether s has joined and not left.
func (ss *Subscribers) Has(s *Subscriber) bool {
	_, ok := ss.all[s]
	return ok
}

// Peers returns the connections of all.
func (ss *Subscribers) Peers() (peers []*listen.Peer) {
	for s := range ss.all {
		peers = append(peers, s.Peer)
	}
	return peers
}

// Rename gives s the id that it turns out to have. To the readers of reports it is a new subscriber.
func (ss *Subscribers) Rename(s *Subscriber, id string, now time.Time) {
	ss.report(s, false, now)
	s.serial, s.ID = serials.Add(1), id
	ss.report(s, true, now)
}

func (ss *Subscribers) unplace(s *Subscriber) {
	if ss.placed[s.Master]--; ss.placed[s.Master] == 0 {
		delete(ss.placed, s.Master)
	}
}

// source returns the master whose publishes s should get.
func (ss *Subscribers) source(s *Subscriber) *master.Master {
	switch m := ss.Routes.Place(s.ID, s.Peer.Address.Addr()); {
	case m == nil:
		return s.Master // it may yet thaw, and nothing is better
	case ss.Routes.Publishes(m):
		return m
	}
	return nil
}

// Move is some Subscribers' change of master.
type Move struct {
	Subscribers []*Subscriber
	To          *master.Master
	Planned     bool
	SharedKeys  bool      // they need no new auth
	Since       time.Time // when their last master was last heard; zero if they had none
}

// Route puts a Table in force, and has every Subscriber follow its minion's requests.
// elsewhere says that these are the pool's first masters, and that minions hold another's key.
func (ss *Subscribers) Route(table *route.Table, now time.Time) (moves []*Move, elsewhere bool) {
	elsewhere = table.Started && !ss.Routes.Started && ss.LastMaster != "" && ss.LastMaster != table.Serving[0].Name &&
		!table.Keys.Shared(ss.LastMaster, table.Serving[0].Name)
	ss.Routes = table
	byPath := map[[2]*master.Master]*Move{}
	for s := range ss.all {
		path := [2]*master.Master{s.Master, ss.source(s)}
		if path[0] == path[1] {
			continue
		}
		move := byPath[path]
		if move == nil {
			move = &Move{To: path[1], SharedKeys: table.Keys.Shared(path[0].String(), path[1].String())}
			if from := path[0]; from != nil {
				if move.Planned, move.Since = from.State().Live(), now; !move.Planned {
					move.Since = from.State().LastSeen
				}
			}
			if move.SharedKeys {
				move.To.TakeOverKey(path[0])
			}
			byPath[path], moves = move, append(moves, move)
		}
		move.Subscribers = append(move.Subscribers, s)
		ss.unplace(s)
		s.Master, ss.moved = move.To, true
		ss.placed[s.Master]++
		ss.report(s, true, now)
	}
	return moves, elsewhere
}

// Feeds returns the Feed of each of the Move's Subscribers that has one.
func (m *Move) Feeds() (feeds []*fanout.Subscriber) {
	for _, s := range m.Subscribers {
		if s.Feed != nil {
			feeds = append(feeds, s.Feed)
		}
	}
	return feeds
}

func (ss *Subscribers) report(s *Subscriber, open bool, now time.Time) {
	ss.Reporter.Report(&report.Subscription{
		Time: now, Pool: ss.Pool.Name, Transport: ss.Pool.Transport, Serial: s.serial,
		Peer: s.Peer.Address, MinionID: s.ID, Master: s.Master.String(), Open: open,
	})
}

// Describe returns the report of a publish. It tells one that nobody could hear from
// one that was for nobody here. Under spread, a serving master may happen to have no minions.
func (ss *Subscribers) Describe(m *master.Master, d fanout.Delivery, took time.Duration) *report.Publish {
	e := &report.Publish{
		Pool: ss.Pool.Name, Transport: ss.Pool.Transport, Master: m.Name, Received: d.Received, Duration: took, Bytes: len(d.Wire),
		Subscribers: d.Subscribers, Paced: d.Paced, Outcome: report.NoMinions, Deserted: len(ss.all) == 0,
	}
	if d.Subscribers > 0 || ss.placed[m] > 0 || len(ss.Routes.Serving) > 1 && !e.Deserted && ss.Routes.Serves(m) {
		e.Outcome = report.Delivered
	}
	return e
}

// NeedKey says that some of m's minions lack its key.
func (ss *Subscribers) NeedKey(m *master.Master) {
	if m != nil && m.Identity != nil && ss.SignInAhead {
		ss.ahead[m] = struct{}{}
	}
}

// SignInAheadOfJobs gives those minions the one publish that saltweir makes up. It takes the lock itself.
func (ss *Subscribers) SignInAheadOfJobs() {
	ss.Lock()
	defer ss.Unlock()
	for _, m := range slices.Collect(maps.Keys(ss.ahead)) {
		keys := m.Identity.Keys()
		if ss.Routes.Member(m).Master != nil && (keys.Pending || !m.State().Live()) {
			continue
		}
		if keys.Current != nil {
			ss.Unlock()
			plain, filtered := ss.Transport.Broadcast(identity.Ahead(keys.Current))
			if ss.Lock(); m.Identity.Keys().Current != keys.Current || !ss.Hub.Ahead(m.Name, plain, filtered, time.Now()) {
				continue
			}
		}
		delete(ss.ahead, m)
	}
}

// Pace lets time pass for the paced Subscribers.
func (ss *Subscribers) Pace(now time.Time) {
	ss.Hub.Tick(now, func(name string) (backlog int) {
		for _, mb := range ss.Routes.Members {
			if mb.Name == name {
				backlog = mb.Queue.Load().SignIns
			}
		}
		return backlog + ss.Routes.Hold.Load().SignIns
	})
}

// Load is the state of a pool's publish side.
type Load struct {
	Subscribers, Paced int
	// The rest is of one master.
	Placed, OnStandby int
	Pacing            bool
	LastPublish       time.Time
}

// Load returns the state of all and of m, which may be nil. It takes the lock itself.
func (ss *Subscribers) Load(m *master.Master) Load {
	ss.Lock()
	defer ss.Unlock()
	return Load{
		Subscribers: len(ss.all), Paced: ss.Hub.Paced(),
		Placed: ss.placed[m], OnStandby: ss.OnStandby[m], Pacing: ss.Hub.Pacing(m.String()), LastPublish: ss.Hub.LastPublish(m.String()),
	}
}
