//go:build integration

package scenarios

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// With no saltweir too, a ws minion logs tracebacks that end like this whenever a job closes a channel; see TestControls.
var wsCloseFault = regexp.MustCompile(`(?m)^RuntimeError: (no running event loop|Event loop is closed)$`)

// isWSNoise reports whether a line is part of those, or of aiohttp's complaints at each request.
func (s *site) isWSNoise(line string) bool {
	return s.lab.Salt.Transport == lab.WS && (!saltsOwnLine.MatchString(line) || strings.Contains(line, " salt.utils.asynchronous: "))
}

var saltsOwnLine = regexp.MustCompile(`^\S+ \d+ [A-Z]+ salt\.`)

// noticeFreezesSoon is for ws, where with no link only the workers' silence shows one.
func (s *site) noticeFreezesSoon() {
	if s.lab.Salt.Transport == lab.WS {
		s.proxy.Settings["health"] = lab.Settings{"worker_silence": "12s", "busy_silence": "12s"}
	}
}

// reviveMinions restarts ws minions, as their operator must after saltweir was killed.
func (s *site) reviveMinions() {
	if s.lab.Salt.Transport != lab.WS {
		return
	}
	for _, minion := range s.minions {
		minion.Kill()
	}
	start(s.lab, s.minions)
}

func TestDoctorAndInitFindAWSMaster(t *testing.T) {
	onRows(t, wsRows(), func(t *testing.T, l *lab.Lab) {
		master, own, dir := l.Master("a"), l.Address(), t.TempDir()
		l.Start(master)
		expect := func(want string, args ...string) {
			cmd := exec.CommandContext(t.Context(), l.Binary(), append(args,
				"--timeout", "30s", "--listen", own, "--admin", own+":4580", "--state-dir", dir, "--dns-server", l.DNS().Address)...)
			cmd.Env = []string{}
			if said, err := cmd.CombinedOutput(); !strings.Contains(string(said), want) || (err != nil) != strings.Contains(want, "wrong") {
				t.Errorf("%s does not say %q (%v):\n%s", args, want, err, said)
			}
		}
		expect("speaks ws", "doctor", "--master", master.Addr, "--transport", "ws")
		expect("wrong transport: the master speaks ws", "doctor", "--master", master.Addr, "--transport", "tcp")
		expect("wrong transport: the master speaks ws", "doctor", "--master", master.Addr)
		expect("speaks ws", "init", "--no-link", "--config", filepath.Join(dir, "saltweir.yaml"), master.Addr)
	})
}

func TestWSMinionThatChecksItsMasterIsBackAfterSaltweirRestarts(t *testing.T) {
	onRows(t, wsRows(), func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		master, web := s.masters[0], s.minions[0]
		web.Settings["master_alive_interval"] = 3
		s.start()
		s.proxy.Stop()
		l.Start(s.proxy)
		web.AwaitLog("Connection to master", "lost")
		master.Reach(web)
	})
}

// With no saltweir, a master's restart or a large publish costs a ws minion its subscription for good; see TestControls.
func TestWSMinionOutlivesWhatWouldLeaveItDeaf(t *testing.T) {
	onRows(t, wsRows(ws3007), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		master, web := s.masters[0], s.minions[0]
		s.proxy.Settings["health"] = lab.Settings{"rise": 1}
		s.proxy.Settings["admission"] = lab.Settings{"hold": "1s"}
		// With its pools, a 3008 master logs an error for each request, and so for each probe.
		master.Settings["worker_pools_enabled"] = false
		web.Settings["max_event_size"] = 16 << 20 // a return crosses the minion's own bus, which would trim it to 1 MiB
		padPublishes(master)
		l.Start(master, s.proxy)
		s.proxy.AwaitActive(master)

		// A 3007 master logs a traceback for each connection that closes.
		l.Step("probes leave the master's log quiet", func(t *testing.T) {
			l.Lapse(time.Second)
			before := len(master.Logged(" ERROR "))
			l.Lapse(4 * time.Second)
			if lines := master.Logged(" ERROR ")[before:]; len(lines) > 0 {
				t.Errorf("the master logged %d errors, such as: %s", len(lines), lines[0])
			}
		})
		l.Start(web)
		master.Reach(web)

		holdReturn := func() lab.Job {
			working := l.Gate()
			job := master.Publish(web.ID, "lab.hold", working.Path)
			working.Await(1)
			master.Kill()
			s.proxy.AwaitState(report.Down, master)
			working.Open()
			web.AwaitLog("Returning information for job: " + job.JID)
			l.Eventually("the return to be held", func() bool { return s.proxy.Status().Pools[0].HeldRequests > 0 })
			l.Lapse(2 * time.Second)
			return job
		}
		restart := func() {
			s.proxy.Freeze() // or the return could come before the lab listens for it
			l.Start(master)
			s.proxy.Thaw()
		}

		l.Step("its only master restarts, and a return waits for it past admission.hold", func(*testing.T) {
			job := holdReturn()
			restart()
			master.Await(job, web)
			master.Ping(web)
		})

		l.Step("a publish is too large for it", func(*testing.T) {
			publishTooMuch(master, web)
			s.proxy.AwaitLog("cause=message_size", "port=publish", "4 MiB")
			master.Ping(web)
		})

		l.Step("a return that is too large costs only itself", func(*testing.T) {
			refused := func() float64 { return s.proxy.Metric("saltweir_refusals_total", `cause="message_size"`) }
			before := refused()
			master.Publish(web.ID, "test.echo", strings.Repeat("x", 4<<20-4000)) // whose return has the text twice
			l.Eventually("it to be refused", func() bool { return refused() > before })
			master.Ping(web)
		})
		if starts := web.Logged("Starting up the Salt Minion"); len(starts) != 1 {
			t.Errorf("%s has started %d times, want once", web.ID, len(starts))
		}

		l.Step("a return is kept when its minion dies in an outage", func(*testing.T) {
			job := holdReturn()
			web.Kill()
			l.Eventually("the return to be kept", func() bool { return s.proxy.Status().KeptRequests > 0 })
			restart()
			master.Await(job, web)
		})
	})
}

// padPublishes makes each publish of a master that has yet to start larger than the request that asks for it.
func padPublishes(master *lab.Master) { master.Settings["master_id"] = strings.Repeat("m", 2000) }

// publishTooMuch sends a job that outgrows aiohttp's 4 MiB only as a padded publish.
func publishTooMuch(master *lab.Master, minion *lab.Minion) {
	master.Publish(minion.ID, "test.echo", strings.Repeat("x", 4<<20-1000))
}
