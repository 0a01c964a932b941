// Package spool keeps the encrypted requests that minions have given up on, and
// delivers each once its master has room. A master does a request's work even
// when its sender has gone, so without this a slow master would get less through
// saltweir than it does directly.
package spool

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/report"
)

const (
	offerEvery = 100 * time.Millisecond
	sweepEvery = time.Second
)

// Limits bound a Spool.
type Limits struct {
	Size int64 // 0 keeps nothing
	Age  time.Duration
}

// Spool holds the kept requests of all pools, in memory and in a folder.
type Spool struct {
	folder   folder
	reporter *reporter.Reporter
	room     task.Signal // a master may have some
	unsaved  task.Signal
	gate     *netio.Gate
	released atomic.Bool // the folder is another process's

	inherited map[uint64]*Entry // by serial, until EndInheritance

	mu    sync.Mutex // guards the rest, and each Entry that it has been given
	store *store
	dirty map[*Entry]struct{} // whose file is to be written or removed
}

// Open returns a Spool with what dir holds, or else inherit if that is not nil. If dir is empty, nothing outlasts the process.
func Open(dir string, limits Limits, r *reporter.Reporter, gate *netio.Gate, inherit *handover.Reader) *Spool {
	s := &Spool{folder: folder(dir), reporter: r, gate: gate, room: task.NewSignal(), unsaved: task.NewSignal(), dirty: map[*Entry]struct{}{}}
	s.store = newStore(s.changed)
	s.store.Limits = limits
	if inherit != nil {
		s.inherit(inherit)
		return s
	}
	for _, e := range s.folder.read() {
		s.store.serial = e.serial
		s.store.keep(e)
	}
	return s
}

// SetLimits takes effect within a second.
func (s *Spool) SetLimits(limits Limits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store.Limits = limits
}

// Copy saves a request that is still under way, in case saltweir is killed. Keep or Discard must follow.
func (s *Spool) Copy(e *Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store.copy(e)
}

// Keep has a request delivered, unless Discard is called within wait.
func (s *Spool) Keep(e *Entry, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e.due = time.Now().Add(wait); {
	case wait > 0 && (e.Master == "" || s.store.Size == 0):
		s.store.remove(e, "") // it is not known to be lost
	case e.Master == "":
		s.store.remove(e, report.KeptUnknownMinion)
	case wait == 0 || !s.store.copy(e):
		s.store.keep(e)
	}
}

// Discard drops a request that needs no delivering, unless it has been kept already.
func (s *Spool) Discard(e *Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.state == copied {
		s.store.remove(e, "")
	}
}

// Count returns how many requests are kept for a master of a pool.
func (s *Spool) Count(pool, master string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.store.backlogs[destination{pool, master}]; b != nil {
		return b.count
	}
	return 0
}

// Total returns how many requests are kept, and how much of Limits.Size is used.
func (s *Spool) Total() (requests int, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.store.backlogs {
		requests += b.count
	}
	return requests, s.store.size
}

func (s *Spool) changed(e *Entry, outcome report.KeptOutcome) {
	if s.folder != "" && e.serial != 0 {
		s.dirty[e] = struct{}{}
		s.unsaved.Raise()
	}
	if outcome != "" {
		s.report(e, outcome)
		s.room.Raise()
	}
}

func (s *Spool) report(e *Entry, outcome report.KeptOutcome) {
	now := time.Now()
	s.reporter.Report(&report.KeptRequest{
		Time: now, Pool: e.Pool, Master: cmp.Or(e.reader, e.Master), MinionID: e.MinionID, Peer: e.Peer, Bytes: len(e.Body), Age: now.Sub(e.Received), Outcome: outcome,
	})
}

// Repeats reports whether a request is a return which a master of a pool has already, or whether to ask again later.
type Repeats func(ctx context.Context, pool, master string, body []byte) (repeat, later bool)

// Deliver sends kept requests until ctx ends, but for repeats. routes returns those that a pool has now.
// Each destination has a goroutine, so that a slow engine holds up no other's requests.
func (s *Spool) Deliver(ctx context.Context, repeats Repeats, routes func(pool string) *route.Table) {
	var running sync.WaitGroup
	workers := map[destination]task.Signal{}
	defer func() {
		for _, wake := range workers {
			close(wake)
		}
		running.Wait()
	}()
	for swept := time.Now(); ; {
		s.gate.Enter()
		s.mu.Lock()
		if now := time.Now(); now.Sub(swept) >= sweepEvery {
			s.store.sweep(now)
			swept = now
		}
		for to, wake := range workers {
			if s.store.backlogs[to] == nil {
				close(wake)
				delete(workers, to)
			}
		}
		wait := sweepEvery
		for to := range s.store.backlogs {
			if workers[to] == nil {
				wake := task.NewSignal()
				workers[to] = wake
				running.Go(func() {
					for range wake {
						s.serve(ctx, repeats, routes(to.pool), to)
					}
				})
			}
			workers[to].Raise()
			wait = offerEvery
		}
		s.mu.Unlock()
		s.gate.Leave()
		select {
		case <-ctx.Done():
			return
		case <-s.room:
		case <-time.After(wait):
		}
	}
}

// serve sends as much of one backlog as there is room for.
func (s *Spool) serve(ctx context.Context, repeats Repeats, table *route.Table, to destination) {
	heirs, own := table.Readers(to.master)
	for i, m := range append(heirs, own...) {
		// It asks first, since a minion whose request is turned back twice loses its turn.
		for more := true; more; {
			more = ctx.Err() == nil && m.State().Live() && m.Queue.HasSpare() && s.offer(ctx, repeats, m, to, i < len(heirs))
		}
	}
}

// offer reports whether it has sent m another request, postponed one, or dropped one as a repeat. A minion's next
// request is not looked at until m has answered this one, so of two copies of a return the second is seen to be a repeat.
func (s *Spool) offer(ctx context.Context, repeats Repeats, m *master.Master, to destination, heir bool) bool {
	s.mu.Lock()
	e := s.store.next(to, m.Name, heir, time.Now())
	s.mu.Unlock()
	if e == nil {
		return false
	}
	repeat, later := repeats(ctx, to.pool, m.Name, e.Body)
	s.gate.Enter()
	defer s.gate.Leave()
	s.mu.Lock()
	settled := later && s.store.postpone(e, time.Now())
	if repeat && !later {
		s.store.remove(e, report.KeptRepeat)
		settled = true
	}
	s.mu.Unlock()
	if settled || ctx.Err() == nil && m.Offer(e.MinionID, e.Body, delivery{s, e}) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store.turnBack(e)
	return false
}

// delivery is the Caller of a kept request.
type delivery struct {
	*Spool
	entry *Entry
}

func (d delivery) Advance(_ *netio.Batch, r master.Result) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.room.Raise()
	switch {
	case r.Late:
	case r.Step == master.Oversized, r.Step == master.Replied && r.Reply.Outcome == report.OK:
		d.entry.reader = r.Master
		d.store.remove(d.entry, report.KeptDelivered)
	case r.Step == master.Replied && r.Reply.Outcome != report.BadLoad:
		d.store.remove(d.entry, report.KeptRefused)
	default:
		d.store.retry(d.entry, r.Master, r.Step != master.Replied, time.Now())
	}
}
