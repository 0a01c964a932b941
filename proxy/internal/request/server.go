// Package request takes a minion's request from its envelope to its one report.
package request

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/spool"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

// Watcher is told what requests show of their minions, before the minions can act on it.
type Watcher interface {
	// SigningIn says that a sign-in has arrived.
	SigningIn(id string)
	// Answered is called for every reply, so it should take a lock only for a sign-in.
	Answered(Answer)
}

// Answer is a master's reply to a minion.
type Answer struct {
	*envelope.Request
	Master   *master.Master
	Address  netip.Addr
	Verified bool // the master knows the minion, which for a sign-in is also there to be told so
	Pillar   bool
}

// Settings describe a Server.
type Settings struct {
	Pool      string
	Transport transport.Transport
	Nesting   int
	Watcher   Watcher
	Accepted  map[string]report.Acceptance // in saltweir's last run
	Spool     *spool.Spool
	Reporter  *reporter.Reporter
	Tasks     *task.Group
}

// Server serves a pool's request port.
type Server struct {
	Settings
	traits   transport.Traits
	routes   atomic.Pointer[route.Table]
	commands atomic.Pointer[[]string]
	holding  atomic.Bool // no further request is sent
	stopped  atomic.Bool
	keys     keyHolders

	swept, pruned time.Time // only Tick touches these

	mu      sync.Mutex // guards clients
	clients map[*client]struct{}
}

// NewServer returns a Server that routes by table.
func NewServer(settings Settings, table *route.Table) *Server {
	s := &Server{Settings: settings, traits: settings.Transport.Traits(), clients: map[*client]struct{}{}}
	s.keys.minions, s.Accepted = map[minion]heldKey{}, nil
	for id, last := range settings.Accepted {
		if who := minionOf("", last.Version, last.Address); last.Pool == s.Pool {
			if last.Version >= 3 {
				who.id = id
			}
			s.keys.accepted(who, last.Master, false, time.Now())
		}
	}
	s.routes.Store(table)
	s.Allow(nil)
	return s
}

// Allow names the clear commands that pass, besides those that minions send.
func (s *Server) Allow(commands []string) { s.commands.Store(&commands) }

// Serve takes a minion's request connection.
func (s *Server) Serve(peer *listen.Peer) transport.Receiver {
	c := &client{server: s, peer: peer, channel: &channel{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[c] = struct{}{}
	return c
}

func (s *Server) leave(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
}

// Connections returns how many minions' connections are open.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.clients)
}

// Peers returns minions' connections.
func (s *Server) Peers() (peers []*listen.Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		peers = append(peers, c.peer)
	}
	return peers
}

// Routes returns the Table in force.
func (s *Server) Routes() *route.Table { return s.routes.Load() }

// Route puts a Table in force, and moves each waiting request whose master would now be another.
func (s *Server) Route(b *netio.Batch, table *route.Table) {
	for _, from := range s.routes.Swap(table).Queues() {
		for _, call := range from.Calls(s.Pool) {
			r := call.Caller.(*request)
			if m, to := r.choose(table); to != from && from.Withdraw(call) && !r.cutTransfer(b, m) {
				r.refused(b, to.Add(call))
			}
		}
	}
	// Only now, so that admission picks among them all.
	for _, q := range table.Queues() {
		q.Dispatch(b)
	}
}

// Tick ends the requests that have been held too long, and saves those that are slow.
func (s *Server) Tick(now time.Time) {
	if now.Sub(s.swept) < copyAge/2 {
		return
	}
	s.swept = now
	table := s.Routes()
	table.Hold.Sweep(&netio.Batch{}, now) // which answers nobody
	for _, q := range table.Queues() {
		for _, call := range q.Calls(s.Pool) {
			if now.Sub(call.Received) >= copyAge {
				call.Caller.(*request).save()
			}
		}
	}
	if s.traits.NeverGivesUp {
		s.hangUpIdle(now)
	}
	if now.Sub(s.pruned) > time.Hour {
		s.pruned = now
		s.keys.forget(now)
	}
}

// Hold sends no further request to a master.
func (s *Server) Hold() { s.holding.Store(true) }

// Busy reports whether a master has work that a minion has waited for since
// before cutoff, or after Hold whether a reply is yet to be written.
func (s *Server) Busy(cutoff time.Time) bool {
	if slices.ContainsFunc(s.Routes().Members, func(mb route.Member) bool {
		calls := mb.Queue.Calls(s.Pool)
		// What nobody waits for would be kept, and so be delivered twice, if it were cut off.
		return len(calls) > 0 && calls[0].Received.Before(cutoff) || s.holding.Load() && mb.Queue.JustSent()
	}) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.clients {
		if s.holding.Load() && c.owed() {
			return true
		}
	}
	return false
}

// Stop says that what ends from now on does so because saltweir stops.
func (s *Server) Stop() { s.stopped.Store(true) }
