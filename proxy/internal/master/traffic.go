package master

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

// service is what a master's replies show of whether it serves minions.
type service struct {
	doubted atomic.Bool // refusals holds something that a good reply ends
	judged  time.Time   // only the monitor's goroutine touches it

	mu       sync.Mutex // guards the rest; a request that goes well does not take it
	signIns  signInWorkers
	refusals refusals
}

func (s *service) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// replied takes the reply to a Call.
func (s *service) replied(c *Call, reply *envelope.Reply, now time.Time) {
	switch {
	case c.Kind == report.KindSignIn:
		s.change(func() {
			if s.signIns.answered(); reply.Verified && c.Pool != "" {
				s.refusals.signedIn(c.MinionID, now)
				s.doubted.Store(true)
			}
		})
	case reply.Verified && s.doubted.Load():
		s.forgetRefusals()
	case reply.Outcome == report.BadLoad && c.Pool != "": // a kept request may be refused for its age alone
		s.change(func() { s.refusals.badLoad(c.MinionID, c.Received) })
	}
}

func (s *service) forgetRefusals() {
	s.change(func() {
		s.refusals = refusals{}
		s.doubted.Store(false)
	})
}

// observe tells the master's monitor what its requests show.
func (m *Master) observe(now time.Time) {
	const every = 250 * time.Millisecond
	s, users := &m.service, *m.users.Load()
	if now.Sub(s.judged) < every {
		return
	}
	s.judged = now
	t := health.Traffic{EngineSilent: m.engines.SilentSince(m.Name)}
	var stuck, minions int
	if s.change(func() { stuck = s.refusals.stuck(now) }); stuck > 0 {
		for _, user := range users {
			minions += user.Minions(m)
		}
	}
	s.change(func() {
		if t.Fault, t.Reason, t.Fatal = s.refusals.judge(stuck, minions, now); t.Fault == "" {
			t.Fault, t.Reason = s.signIns.judge(m.workerSilence)
			t.Fatal = t.Fault != ""
		}
	})
	// To call a master down helps only if its minions have somewhere better to go.
	stays := func(fault report.Fault) bool {
		return slices.ContainsFunc(users, func(user User) bool { return !user.CanLeave(m, fault) })
	}
	t.Fatal = t.Fatal && !stays(t.Fault)
	if slow := m.Queue.slowest(1); len(slow) > 0 {
		t.Oldest = slow[0].sent
		t.Patient = now.Sub(t.Oldest) > m.workerSilence/2 && stays(report.FaultSlowRequests)
	}
	m.monitor.Observe(t)
}

type slowCall struct {
	minion string
	sent   time.Time
}

// slowest returns the oldest n Calls in flight that may be slow work, which a sign-in or a ping is not.
func (q *Queue) slowest(n int) (calls []slowCall) {
	q.mu.Lock()
	for _, c := range q.inFlight {
		if c.Kind == report.KindEncrypted || c.Kind == report.KindClear {
			calls = append(calls, slowCall{c.MinionID, c.trip.Sent})
		}
	}
	q.mu.Unlock()
	slices.SortFunc(calls, func(a, b slowCall) int { return a.sent.Compare(b.sent) })
	return calls[:min(n, len(calls))]
}

// JustSent reports whether an encrypted request is in flight that may well be answered soon.
func (q *Queue) JustSent() bool {
	calls := q.slowest(math.MaxInt)
	return len(calls) > 0 && time.Since(calls[len(calls)-1].sent) < promptEcho
}

// SlowMinions returns the ids of those that sent the oldest requests in flight.
func (m *Master) SlowMinions() (ids []string) {
	for _, c := range m.Queue.slowest(10) {
		if c.minion != "" && !slices.Contains(ids, c.minion) {
			ids = append(ids, c.minion)
		}
	}
	return ids
}
