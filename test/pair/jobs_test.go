//go:build deploy

package pair

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/ha/pair"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/test/lab"
)

func TestJobsOfATakeoverReachEachMinionOnce(t *testing.T) {
	for _, version := range []string{lab.V3006, lab.V3007, lab.V3008} {
		t.Run(version, func(t *testing.T) {
			s := newSaltSite(t, lab.Salt{Version: version, Transport: lab.ZeroMQ}, 1, 2)
			s.start()
			s.takeOverUnderJobs(version == lab.V3008, func(t *testing.T, m *lab.Minion, jobs []lab.Job) {
				// A minion logs a job before it looks for the jid among those that it has run.
				got := m.Logged("Executing command test.ping with jid")
				if got = got[max(len(got)-len(jobs), 0):]; !slices.EqualFunc(got, jobs, func(line string, job lab.Job) bool { return strings.Contains(line, job.JID) }) {
					t.Errorf("%s was to get %v, and logged:\n%s", m.ID, jobs, strings.Join(got, "\n"))
				}
			})
			s.lab.Step("no minion was lost", func(t *testing.T) {
				for _, h := range []*host{s.holder, s.passive} {
					var page journal.Page
					if !h.get("events", &page) || slices.ContainsFunc(page.Events, func(e journal.Entry) bool { return e.Type == journal.MinionLost }) {
						t.Errorf("%s: %+v", h.name, page.Events)
					}
				}
			})
		})
	}
}

// PAIR_SALT names another release, and adds the holder that hangs.
func TestOnTCPTheLinkSendsTheJobsOfATakeoverAgain(t *testing.T) {
	t.Parallel()
	release := os.Getenv("PAIR_SALT")
	s := newSaltSite(t, lab.Salt{Version: cmp.Or(release, lab.V3008), Transport: lab.TCP}, 1, 2)
	s.link()
	s.start()
	master := s.masters[0]

	s.lab.Step("the passive host is sent no job for a glob or a list", func(t *testing.T) {
		count := func() uint64 {
			var p pair.Publishes
			s.passive.get("pair/publishes?after=1000000", &p)
			return p.Count
		}
		before := count()
		for _, target := range []any{"*", []string{"web1", "web2"}, lab.Grain("id:web*")} {
			master.Await(master.Publish(target, "test.ping"), s.minions...)
		}
		if s.lab.Eventually("it to see the job for a grain", func() bool { return count() > before }); count() != before+1 {
			t.Errorf("it saw %d of the 3", count()-before)
		}
	})
	s.takeOverUnderJobs(release != "", func(t *testing.T, m *lab.Minion, jobs []lab.Job) {
		for _, job := range jobs {
			// The returns would not show it, since a minion repeats one whose reply was lost.
			if starts := m.Logged("Starting a new job " + job.JID); len(starts) != 1 {
				t.Errorf("%s has run %s %d times", m.ID, job.JID, len(starts))
			}
		}
	})
}

// takeOverUnderJobs moves the address in each way, with a job before, during and after that. All must return.
func (s *saltSite) takeOverUnderJobs(hang bool, check func(*testing.T, *lab.Minion, []lab.Job)) {
	master := s.masters[0]
	var jobs []lab.Job
	publish := func() { jobs = append(jobs, master.Publish("*", "test.ping")) }
	await := func() {
		for _, job := range jobs {
			master.Await(job, s.minions...)
		}
	}
	through := func(t *testing.T, fault func()) {
		s.awaitStandby()
		publish()
		await()
		began := time.Now()
		fault()
		publish()
		s.takeover()
		moved := time.Since(began)
		publish()
		await()
		t.Logf("the address moved after %.1f s, and all had answered after %.1f s", moved.Seconds(), time.Since(began).Seconds())
		for _, m := range s.minions {
			check(t, m, jobs)
			if refused := m.Logged("invalid serial"); len(refused) > 0 {
				t.Errorf("%s: %v", m.ID, refused)
			}
		}
	}
	s.lab.Step("the holder is killed", func(t *testing.T) {
		through(t, s.holder.saltweir.Kill)
		s.passive.saltweir.Launch()
	})
	s.lab.Step("the address is moved", func(t *testing.T) { through(t, s.holder.move) })
	if hang {
		s.lab.Step("the holder hangs", func(t *testing.T) {
			through(t, s.holder.saltweir.Freeze)
			s.passive.saltweir.Thaw()
		})
	}
	s.lab.Step("the holder's link is cut", func(t *testing.T) { through(t, s.holder.cut) })
}

// awaitRoster waits until the passive host has every minion as present.
func (s *saltSite) awaitRoster() {
	s.lab.Eventually(s.passive.name+" to have the roster", func() bool {
		var page roster.Page
		return s.passive.get("minions", &page) && page.Counts.Present == len(s.minions)
	})
}

// awaitCheckedStandby waits until a host knows that a standby accepts every minion.
func (s *saltSite) awaitCheckedStandby(h *host) {
	s.lab.Eventually(h.name+" to know that the standby is ready", func() bool {
		var survey readiness.Survey
		return h.get("readiness", &survey) && len(survey.Standbys) == 1 && survey.Standbys[0].Ready && survey.Standbys[0].Accepted == len(s.minions)
	})
}
