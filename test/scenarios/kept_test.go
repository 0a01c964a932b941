//go:build integration

package scenarios

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

//go:embed testdata/slow_cache.py
var slowCache string

func useSlowCache(l *lab.Lab, master *lab.Master) {
	l.Module("returners/slow_cache.py", slowCache)
	master.Settings["master_job_cache"] = "slow_cache"
}

// stallableCache gives a master that has not started a job cache which stall holds up.
func stallableCache(t testing.TB, l *lab.Lab, master *lab.Master) (stall func() (resume func())) {
	useSlowCache(l, master)
	path := filepath.Join(l.Dir, "stall")
	master.Settings["slow_cache_stall"] = path
	return func() func() {
		must(t, os.WriteFile(path, nil, 0o600))
		return func() { must(t, os.Remove(path)) }
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// makeImpatient has the minions give a return up after three seconds, not twenty.
func (s *site) makeImpatient() {
	for _, minion := range s.minions {
		minion.Settings["return_retry_timer"], minion.Settings["return_retry_timer_max"] = 1, 1
		minion.Settings["acceptance_wait_time"] = 1
	}
}

// heldJobs are running on every minion of a site, and end when their gate opens.
type heldJobs struct {
	*site
	gate *lab.Gate
	jobs []lab.Job
}

func (s *site) holdJobs(master *lab.Master, n int) heldJobs {
	h := heldJobs{site: s, gate: s.lab.Gate()}
	for range n {
		h.jobs = append(h.jobs, master.Publish("*", "lab.hold", h.gate.Path))
	}
	h.gate.Await(n * len(s.minions))
	return h
}

// abandon ends the jobs, and waits until the minions have given up every return.
func (h heldJobs) abandon() {
	h.gate.Open()
	for _, job := range h.jobs {
		for _, minion := range h.minions {
			minion.AwaitLog("Timeout encountered while sending", job.JID)
		}
	}
}

// awaitReturns goes by the master's log, since a return may come before the lab hears its bus.
func (h heldJobs) awaitReturns(master *lab.Master) {
	want := len(h.jobs) * len(h.minions)
	for got := 0; got < want; {
		h.lab.Eventually(fmt.Sprintf("%s to get %d returns, not %d", master.Name, want, got), func() bool {
			before := got
			got = 0
			for _, job := range h.jobs {
				for _, minion := range h.minions {
					got += min(1, len(master.Logged("Got return from "+minion.ID+" for job "+job.JID)))
				}
			}
			return got > before
		})
	}
}

func TestStalledJobCacheLosesNoReturn(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008}, throughSaltweir.to(stallJobCache))
}

func stallJobCache(t *testing.T, l *lab.Lab, r route) {
	s := newSite(l, 1, 4).via(r)
	master := s.masters[0]
	stall := stallableCache(t, l, master)
	s.makeImpatient()
	s.start()

	jobs := s.holdJobs(master, 4)
	resume, began := stall(), time.Now()
	jobs.abandon()
	l.Lapse(25*time.Second - time.Since(began))
	resume()
	jobs.awaitReturns(master)
}

func TestStalledMasterLosesNoMineUpdate(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008}, throughSaltweir.to(stallMineUpdates))
}

func stallMineUpdates(t *testing.T, l *lab.Lab, r route) {
	s := newSite(l, 1, 2).via(r)
	master := s.masters[0]
	stall := stallableCache(t, l, master)
	l.Module("modules/errands.py", errands)
	s.makeImpatient()
	s.start()

	sending := l.Gate()
	update := master.Publish("*", "errands.send_to_mine", sending.Path, "fresh")
	sending.Await(len(s.minions))
	blockers := s.holdJobs(master, 2)
	resume := stall()
	blockers.abandon()
	// Each minion sends its update before that job's return.
	heldJobs{s, sending, []lab.Job{update}}.abandon()
	resume()

	var asked time.Time
	l.Eventually("the mine to have every update", func() bool {
		if time.Since(asked) < 2*time.Second {
			return false
		}
		mine, _ := master.Run(s.minions[0], "mine.get", "*", "fresh").(map[string]any)
		asked = time.Now()
		return len(mine) == len(s.minions)
	})
}

// Each outage begins as a freeze. A tcp minion whose master is killed outright
// drops its returns itself, so saltweir would have none to keep.
func TestReturnsThatMinionsGaveUpOutlastAnOutage(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3008, tcp3008}, func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 2)
		a, b := s.masters[0], s.masters[1]
		s.proxy.Pool["max_in_flight"] = 2 // so that some returns are with the master, and the rest wait
		s.proxy.Settings["health"] = lab.Settings{"rise": 1}
		s.makeImpatient()
		s.start()
		b.Kill()
		abandonInAFreeze := func() heldJobs {
			s.proxy.AwaitActive(a)
			s.checkTargets(a)
			jobs := s.holdJobs(a, 2)
			a.Freeze()
			jobs.abandon()
			return jobs
		}

		l.Step("the master thaws", func(*testing.T) {
			jobs := abandonInAFreeze()
			a.Thaw()
			jobs.awaitReturns(a)
		})

		l.Step("the master restarts", func(*testing.T) {
			jobs := abandonInAFreeze()
			a.Kill()
			l.Start(a)
			jobs.awaitReturns(a)
		})

		l.Step("saltweir is stopped and then killed", func(*testing.T) {
			jobs := abandonInAFreeze()
			a.Kill()
			for _, stop := range []func(){s.proxy.Stop, s.proxy.Kill} {
				stop()
				l.Start(s.proxy)
			}
			l.Start(a)
			jobs.awaitReturns(a)
		})

		l.Step("every master is lost and the other is back first", func(*testing.T) {
			jobs := abandonInAFreeze()
			a.Kill()
			l.Start(b)
			s.proxy.AwaitActive(b)
			b.Reach(s.minions...)
			l.Start(a) // as a standby, but only it can read them
			jobs.awaitReturns(a)
		})
	})
}
