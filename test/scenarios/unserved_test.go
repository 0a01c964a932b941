//go:build integration

package scenarios

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// On tcp a master's router signs minions in itself, so this cannot happen there.
func TestMasterThatSignsNobodyInIsLeft(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008}, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 1)
		a, b := s.masters[0], s.masters[1]
		a.Settings["worker_pools"] = lab.Settings{
			"auth":    lab.Settings{"worker_count": 1, "commands": []string{"_auth"}},
			"default": lab.Settings{"worker_count": 2, "commands": []string{"*"}},
		}
		// busy_silence outlasts the lab's patience, so a sign-in must not pass for slow work.
		s.proxy.Settings["health"] = lab.Settings{"worker_silence": "10s"}
		newcomer := newCrowd(t, l, "new", 1, s.proxy.Addr, s.masters...)
		s.start()

		workers := a.Children("MWorker-auth-")
		if len(workers) != 1 {
			t.Fatalf("the pool has the workers %v, want one", workers)
		}
		must(t, syscall.Kill(workers[0], syscall.SIGSTOP))
		newcomer.launch()
		a.Ping(s.minions...)

		s.proxy.AwaitActive(b)
		newcomer.await("the newcomer to get in", 1, newcomer.Subscribers)
		b.Ping(s.minions...)
		// Its other workers still echo, which must not bring it back.
		l.Lapse(5 * time.Second)
		if status := s.proxy.StatusOf(a); status.State != report.Down || status.Fault != report.FaultAuthWorkers {
			t.Errorf("the master is %s because %q, want down for its sign-ins", status.State, status.Reason)
		}
		must(t, syscall.Kill(workers[0], syscall.SIGCONT))
		s.proxy.AwaitState(report.Up, a)
	})
}

func TestMasterWhoseClockIsOffIsLeft(t *testing.T) {
	const skew = 10 * time.Minute
	onRows(t, []lab.Salt{zeromq3008}, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 1)
		a, b := s.masters[0], s.masters[1]
		a.Settings["request_server_ttl"], b.Settings["request_server_ttl"] = 60, 60
		setAhead := l.Clock(a.Process)
		c := newCrowd(t, l, "sim", 20, s.proxy.Addr, s.masters...)
		s.start()
		c.joinThrough(s.proxy)
		c.ping(t, a)

		l.Step("three minions with slow clocks do not move an idle fleet", func(t *testing.T) {
			stale := newErrand(t)
			for range 10 {
				for _, minion := range c.Minions()[:3] {
					stale.send(minion, fleet.Load{"cmd": "_mine_get", "ts": time.Now().Add(-skew).Unix()})
				}
				l.Lapse(time.Second)
			}
			stale.tasks.Wait()
			if n := stale.answered.Load(); n > 0 {
				t.Errorf("the master took %d stale requests", n)
			}
			c.ping(t, a)
			s.checkNeverLeft(t)
		})

		l.Step("the fleet moves when every request is refused", func(t *testing.T) {
			setAhead(skew)
			var published time.Time
			l.Eventually("the fleet to move", func() bool {
				if time.Since(published) > 5*time.Second {
					a.Publish("*", "test.ping")
					published = time.Now()
				}
				return s.proxy.StatusOf(b).Active
			})
			b.Reach(s.minions...)
			if status := s.proxy.StatusOf(a); status.Fault != report.FaultBadLoad {
				t.Errorf("the master is %s because %q, want the fault %s", status.State, status.Reason, report.FaultBadLoad)
			}
		})
	})
}

func TestSlowPillarsCauseNoFailover(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008}, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 3)
		s.proxy.Settings["health"] = lab.Settings{"worker_silence": "6s"}
		askForSlowPillars(t, s, 10*time.Second)
	})
}

// askForSlowPillars has three minions ask three workers twice each.
func askForSlowPillars(t *testing.T, s *site, takes time.Duration) {
	l, master := s.lab, s.masters[0]
	for _, m := range s.masters {
		m.Settings["worker_threads"] = 3
	}
	l.Module("modules/pillars.py", pillarsModule)
	s.start()
	first, second := l.Gate(), l.Gate()
	jobs := []lab.Job{master.Publish("*", "pillars.after_hold", first.Path), master.Publish("*", "pillars.after_hold", second.Path)}
	first.Await(len(s.minions))
	second.Await(len(s.minions))
	l.Pillar("lab.sls", fmt.Sprintf("slow: {{ salt['test.sleep'](%v) }}\n", takes.Seconds()))
	first.Open()
	l.Lapse(time.Second)
	second.Open()

	named := false
	// A pillar's return waits behind the other pillars, so the minion's log tells first.
	for _, minion := range s.minions {
		l.Eventually(minion.ID+" to get a pillar", func() bool {
			if s.proxy != nil {
				status := s.proxy.StatusOf(master)
				if !status.Active {
					t.Fatalf("the fleet has moved: %s", status.Reason)
				}
				named = named || status.Fault == report.FaultSlowRequests && len(*status.SlowMinions) > 0
			}
			return slices.ContainsFunc(jobs, func(job lab.Job) bool { return len(minion.Logged("Returning information for job", job.JID)) > 0 })
		})
		if failed := minion.Logged("Pillar timed out"); len(failed) > 0 {
			t.Errorf("%s logged: %s", minion.ID, failed[0])
		}
	}
	if s.proxy == nil {
		return
	}
	if s.checkNeverLeft(t); !named {
		t.Error("the status never named slow requests, with their minions, as the cause")
	}
}
