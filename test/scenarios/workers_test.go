//go:build integration

package scenarios

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// gatedPillar holds a worker at the gate that the request's grains name.
const gatedPillar = "{% do salt['lab.hold'](grains['gate']) %}\nserved: true\n"

// errand is a number of requests of simulated minions, under way side by side.
type errand struct {
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	sent     int
	answered atomic.Int64
}

func newErrand(t testing.TB) *errand {
	e := &errand{}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	t.Cleanup(e.giveUp)
	return e
}

func (e *errand) send(minion *fleet.Minion, load fleet.Load) {
	e.sent++
	e.tasks.Go(func() {
		if _, err := minion.Request(e.ctx, load); err == nil {
			e.answered.Add(1)
		}
	})
}

func (e *errand) done() bool { return int(e.answered.Load()) == e.sent }

func (e *errand) giveUp() {
	e.cancel()
	e.tasks.Wait()
}

// occupyWorkers asks for gated pillars until n workers wait at the gate. Salt
// deals some of them to workers that already do.
func (c *crowd) occupyWorkers(t testing.TB, n int) (*lab.Gate, *errand) {
	t.Helper()
	gate, pillars := c.lab.Gate(), newErrand(t)
	c.lab.Eventually("workers to be busy", func() bool {
		if pillars.sent < c.size {
			pillars.send(c.Minions()[pillars.sent], pillarRequest(fleet.Load{"gate": gate.Path}))
		}
		return len(gate.Arrivals()) >= n
	})
	return gate, pillars
}

func TestTroubledWorkersCauseNoFailover(t *testing.T) {
	t.Parallel()
	const workers = 3
	l := lab.New(t, zeromq3008)
	s := newSmallSite(l, 2)
	master := s.masters[0]
	l.Pillar("lab.sls", gatedPillar)
	c := newCrowd(t, l, "sim", 60, s.proxy.Addr, s.masters...)
	newcomer := newCrowd(t, l, "new", 1, s.proxy.Addr, s.masters...)
	s.startServers()
	c.joinThrough(s.proxy)

	l.Step("one wedged worker holds up only its share and shows as degraded", func(t *testing.T) {
		gate, pillar, others := l.Gate(), newErrand(t), newErrand(t)
		pillar.send(c.Minions()[0], pillarRequest(fleet.Load{"gate": gate.Path}))
		gate.Await(1)
		for _, minion := range c.Minions()[1:] {
			others.send(minion, quickRequest)
		}
		// Salt deals a third to the wedged worker, which is more than all the slots.
		l.Eventually("half the other requests to be answered", func() bool { return int(others.answered.Load()) >= others.sent/2 })
		s.proxy.AwaitState(report.Degraded, master)
		if got := s.proxy.Metric("saltweir_master_degraded"); got != 1 {
			t.Errorf("saltweir_master_degraded is %v, want 1", got)
		}

		gate.Open()
		l.Eventually("the late replies", func() bool { return pillar.done() && others.done() })
		s.proxy.AwaitState(report.Up, master)
		if n := c.Count(fleet.TimedOut); n > 0 {
			t.Errorf("%d requests had to be sent again", n)
		}
		s.checkNeverLeft(t)
	})

	l.Step("every worker is busy for ten seconds", func(t *testing.T) {
		gate, pillars := c.occupyWorkers(t, workers)
		newcomer.launch()
		l.Eventually("two tries at a sign-in to time out", func() bool { return newcomer.Count(fleet.SignInTimedOut) >= 2 })
		gate.Open()
		l.Eventually("the pillars", pillars.done)
		newcomer.await("the newcomer to get in", 1, newcomer.Subscribers)
		c.ping(t, master)
		s.checkNeverLeft(t)
	})

	l.Step("killed workers cost no slot", func(t *testing.T) {
		gate, pillars := c.occupyWorkers(t, workers)
		l.Eventually("the lost requests to hold slots", func() bool { return s.proxy.StatusOf(master).InFlight >= workers })
		pillars.giveUp()
		l.Eventually("saltweir to set aside those not yet sent", func() bool { return s.proxy.StatusOf(master).Queued == 0 })
		pids := master.Children("MWorker-")
		if len(pids) != workers {
			t.Fatalf("the master has the workers %v, want %d", pids, workers)
		}
		for _, pid := range pids {
			if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
		}
		gate.Open() // for those that were kept
		l.Eventually("every slot to be free", func() bool { return s.proxy.StatusOf(master).InFlight == 0 })
		c.ping(t, master)
		s.checkNeverLeft(t)
		if n := c.Count(fleet.Disconnected); n > 0 {
			t.Errorf("%d subscriptions were closed", n)
		}
	})
}
