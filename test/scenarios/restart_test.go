//go:build integration

package scenarios

import (
	"slices"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

func TestJobsRightAfterARestartRunOnce(t *testing.T) {
	onRows(t, saltsAnd(zeromq3007), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 3)
		master, stayers, newcomer := s.masters[0], s.minions[:2], s.minions[2]
		s.proxy.Pool["restart_replay"] = "2m" // for a loaded machine
		if l.Salt == zeromq3006 {
			s.follow(t, "zmq_filtering")
		}
		s.start()
		l.Eventually("all to be present", func() bool { return len(rosterOf(s.proxy, "state=present")) == len(s.minions) })

		// A frozen minion is sure to subscribe again only after the jobs.
		stayers[0].Freeze()
		newcomer.Kill()
		s.proxy.Stop()
		l.Start(s.proxy)
		s.proxy.AwaitActive(master)
		var counters []*lab.Gate
		var jobs []lab.Job
		for _, target := range []any{"*", lab.Grain("id:web*"), []string{"web1", "web2", "web3"}} {
			counter := l.Gate()
			counter.Open()
			counters, jobs = append(counters, counter), append(jobs, master.Publish(target, "lab.hold", counter.Path))
		}
		stayers[0].Thaw()
		l.Start(newcomer)

		for _, job := range jobs {
			master.Await(job, stayers...)
		}
		master.Reach(s.minions...)
		master.Ping(s.minions...)
		for i, counter := range counters {
			if runs := slices.Sorted(slices.Values(counter.Arrivals())); !slices.Equal(runs, []string{"web1", "web2"}) {
				t.Errorf("job %d ran on %v, want once on each minion that stayed, and not on the one that started", i+1, runs)
			}
		}
		// The manual warns of this, since reactors run on that event.
		if again, want := len(stayers[1].Logged(tunedIn)) > 1, l.Salt != zeromq3006; again != want {
			t.Errorf("%s has fired its start event again: %t, want %t", stayers[1].ID, again, want)
		}
		s.checkUndisturbed(t) // a minion logs a job that is out of order
	})
}
