//go:build integration

package scenarios

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// sharingSite has two masters that share their keys.
type sharingSite struct {
	*site
	a, b   *lab.Master
	auths  int                 // on both buses, when there was last a reason for one
	logged map[*lab.Minion]int // the length of each log then
}

func TestWithSharedKeysNoMinionNoticesAMove(t *testing.T) {
	onRows(t, andWS(relayRows(tcp3008)), func(_ *testing.T, l *lab.Lab) {
		s := &sharingSite{site: newSite(l, 2, 2), logged: map[*lab.Minion]int{}}
		s.a, s.b = s.masters[0], s.masters[1]
		for i, own := range s.link() {
			own["share_keys"] = true
			s.masters[i].Settings["loop_interval"] = 2 // how often Salt looks whether to rotate the AES key
			s.masters[i].Accept("retired", s.minions[0].Key.Public)
		}
		s.proxy.Pool["failback_after"] = "1s"
		s.start()
		s.awaitHeir(s.b)
		s.rotate()

		step := func(name string, run func(*testing.T)) {
			l.Step(name, func(t *testing.T) { run(t); s.checkUnnoticed(t) })
		}
		step("a kill, with a request in flight", s.killA)
		step("a restart, and a failback", func(t *testing.T) { l.Start(s.a); s.failBack(t) })
		step("both are patched in turn", s.patchBoth)
		step("a freeze, a thaw and a failback", s.freezeA)
	})
}

// awaitHeir waits until a standby has the keys, and on tcp every minion's id.
func (s *sharingSite) awaitHeir(standby *lab.Master) {
	s.proxy.AwaitSharedKeys(standby)
	s.lab.Eventually("every minion to be relayed from "+standby.Name, func() bool {
		return s.lab.Salt.Transport != lab.TCP || s.proxy.StatusOf(standby).StandbySubscribers == len(s.minions)
	})
}

// rotate leaves each tcp minion's id under a key that no master has any more.
func (s *sharingSite) rotate() {
	before := s.countAuths()
	s.a.SaltKey("--delete", "retired").Output()
	var changed, pinged time.Time
	s.lab.Eventually("the minions to take the new key, and no further one", func() bool {
		if time.Since(pinged) > 2*time.Second {
			s.a.Reach(s.minions...)
			pinged = time.Now()
		}
		if n := s.countAuths(); n != s.auths {
			s.auths, changed = n, time.Now()
		}
		return s.auths > before && pinged.Sub(changed) > 5*time.Second
	})
	s.awaitHeir(s.b)
	for _, minion := range s.minions {
		s.logged[minion] = len(minion.Log())
	}
}

func (s *sharingSite) countAuths() int {
	return len(s.a.Events("salt/auth")) + len(s.b.Events("salt/auth"))
}

func (s *sharingSite) checkUnnoticed(t *testing.T) {
	if n := s.countAuths() - s.auths; n > 0 {
		t.Errorf("the masters have fired salt/auth %d times", n)
	}
	for _, master := range s.masters {
		if slices.Contains(master.Requests(), lab.Undecryptable) {
			t.Errorf("%s has answered a request with bad load", master.Name)
		}
	}
	for minion, length := range s.logged {
		for line := range strings.Lines(leakedTask.ReplaceAllString(minion.Log()[length:], "")) {
			if s.isFalseAlarm(minion, line) || s.isWSNoise(line) {
				continue
			}
			if slices.ContainsFunc([]string{" WARNING ", " ERROR ", " CRITICAL ", "Traceback", "Connection to master"}, func(trouble string) bool { return strings.Contains(line, trouble) }) {
				t.Errorf("%s logged: %s", minion.ID, line)
			}
		}
	}
}

// leakedTask is what Salt 3008.6 logs of the minion's own event bus at each job, as a control shows.
var leakedTask = regexp.MustCompile(`.* Task was destroyed but it is pending!\ntask: .*PubServer\._drain_loop.*\n`)

// falseAlarm is what Salt 3007.17 logs half a minute after a return that its master has taken, as a control shows.
var falseAlarm = regexp.MustCompile(`failed to return the job information for job (\d+)`)

func (s *sharingSite) isFalseAlarm(minion *lab.Minion, line string) bool {
	job := falseAlarm.FindStringSubmatch(line)
	return job != nil && s.lab.Salt.Version == lab.V3007 && slices.ContainsFunc(s.masters, func(m *lab.Master) bool {
		return len(m.Events("salt/job/"+job[1]+"/ret/"+minion.ID)) > 0
	})
}

func (s *sharingSite) order(t *testing.T, verb string, master *lab.Master) {
	runHere(t, s.lab.Binary(), verb, master.Address(), "--state-dir", s.proxy.StateDir)
}

func (s *sharingSite) killA(t *testing.T) {
	gate, web := s.lab.Gate(), s.minions[0]
	s.a.Pillar("lab.sls", gate.Jinja())
	s.b.Pillar("lab.sls", "from_b: true") // the key tells, because 3008 masks a pillar's values
	job := s.a.Publish(web.ID, "pillar.items")
	gate.Await(1)
	s.a.Kill()
	s.b.Ping(s.minions...) // once, and with no wait for the failover
	if got := fmt.Sprint(s.b.Await(job, web)[0].Value); !strings.HasPrefix(got, "map[from_b:") {
		t.Errorf("the pillar is %s", got)
	}
	gate.Open()
}

// failBack needs no wait for the keys, since a planned move has its own.
func (s *sharingSite) failBack(*testing.T) {
	s.proxy.AwaitActive(s.a)
	s.a.Ping(s.minions...)
}

func (s *sharingSite) patchBoth(t *testing.T) {
	s.b.Stop()
	s.a.Ping(s.minions...)
	s.lab.Start(s.b)
	s.awaitHeir(s.b)
	s.proxy.AwaitCaughtUp(s.b)
	s.order(t, "drain", s.a)
	s.b.Ping(s.minions...)
	s.a.Stop()
	s.b.Ping(s.minions...)
	s.lab.Start(s.a)
	s.order(t, "enable", s.a)
	s.failBack(t)
}

func (s *sharingSite) freezeA(t *testing.T) {
	s.awaitHeir(s.b)
	s.a.Freeze()
	s.proxy.AwaitActive(s.b)
	s.b.Ping(s.minions...)
	s.a.Thaw()
	s.failBack(t)
}

func TestJobsOutlastKillsWithSharedKeys(t *testing.T) {
	onRows(t, relayRows(zeromq3006), func(t *testing.T, l *lab.Lab) { killUnderJobs(t, l, true) })
}
