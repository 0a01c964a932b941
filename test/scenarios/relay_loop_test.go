//go:build integration

package scenarios

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// A loop of jobs runs on each of two masters, and the active one is killed and restarted RELAY_KILLS times. Then the pool is switched.
func TestJobsOutlastKills(t *testing.T) {
	onRows(t, relayRows(zeromq3008), func(t *testing.T, l *lab.Lab) { killUnderJobs(t, l, false) })
}

// reactorLag is how long after a job its master must live, to count as one that stayed alive.
const reactorLag = 2 * time.Second

// A loop's pause between two jobs. The longer leaves the CPU to a master that is starting.
const brisk, idling = 0.2, 3.0

// loopSite is a relaySite with a loop of jobs on each master. Each is an engine, which starts in no time.
type loopSite struct {
	*relaySite
	log    string
	names  map[*lab.Master]string // of the loops; a master that has restarted runs another
	killed map[string]time.Time   // by loop
	kills  int
}

// loopJob is a job whose command has ended, so its master was alive throughout.
type loopJob struct {
	Job          string
	Began, Ended float64
	Shown        map[string]any
}

func killUnderJobs(t *testing.T, l *lab.Lab, shareKeys bool) {
	kills, err := strconv.Atoi(cmp.Or(os.Getenv("RELAY_KILLS"), "2"))
	if err != nil || kills < 1 {
		t.Fatalf("RELAY_KILLS is %q; make it a whole number, at least 1", os.Getenv("RELAY_KILLS"))
	}
	s := newLoopSite(l, shareKeys)
	// With neither, a tcp minion reconnects at a failover, and itself drops the return of a job that ends meanwhile.
	identity := l.Salt.Transport == lab.TCP && !shareKeys
	if identity {
		lendKey(t, s.proxy, l.Minion("host", s.proxy.Addr), s.masters[0])
	}
	s.start()
	began := time.Now()
	for i := 0; ; i++ {
		active, standby := s.masters[i%2], s.masters[(i+1)%2]
		s.pace(brisk, s.masters...)
		s.proxy.AwaitCaughtUp(s.masters...)
		if identity {
			awaitIdentity(l, s.proxy, report.IdentityAccepted, s.masters...)
		} else if shareKeys {
			s.proxy.AwaitSharedKeys(standby)
			l.Eventually("every minion to be relayed from "+standby.Name, func() bool {
				return l.Salt.Transport != lab.TCP || s.proxy.StatusOf(standby).StandbySubscribers == len(s.minions)
			})
		}
		s.awaitJobs()
		if i == kills { // In a planned move, jobs are also typed on a master that is being left.
			runHere(t, l.Binary(), "switch", "--force", "--state-dir", s.proxy.StateDir, standby.Addr)
			break
		}
		l.Lapse(rand.N(time.Second))
		active.Kill()
		s.kills, s.killed[s.names[active]] = s.kills+1, time.Now()
		must(t, os.Remove(s.order(active)))
		delete(s.names, active)
		active.Launch()
		s.proxy.AwaitActive(standby)
		l.Lapse(2 * time.Second) // of jobs that are typed as the fleet lands
		s.pace(idling, standby)
		active.AwaitReady()
		s.awaitRelay()
	}
	s.awaitJobs()
	s.awaitJobs()
	for _, master := range s.masters {
		must(t, os.Remove(s.order(master)))
		l.Eventually("the loop of "+master.Name+" to end", func() bool { _, err := os.Stat(s.order(master) + ".idle"); return err == nil })
	}
	s.masters[0].Await(s.tallied(s.masters[0], "last"), s.minions...)
	s.checkOnce(t, "last", s.minions...)
	s.checkJobs(t)
	for _, master := range s.masters {
		for _, auth := range master.Events("salt/auth") {
			if shareKeys && auth.Time.After(began) {
				t.Errorf("%s's bus shows an auth, and saltweir has answered %v requests of a lost master itself; the kills were %v\n%s",
					master.Name, s.proxy.Metric("saltweir_requests_total", `outcome="master_lost"`), s.killed, auth.Data)
			}
		}
	}
}

func newLoopSite(l *lab.Lab, shareKeys bool) *loopSite {
	s := &loopSite{relaySite: newRelaySite(l, 2), log: filepath.Join(l.Dir, "loops"), names: map[*lab.Master]string{}, killed: map[string]time.Time{}}
	l.Module("engines/relay.py", relayModule)
	for i, master := range s.masters {
		// Nearly all of the test's time goes into starting masters, so they do no more than it needs.
		master.Settings["worker_threads"], master.Settings["grains_cache"] = 1, true
		s.own[i]["share_keys"], s.own[i]["drift"], master.Settings["log_level"] = shareKeys, false, "info"
		delete(master.Settings, "log_granular_levels")
		master.Settings["engines"] = []lab.Settings{{"saltweir": lab.Settings{}}, {"relay": lab.Settings{"runs": s.runs, "log": s.log, "order": s.order(master)}}}
	}
	return s
}

func (s *loopSite) order(master *lab.Master) string {
	return filepath.Join(s.lab.Dir, "files", "order-"+master.Name)
}

func (s *loopSite) pace(pause float64, masters ...*lab.Master) {
	for _, master := range masters {
		s.names[master] = cmp.Or(s.names[master], fmt.Sprint(master.Name, s.kills))
		s.lab.File(filepath.Base(s.order(master)), fmt.Sprint(s.names[master], " ", pause))
	}
}

// awaitJobs waits until each loop has ended another job.
func (s *loopSite) awaitJobs() {
	before := len(s.jobs())
	for _, master := range s.masters {
		s.lab.Eventually("a job of loop "+s.names[master], func() bool {
			return slices.ContainsFunc(s.jobs()[before:], func(j loopJob) bool { return strings.HasPrefix(j.Job, s.names[master]+"-") })
		})
	}
}

func (s *loopSite) jobs() (jobs []loopJob) {
	text, _ := os.ReadFile(s.log) // there is none at first
	for line := range strings.Lines(string(text)) {
		if job := (loopJob{}); json.Unmarshal([]byte(line), &job) == nil {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func (s *loopSite) checkJobs(t *testing.T) {
	jobs, orphans, slowest := s.jobs(), 0, 0.0
	for _, job := range jobs {
		slowest = max(slowest, job.Ended-job.Began)
		if got := fmt.Sprint(job.Shown, " 0"); got != bothWebs {
			t.Errorf("%s showed %v after %.1f s", job.Job, job.Shown, job.Ended-job.Began)
		}
		for _, minion := range s.minions {
			if n := s.runs.count(job.Job, minion.ID); n != 1 {
				t.Errorf("%s ran %d times on %s", job.Job, n, minion.ID)
			}
		}
		loop, _, _ := strings.Cut(job.Job, "-")
		death, died := s.killed[loop]
		orphan := died && death.Sub(time.UnixMilli(int64(job.Ended*1000))) < reactorLag
		if orphan {
			orphans++
		}
		for _, event := range []string{"new", "web1", "web2"} {
			if n := s.reactions.count(job.Job, event); n > 1 || n == 0 && !orphan {
				t.Errorf("the reactor ran %d times for %s of %s", n, event, job.Job)
			}
		}
	}
	text, _ := os.ReadFile(string(s.runs)) // the counts above have needed it
	if runs := slices.Sorted(strings.Lines(string(text))); len(slices.Compact(slices.Clone(runs))) != len(runs) {
		t.Error("some job has run twice on a minion")
	}
	t.Logf("%d kills, %d jobs, the slowest of %.1f s; %d ended just before their own master did", s.kills, len(jobs), slowest, orphans)
}
