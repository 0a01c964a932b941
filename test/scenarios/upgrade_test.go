//go:build integration

package scenarios

import (
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

var upgrades = flag.Int("upgrades", 4, "how many upgrades to make in a row")

// Each upgrade comes while a job is on its way, a pillar is being rendered and a file is being downloaded.
const downloads = `import hashlib
import os


def until(gate, source, dest):
    digests = []
    while not digests or not os.path.exists(os.path.join(gate, "open")):
        __salt__["cp.get_file"](source, dest)
        with open(dest, "rb") as file:
            digests.append(hashlib.sha256(file.read()).hexdigest())
        os.remove(dest)
        with open(os.path.join(gate, "arrivals"), "a") as arrivals:
            arrivals.write("done\n")
    return sorted(set(digests))
`

func TestUpgradesGoUnnoticed(t *testing.T) {
	rows := []lab.Salt{zeromq3008, tcp3006}
	if *everyRow {
		rows = append(rows, zeromq3006, zeromq3007, tcp3007, tcp3008)
	}
	onRows(t, andWS(rows), func(t *testing.T, l *lab.Lab) {
		// All rows but two have a linked standby too, which shares the keys and runs jobs.
		linked := l.Salt != tcp3006 && l.Salt != zeromq3007
		s := newSite(l, map[bool]int{false: 1, true: 2}[linked], 2)
		master, web, other := s.masters[0], s.minions[0], s.minions[1]
		master.Settings["worker_threads"] = 3
		standby := s.masters[len(s.masters)-1]
		if linked {
			for _, own := range s.link() {
				own["share_keys"] = true
			}
		}
		image := strings.Repeat("0123456789abcdef", transferSize/16)
		l.File("image", image)
		l.Module("modules/downloads.py", downloads)
		l.Pillar("lab.sls", "{% if grains.get('gate') %}{% do salt['lab.hold'](grains.gate) %}{% endif %}\nrole: web\n")
		s.start()
		if linked {
			s.proxy.AwaitCaughtUp(s.masters...)
			s.proxy.AwaitSharedKeys(s.masters...)
			s.awaitRelay()
			l.Eventually("the standby to be ready", func() bool { return standbyIsReady(s.proxy) })
		}
		if linked && l.Salt.Transport != lab.WS { // whose subscribers give no id
			l.Eventually("all to be present", func() bool { return len(rosterOf(s.proxy, "state=present")) == len(s.minions) })
		}
		for _, minion := range s.minions {
			minion.AwaitLog("Running scheduled job: __mine_interval")
		}

		end, render, runs := l.Gate(), l.Gate(), l.Gate()
		runs.Open()
		download := master.Publish(web.ID, "downloads.until", end.Path, "salt://image", filepath.Join(web.Dir, "image"))
		end.Await(1)
		master.Run(other, "grains.setval", "gate", render.Path, "refresh_pillar=False")
		master.Ping(s.minions...)

		before := observe(s)
		var steady, pillars []lab.Job
		from := map[string]*lab.Master{}
		publish := func(masters ...*lab.Master) {
			for _, m := range masters {
				job := m.Publish("*", "lab.hold", runs.Path)
				steady, from[job.JID] = append(steady, job), m
			}
		}
		for i := range *upgrades {
			_ = os.Remove(filepath.Join(render.Path, "open")) // it is not there at first
			pillars = append(pillars, master.Publish(other.ID, "pillar.ls"))
			render.Await(i + 1)
			var publishing sync.WaitGroup
			publishing.Go(func() { publish(master, standby, master) })
			t.Logf("minions waited %.0f ms", 1000*s.proxy.Upgrade().PausedSeconds)
			render.Open() // a zeromq master may have queued a publish behind the worker that renders
			publishing.Wait()
			if publish(standby); linked {
				if status := s.proxy.StatusOf(standby); status.SharedKeys != report.KeysHeld {
					t.Errorf("after upgrade %d the standby's keys are %s: %s", i+1, status.SharedKeys, status.SharedKeysReason)
				}
				var running jobs.Running
				s.proxy.GetJSON("/api/v1/running?master="+master.Address(), &running)
				if !slices.ContainsFunc(running.Jobs, func(j jobs.RunningJob) bool { return j.JID == download.JID }) {
					t.Errorf("after upgrade %d the download is not among the running jobs: %+v", i+1, running)
				}
			}
			if got := master.Await(pillars[i], other)[0].Value; fmt.Sprint(got) != "[role]" {
				t.Errorf("the pillar is %v", got)
			}
			standby.Await(steady[len(steady)-1], s.minions...)
		}
		end.Open()

		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(image)))
		if digests, _ := master.Await(download, web)[0].Value.([]any); len(digests) != 1 || digests[0] != digest {
			t.Errorf("the downloads have the digests %v, want only %s", digests, digest)
		}
		master.Ping(s.minions...)
		for _, job := range slices.Concat(steady, pillars, []lab.Job{download}) {
			want, at := 1, cmp.Or(from[job.JID], master)
			if job.Fun == "lab.hold" {
				want = len(at.Await(job, s.minions...))
			}
			if got := len(at.Returns(job)); got != want {
				t.Errorf("%s %s has %d returns, want %d", job.Fun, job.JID, got, want)
			}
		}
		if got, want := len(runs.Arrivals()), len(steady)*len(s.minions); got != want || len(render.Arrivals()) != *upgrades {
			t.Errorf("jobs ran %d times and pillars were rendered %d times, want %d and %d", got, len(render.Arrivals()), want, *upgrades)
		}
		before.checkNothingNew(t, s)

		if linked {
			auths := len(standby.Events("salt/auth"))
			master.Kill()
			s.proxy.Upgrade()
			s.proxy.AwaitActive(standby)
			if standby.Ping(s.minions...); len(standby.Events("salt/auth")) != auths {
				t.Errorf("an upgrade during a failover has cost auths: %v", standby.Events("salt/auth")[auths:])
			}
		}
	})
}

func standbyIsReady(p *lab.Proxy) bool {
	var survey readiness.Survey
	p.GetJSON("/api/v1/readiness", &survey)
	return len(survey.Standbys) == 1 && survey.Standbys[0].Ready
}

// observation is how much the masters' buses, the minions' logs and the journal held at one moment.
type observation struct {
	events []int
	logs   []int
	seq    uint64
}

func observe(s *site) (o observation) {
	var page journal.Page
	s.proxy.GetJSON("/api/v1/events?limit=1", &page)
	o.seq = page.LastSeq
	for _, master := range s.masters {
		o.events = append(o.events, len(master.Events("")))
	}
	for _, minion := range s.minions {
		o.logs = append(o.logs, len(minion.Logged()))
	}
	return o
}

// routine matches what a minion logs at the level INFO for any job.
var routine = regexp.MustCompile(` INFO .*(Executing command|Starting a new job|execution finished|Returning information for job|Fetching file|Running scheduled job)`)

// ownBus matches what a busy minion logs about its own event bus. That is a Unix socket, whose subscribers have no address.
var ownBus = regexp.MustCompile(`.* ERROR asyncio: Task was destroyed but it is pending!\ntask: .*PubServer\._drain_loop.*\n?|` +
	`.* WARNING salt.transport.tcp: Publisher discarding slow subscriber  \(stream closed\)\n?`)

// A 3007.17 minion never awaits the event that tells a job's process of the master's reply, so each job logs this
// although it has returned. A return that has really failed is logged by the main process, as an ERROR.
const unheardReply = "WARNING salt.minion: The minion failed to return the job information"

func (o observation) checkNothingNew(t *testing.T, s *site) {
	t.Helper()
	for i, master := range s.masters {
		for _, event := range master.Events("")[o.events[i]:] {
			if event.Tag == "salt/auth" || strings.HasSuffix(event.Tag, "start") || strings.HasPrefix(event.Tag, "saltweir/") || strings.Contains(event.Tag, "presence") {
				t.Errorf("the bus of %s has %s: %s", master.Address(), event.Tag, event.Data)
			}
		}
	}
	for i, minion := range s.minions {
		for line := range strings.Lines(ownBus.ReplaceAllString(strings.Join(minion.Logged()[o.logs[i]:], "\n"), "")) {
			if !routine.MatchString(line) && !s.isWSNoise(line) && (s.lab.Salt.Version != lab.V3007 || !strings.Contains(line, unheardReply)) {
				t.Errorf("%s logged: %s", minion.ID, line)
			}
		}
	}
	var page journal.Page
	s.proxy.GetJSON(fmt.Sprint("/api/v1/events?limit=1000&after=", o.seq), &page)
	upgraded := 0
	for i, event := range page.Events {
		switch {
		case event.Seq != o.seq+uint64(i)+1:
			t.Errorf("event %d after %d has the number %d", i+1, o.seq, event.Seq)
		case event.Type == journal.OperatorUpgrade:
			upgraded++
		case event.Type != journal.AuditJob:
			t.Errorf("the journal has %s: %s", event.Type, event.Message)
		}
	}
	if upgraded != *upgrades {
		t.Errorf("the journal has %d upgrades, want %d", upgraded, *upgrades)
	}
}
