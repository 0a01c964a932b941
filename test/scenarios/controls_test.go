//go:build integration && controls

package scenarios

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// leavesDeaf shows a fault of Salt's that saltweir is shaped around.
func leavesDeaf(harm func(*lab.Lab, *lab.Master, *lab.Minion)) func(*testing.T, *lab.Lab) {
	return func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1).via(directly)
		master, web := s.masters[0], s.minions[0]
		padPublishes(master)
		s.start()
		if master.Run(web, "pillar.items"); !wsCloseFault.MatchString(web.Log()) {
			t.Error("the minion logs no traceback when a job closes a channel, so the scenarios need allow none")
		}
		harm(l, master, web)
		for range 3 {
			ping := master.Publish(web.ID, "test.ping")
			if l.Lapse(5 * time.Second); len(master.Returns(ping)) > 0 {
				t.Fatal("the minion still answers")
			}
		}
	}
}

// TestControls shows that Salt alone does what the scenarios ask of saltweir.
// That changes only with Salt's release, so it runs by `make test-controls` and not in CI.
func TestControls(t *testing.T) {
	run := func(name string, scenario func(*testing.T, *lab.Lab), rows ...lab.Salt) {
		t.Run(name, func(t *testing.T) { onRows(t, rows, scenario) })
	}
	slowPillars := func(t *testing.T, l *lab.Lab, r route) { askForSlowPillars(t, newSite(l, 2, 3).via(r), 40*time.Second) }
	run("stalled job cache", directly.to(stallJobCache), zeromq3008)
	run("stalled mine updates", directly.to(stallMineUpdates), zeromq3008)
	run("hot master is back", directly.to(loseAHotMaster), zeromq3008)
	run("restart in a transfer", directly.to(restartInATransfer), zeromq3008)
	run("false alarm after a return", func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1).via(directly)
		s.start()
		job := s.masters[0].Publish("*", "test.ping")
		s.masters[0].Await(job, s.minions...)
		s.minions[0].AwaitLog("failed to return the job information for job " + job.JID)
	}, zeromq3007)
	run("leaked task at a job", func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1).via(directly)
		s.start()
		l.Eventually("the minion to log it", func() bool {
			s.masters[0].Ping(s.minions...)
			return leakedTask.MatchString(s.minions[0].Log())
		})
	}, tcp3008)
	run("a restart leaves a ws minion deaf", leavesDeaf(func(l *lab.Lab, m *lab.Master, _ *lab.Minion) { m.Kill(); l.Start(m) }), ws3008, ws3007)
	run("a large publish leaves a ws minion deaf", leavesDeaf(func(_ *lab.Lab, m *lab.Master, web *lab.Minion) { publishTooMuch(m, web) }), ws3008, ws3007)
	run("slow pillars", directly.to(slowPillars), zeromq3008)
	run("saltweir with pillars as slow", throughSaltweir.to(slowPillars), zeromq3008)
}
