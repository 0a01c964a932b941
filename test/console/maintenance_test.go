//go:build integration

package console

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// workload keeps jobs running on whichever master is active.
type workload struct {
	t       *testing.T
	lab     *lab.Lab
	proxy   *lab.Proxy
	masters []*lab.Master
	minions []*lab.Minion
	jobs    []job
}

type job struct {
	lab.Job
	on   *lab.Master
	gate *lab.Gate // open; it counts the runs
}

// overlap is how many jobs are under way at once.
const overlap = 3

func (w *workload) active() *lab.Master {
	for _, m := range w.proxy.Status().Pools[0].Masters {
		if m.Active {
			return w.masters[slices.IndexFunc(w.masters, func(other *lab.Master) bool { return other.Address() == m.Address })]
		}
	}
	w.t.Fatal("no master is active")
	return nil
}

func (w *workload) returners(j job) (ids []string) {
	for _, master := range w.masters {
		for _, r := range master.Returns(j.Job) {
			ids = append(ids, r.Minion)
		}
	}
	return ids
}

func (w *workload) unfinished() (n int) {
	for _, j := range w.jobs {
		if len(w.returners(j)) < len(w.minions) {
			n++
		}
	}
	return n
}

// work publishes another job if there is room for one.
func (w *workload) work() {
	if w.unfinished() >= overlap {
		return
	}
	j := job{on: w.active(), gate: w.lab.Gate()}
	j.gate.Open()
	received := func() float64 { return w.proxy.Metric("saltweir_publishes_total", `master="`+j.on.Address()+`"`) }
	unheard := func() float64 { return w.proxy.Metric("saltweir_publishes_total", `outcome="no_minions"`) }
	receivedBefore, unheardBefore := received(), unheard()
	j.Job = j.on.Publish("*", "lab.hold", j.gate.Path)
	w.lab.Eventually("saltweir to get the publish", func() bool { return received() > receivedBefore })
	// The pool may move between our look and the publish, which is then one on a standby.
	if unheard() == unheardBefore || w.active() == j.on {
		w.jobs = append(w.jobs, j)
	}
}

func (w *workload) until(what string, holds func() bool) {
	w.lab.Eventually(what, func() bool {
		w.work()
		return holds()
	})
}

// runOn goes on until a master has published more jobs than can be under way at once.
func (w *workload) runOn(master *lab.Master) {
	before := len(w.jobs)
	w.until("jobs on "+master.Name, func() bool {
		return len(slices.DeleteFunc(slices.Clone(w.jobs[before:]), func(j job) bool { return j.on != master })) > overlap
	})
}

func (w *workload) order(args ...string) {
	w.t.Helper()
	var answer map[string]any
	if code := verb(w.t, w.lab, w.work, &answer, append(args, "--state-dir", w.proxy.StateDir)...); code != 0 {
		w.t.Fatalf("saltweir %q exited with %d: %v", args, code, answer)
	}
}

func TestMaintenanceLosesNoJobAndNoConnection(t *testing.T) {
	l := lab.New(t, zeromq3008)
	a, b, c := l.Master("a"), l.Master("b"), l.Master("c")
	proxy := l.Proxy(a.Addr, b.Addr)
	proxy.Pool["policy"] = "failover" // so that it runs by a file
	web1, web2 := l.Minion("web1", proxy.Addr), l.Minion("web2", proxy.Addr)
	l.Start(a, b, c)
	l.Start(proxy, web1, web2)
	proxy.AwaitActive(a)
	proxy.AwaitState(report.Up, b)
	a.Reach(web1, web2)
	subscriptions := func() float64 { return proxy.Metric("saltweir_connections_accepted_total", `port="publish"`) }
	subscribed := subscriptions()

	w := &workload{t: t, lab: l, proxy: proxy, masters: []*lab.Master{a, b, c}, minions: []*lab.Minion{web1, web2}}
	w.runOn(a)
	w.order("drain", a.Addr)
	a.Terminate()
	w.until("a to stop", func() bool { return !a.Running() })
	a.Kill()
	a.Launch()
	w.until("a to be back", func() bool { return proxy.StatusOf(a).State == report.Up })
	a.AwaitReady()
	w.order("enable", a.Addr)
	w.runOn(b)

	file := proxy.StateDir + ".yaml"
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(strings.Replace(string(text), b.Addr+"\n", c.Addr+"\n", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	w.order("reload")
	w.until("b to be idle, and c up", func() bool { return proxy.StatusOf(b).Idle && proxy.StatusOf(c).State == report.Up })
	w.order("switch", c.Addr)
	w.runOn(c)

	l.Eventually("every job to return", func() bool { return w.unfinished() == 0 })
	c.Ping(web1, web2)
	for _, j := range w.jobs {
		runs, returns := slices.Sorted(slices.Values(j.gate.Arrivals())), slices.Sorted(slices.Values(w.returners(j)))
		if want := []string{"web1", "web2"}; !slices.Equal(runs, want) || !slices.Equal(returns, want) {
			t.Errorf("job %s of %s ran on %v and returned from %v", j.JID, j.on.Name, runs, returns)
		}
	}
	if again := subscriptions() - subscribed; again != 0 {
		t.Errorf("minions subscribed again %v times", again)
	}
	if lost := proxy.Metric("saltweir_requests_total", `outcome="master_lost"`); lost != 0 {
		t.Errorf("%v requests were with a master when it stopped", lost)
	}
	for _, minion := range w.minions {
		if found := minion.Logged("Traceback"); len(found) > 0 {
			t.Errorf("%s logged: %s", minion.ID, found[0])
		}
	}
	t.Logf("%d jobs", len(w.jobs))
}
