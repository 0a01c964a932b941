//go:build integration

package scenarios

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

func TestKilledMasterLosesNoJob(t *testing.T) {
	onRows(t, andWS(saltsAnd(tcp3008), ws3007), func(t *testing.T, l *lab.Lab) {
		loseActiveMaster(t, l, (*lab.Master).Kill, func(m *lab.Master) { l.Start(m) })
	})
}

// A frozen master closes nothing and its ports still accept, which is also how
// a pulled cable looks at first.
func TestFrozenMasterThatStillAcceptsIsLeft(t *testing.T) {
	onRows(t, andWS(salts), func(t *testing.T, l *lab.Lab) {
		loseActiveMaster(t, l, (*lab.Master).Freeze, (*lab.Master).Thaw)
	})
}

func loseActiveMaster(t *testing.T, l *lab.Lab, lose, restore func(*lab.Master)) {
	s := newSite(l, 2, 2)
	a, b := s.masters[0], s.masters[1]
	worker, asker := s.minions[0], s.minions[1]
	// The key tells the masters apart, because 3008 masks a pillar's values.
	b.Pillar("lab.sls", "from_b: 1\n")
	l.Module("modules/pillars.py", pillarsModule)
	s.noticeFreezesSoon()
	s.start()

	working, rendering := l.Gate(), l.Gate()
	running := a.Publish(worker.ID, "lab.hold", working.Path)
	working.Await(1)
	a.Pillar("lab.sls", rendering.Jinja()+"from_a: 1\n")
	// A tcp minion drops a return that comes while it reconnects.
	returning := l.Gate()
	if l.Salt.Transport != lab.TCP {
		returning.Open()
	}
	asking := a.Publish(asker.ID, "pillars.then_hold", returning.Path)
	rendering.Await(1)

	lose(a)

	l.Step("the minions answer the standby", func(t *testing.T) {
		s.proxy.AwaitActive(b)
		s.catchUp(b, s.minions...)
		returning.Open()
		b.Ping(s.minions...)
		if status := s.proxy.StatusOf(a); status.State != report.Down || status.Active || status.Reason == "" {
			t.Errorf("the lost master's status is %+v, want down, not active, and a reason", status)
		}
	})

	l.Step("a pillar request in flight completes", func(t *testing.T) {
		pillar, _ := b.Await(asking, asker)[0].Value.(map[string]any)
		if pillar["from_b"] == nil {
			t.Errorf("the pillar is %v, want the standby's", pillar)
		}
		// Left unanswered, the minion would get there too, but a minute later.
		if s.proxy.Metric("saltweir_requests_total", `outcome="master_lost"`) == 0 {
			t.Error("saltweir did not answer the request that its master took with it")
		}
	})

	l.Step("a running job returns to the standby", func(t *testing.T) {
		working.Open()
		b.Await(running, worker)
		if runs := working.Arrivals(); len(runs) != 1 {
			t.Errorf("the job ran %d times", len(runs))
		}
	})

	l.Step("the fleet stays when the master is back", func(t *testing.T) {
		rendering.Open()
		restore(a)
		s.proxy.AwaitState(report.Up, a)
		b.Ping(s.minions...)
		if moves := s.proxy.Metric("saltweir_failovers_total"); moves != 1 {
			t.Errorf("there were %v changes of master, want 1", moves)
		}
	})
	s.checkUndisturbed(t)
}

func TestFailbackRepeatsNoJobAndSplicesNoFile(t *testing.T) {
	const failbackAfter = 4 * time.Second
	onRows(t, andWS(salts), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 2)
		a, b := s.masters[0], s.masters[1]
		web := s.minions[0]
		s.proxy.Pool["failback_after"] = failbackAfter.String()
		// The masters disagree on the file, so that a splice shows.
		const size = 3 << 20
		a.File("image", strings.Repeat("a", size))
		b.File("image", strings.Repeat("b", size))
		s.start()
		a.Kill()
		s.proxy.AwaitActive(b)

		// Each of these jobs notes its runs at an open gate of its own.
		var counters []*lab.Gate
		runCounted := func(m *lab.Master) {
			counter := l.Gate()
			counter.Open()
			counters = append(counters, counter)
			m.Await(m.Publish("*", "lab.hold", counter.Path), s.minions...)
		}
		runCounted(b)
		midway, dest := l.Gate(), filepath.Join(web.Dir, "image")
		download := b.Publish(web.ID, "lab.download", midway.Path, "salt://image", dest)
		midway.Await(1)

		l.Step("the fleet goes back after failback_after", func(t *testing.T) {
			l.Start(a)
			s.proxy.AwaitActive(a)
			if healthy := time.Since(s.proxy.StatusOf(a).Since); healthy < failbackAfter {
				t.Errorf("it went back when the master had been up for %v, want at least %v", healthy, failbackAfter)
			}
			for range 3 {
				runCounted(a)
			}
			if planned := s.proxy.Metric("saltweir_failovers_total", `planned="true"`); planned != 1 {
				t.Errorf("there were %v planned changes of master, want 1", planned)
			}
		})

		l.Step("a download under way comes whole from one master", func(t *testing.T) {
			midway.Open()
			l.Eventually("the download to return", func() bool { return len(a.Returns(download))+len(b.Returns(download)) > 0 })
			got, err := os.ReadFile(dest)
			if err != nil {
				t.Fatal(err)
			}
			if fromB := strings.Count(string(got), "b"); len(got) != size || fromB != size {
				t.Errorf("%d of the file's %d bytes are from the master it began on, want all of %d", fromB, len(got), size)
			}
		})

		l.Step("every job has run once", func(t *testing.T) {
			a.Ping(s.minions...)
			for i, counter := range counters {
				if runs := slices.Sorted(slices.Values(counter.Arrivals())); !slices.Equal(runs, []string{"web1", "web2"}) {
					t.Errorf("job %d ran on %v, want once on each minion", i+1, runs)
				}
			}
		})

		l.Step("a job on the master that was left is counted as unheard", func(*testing.T) {
			unheard := func() float64 {
				return s.proxy.Metric("saltweir_publishes_total", `master="`+b.Address()+`"`, `outcome="no_minions"`)
			}
			before := unheard()
			b.Publish("*", "test.ping")
			l.Eventually("saltweir to count the job", func() bool { return unheard() > before })
		})
		s.checkUndisturbed(t)
	})
}
