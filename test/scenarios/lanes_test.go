//go:build integration

package scenarios

import (
	"maps"
	"slices"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// addLanes describes a saltweir with a lane for each of two masters, as in the
// manual's block of that label, and minions that list both lanes.
func addLanes(t testing.TB, l *lab.Lab, masters []*lab.Master, label string, ids ...string) *site {
	t.Helper()
	s := &site{lab: l, masters: masters, proxy: l.Proxy()}
	page := readSection(t, "Hot multi-master",
		"192.0.2.10", s.proxy.Addr, "192.0.2.20", l.Address(), "192.0.2.11", masters[0].Addr, "192.0.2.12", masters[1].Addr)
	page.configure(s.proxy, label)
	for _, pool := range s.proxy.Settings["pools"].([]any) {
		pool.(lab.Settings)["transport"] = l.Salt.Transport
	}
	for _, id := range ids {
		minion := l.Minion(id, s.proxy.Addr)
		maps.Copy(minion.Settings, page.block("minions"))
		s.minions = append(s.minions, minion)
	}
	return s
}

// callForNote runs a salt-call that needs a master, and a file "note" on it.
func callForNote(t testing.TB, minion *lab.Minion) {
	t.Helper()
	var got struct{ Local string }
	if minion.Call("cp.get_file_str", "salt://note").Decode(&got); got.Local != "served" {
		t.Errorf("salt-call printed %q, want the master's file", got.Local)
	}
}

func TestDeadHotMasterSlowsNoPingAndNoCall(t *testing.T) {
	onRows(t, andWS(saltsAnd(tcp3007)), func(t *testing.T, l *lab.Lab) {
		a, b := l.Master("a"), l.Master("b")
		s := addLanes(t, l, []*lab.Master{a, b}, "saltweir", "web1", "web2")
		strict := addLanes(t, l, s.masters, "saltweir, with no fallback", "strict")
		web := s.minions[0]
		for _, minion := range s.minions {
			// Whatever waits for the dead master then outlasts the lab's patience.
			for _, timeout := range []string{"auth_timeout", "request_channel_timeout", "return_retry_timer", "return_retry_timer_max"} {
				minion.Settings[timeout] = int(2 * lab.Patience.Seconds())
			}
		}
		everyone := slices.Concat(s.minions, strict.minions)
		l.File("note", "served")
		l.Start(a, b)
		l.Start(s.proxy, strict.proxy)
		s.proxy.AwaitState(report.Up, a, b)
		start(l, everyone)

		// Each of these jobs notes its runs at an open gate of its own.
		var counters []*lab.Gate
		runCounted := func(m *lab.Master) {
			counter := l.Gate()
			counter.Open()
			counters = append(counters, counter)
			m.Await(m.Publish("web*", "lab.hold", counter.Path), s.minions...)
		}
		copies := func(m *lab.Master, tag string, want int) {
			l.Eventually(m.Name+" to get the event "+tag, func() bool { return len(m.Events(tag)) >= want })
		}

		l.Step("either master commands every minion", func(*testing.T) {
			for _, master := range s.masters {
				master.Reach(everyone...)
				runCounted(master)
			}
			b.Run(web, "event.send", "lab/both-up")
			copies(a, "lab/both-up", 1)
			copies(b, "lab/both-up", 1)
		})

		// It is the one that salt-call tries first.
		a.Kill()
		s.proxy.AwaitState(report.Down, a)
		strict.proxy.AwaitState(report.Down, a)

		l.Step("nothing waits for the dead master", func(t *testing.T) {
			b.Ping(everyone...)
			runCounted(b)
			callForNote(t, web)
		})

		l.Step("the survivor gets an event once for each lane that it serves", func(*testing.T) {
			b.Run(web, "event.send", "lab/fallback")
			copies(b, "lab/fallback", 2)
			b.Run(strict.minions[0], "event.send", "lab/no-fallback")
			copies(b, "lab/no-fallback", 1)
			l.Eventually("the other copy to be held", func() bool { return strict.proxy.Status().Pools[0].HeldRequests > 0 })
		})

		l.Step("a master that is back commands every minion again", func(*testing.T) {
			l.Start(a)
			s.proxy.AwaitActive(a)
			a.Reach(s.minions...)
			runCounted(a)
			runCounted(b)
		})

		l.Step("no job ran twice, and no further event came", func(t *testing.T) {
			for i, counter := range counters {
				if runs := slices.Sorted(slices.Values(counter.Arrivals())); !slices.Equal(runs, []string{"web1", "web2"}) {
					t.Errorf("job %d ran on %v, want once on each minion", i+1, runs)
				}
			}
			for tag, want := range map[string]int{"lab/both-up": 1, "lab/fallback": 2, "lab/no-fallback": 1} {
				if got := len(b.Events(tag)); got != want {
					t.Errorf("the survivor got %s %d times, want %d", tag, got, want)
				}
			}
		})
	})
}
