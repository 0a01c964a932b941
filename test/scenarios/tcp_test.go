//go:build integration

package scenarios

import (
	_ "embed"
	"fmt"
	"regexp"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// tunedIn is what a minion logs each time that it has subscribed and signed in.
const tunedIn = "Minion is ready to receive requests"

// reconnecting runs change, which must close the minions' publish connections,
// and waits until each of them is back.
func (s *site) reconnecting(change func()) {
	if s.lab.Salt.Transport != lab.TCP { // whose minions alone reconnect
		change()
		return
	}
	before := make([]int, len(s.minions))
	for i, minion := range s.minions {
		before[i] = len(minion.Logged(tunedIn))
	}
	change()
	for i, minion := range s.minions {
		s.lab.Eventually(minion.ID+" to reconnect", func() bool { return len(minion.Logged(tunedIn)) > before[i] })
	}
}

// checkTargets has the minions answer a glob and a list. A tcp master sends
// these two only to connections whose id it could decrypt. Both are repeated, since
// minions of one address that signed in just before a change may be sent back once more.
func (s *site) checkTargets(master *lab.Master) {
	master.Reach(s.minions...)
	var ids []string
	for _, minion := range s.minions {
		ids = append(ids, minion.ID)
	}
	master.ReachBy(ids, s.minions...)
}

func TestTCPMinionNeverMeetsADeadAddress(t *testing.T) {
	onRows(t, []lab.Salt{earlyTCP3007, tcp3007, tcp3008, tcp3006}, func(t *testing.T, l *lab.Lab) {
		rounds, minions := 2, 3
		if l.Salt == earlyTCP3007 {
			// Its minions can hang when they reconnect, and only now and then.
			rounds, minions = 10, 5
		}
		s := newSite(l, 2, minions)
		s.follow(t, "tcp")
		l.DNS().Set(masterName, longTTL, l.Address())
		s.proxy.Pool["masters"] = append([]any{l.Address(), masterName}, s.proxy.Pool["masters"].([]any)...)
		// Each fall doubles the probes that a master needs before it is a standby again.
		s.proxy.Settings["health"] = lab.Settings{"rise": 1}
		active, standby := s.masters[0], s.masters[1]
		l.Start(active, standby)
		l.Start(s.proxy)

		l.Step("salt-call works at its first try", func(t *testing.T) {
			l.File("note", "served")
			caller := l.Minion("caller", s.proxy.Addr)
			caller.Settings["auth_timeout"] = int(2 * lab.Patience.Seconds())
			callForNote(t, caller)
		})

		start(l, s.minions)
		s.checkTargets(active)
		for round := range rounds {
			l.Step(fmt.Sprint("all answer the standby after kill ", round+1), func(*testing.T) {
				if !standby.Running() {
					l.Start(standby)
				}
				s.proxy.AwaitState(report.Up, standby)
				s.reconnecting(active.Kill)
				s.checkTargets(standby)
			})
			active, standby = standby, active
		}

		l.Step("all answer after the only master restarts", func(*testing.T) {
			s.reconnecting(func() {
				active.Kill()
				l.Start(active)
			})
			s.checkTargets(active)
		})

		l.Step("all answer after saltweir restarts", func(*testing.T) {
			for _, stop := range []func(){s.proxy.Stop, s.proxy.Kill} {
				s.reconnecting(func() {
					stop()
					l.Start(s.proxy)
				})
				s.checkTargets(active)
			}
		})
	})
}

//go:embed testdata/pillars.py
var pillarsModule string

// Up to 3007 a connection stays with the worker that accepted it, so requests
// that shared one would all wait for that worker.
func TestEveryWorkerOfATCPMasterIsUsed(t *testing.T) {
	const workers = 4
	pillarLine := regexp.MustCompile(`(?m)^\S+ (\d+) \w+ salt\.\S+: AES payload received with command _pillar$`)
	onRows(t, andWS([]lab.Salt{tcp3007, tcp3008}), func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		master, web := s.masters[0], s.minions[0]
		master.Settings["worker_threads"] = workers
		// With its pools on, 3008 itself hands every tcp request to one worker.
		master.Settings["worker_pools_enabled"] = false
		l.Module("modules/pillars.py", pillarsModule)
		s.start()
		l.Pillar("lab.sls", "slow: {{ salt['test.sleep'](1) }}\n")

		// On a loaded machine one worker may accept several of a burst's connections.
		l.Eventually("one burst of requests to reach every worker", func() bool {
			burst, before := l.Gate(), len(master.Log())
			var jobs []lab.Job
			for range 2 * workers {
				jobs = append(jobs, master.Publish(web.ID, "pillars.after_hold", burst.Path))
			}
			burst.Await(len(jobs))
			burst.Open()
			for _, job := range jobs {
				master.Await(job, web)
			}
			used := map[string]bool{}
			for _, line := range pillarLine.FindAllStringSubmatch(master.Log()[before:], -1) {
				used[line[1]] = true
			}
			return len(used) == workers
		})
	})
}

func TestPeersOfTheOtherTransportAreNamed(t *testing.T) {
	onRows(t, andWS([]lab.Salt{zeromq3008, tcp3007}), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		master := s.masters[0]
		other := map[string]string{lab.TCP: lab.ZeroMQ, lab.ZeroMQ: lab.TCP, lab.WS: lab.TCP}[l.Salt.Transport]
		s.proxy.Pool["transport"] = other
		l.Start(master, s.proxy)
		s.minions[0].Launch()

		explanation := fmt.Sprintf("speaks Salt's %s transport, but this pool's is %s", l.Salt.Transport, other)
		s.proxy.AwaitLog("master="+master.Address(), explanation)
		s.proxy.AwaitLog("peer=127.0.0.1:", explanation)
		if state := s.proxy.StatusOf(master).State; state != report.Down {
			t.Errorf("the master is %s, want down", state)
		}
	})
}
