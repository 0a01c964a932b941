package jobs

import (
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

const jid = "20260105031207000000"

var (
	start = time.Date(2026, 1, 5, 3, 12, 7, 0, time.UTC)
	both  = Keys{Identity: true, SessionKeys: true}
)

type rig struct {
	*Table
	roster  *roster.Roster
	returns []*report.Return
	parts   []*report.JobPart
}

func newRig(keys Keys) *rig {
	r := &rig{roster: roster.New(roster.Options{MaxMinions: 100}, nil)}
	r.Table = New(Options{Keys: keys, Pools: []string{"a"}, Minions: r.roster.List, Report: func(e report.Event) {
		if ret, ok := e.(*report.Return); ok {
			r.returns = append(r.returns, ret)
		} else {
			r.parts = append(r.parts, e.(*report.JobPart))
		}
	}})
	return r
}

func (r *rig) publish(pool, jid, function string, load Publish) *report.Publish {
	p := &report.Publish{Pool: pool, Master: "m1", Received: start, Subscribers: 1}
	load.JID, load.Function = jid, function
	r.Published(p, &load)
	return p
}

func (r *rig) answer(minion, jid, function string, after time.Duration, retcode int) {
	r.Returned(&report.Request{Pool: "a", Master: "m2", MinionID: minion, Received: start.Add(after)},
		&Return{JID: jid, Function: function, MinionID: minion, Success: retcode == 0, Retcode: retcode})
}

// samples returns the value of each counter, by its name and its labels' values.
func (r *rig) samples(t *testing.T) map[string]float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.Metrics())
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "saltweir_")
			for _, label := range m.GetLabel() {
				name += " " + label.GetValue()
			}
			found[name] = m.GetCounter().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	return found
}

func TestAJobIsCountedOnceHoweverOftenItIsSent(t *testing.T) {
	r := newRig(both)
	r.answer("web1", jid, "made.up", time.Second, 0)
	first, second := r.publish("a", jid, "state.apply", Publish{}), r.publish("b", jid, "state.apply", Publish{})
	r.answer("web2", jid, "state.apply", 2*time.Second, 2)
	r.answer("web3", jid, "state.apply", 4*time.Second, 0)
	r.answer("web2", jid, "state.apply", 9*time.Second, 2)

	if second.Place.Parent != first.Place.Span || len(r.parts) > 0 || len(r.returns) != 4 || !r.returns[3].Repeat {
		t.Fatalf("the second publish is at %+v, with parts %v and returns %v", second.Place, r.parts, r.returns)
	}
	for _, e := range r.returns {
		if e.Place.Trace != first.Place.Trace || e.Place.Parent != first.Place.Span || e.Job.Function != "state.apply" || e.Start != start {
			t.Errorf("the return of %s is %+v of %+v", e.MinionID, e, e.Job)
		}
	}
	job, _ := r.Get(jid, 2)
	if job.Returned != 3 || job.Failed != 1 || job.Slowest != "web3" || job.SlowestSeconds != 4 || job.Publishes != 2 || job.MissingKnown ||
		len(job.Returns) != 2 || job.Returns[0].Minion != "web2" || job.Returns[0].Repeats != 1 || job.Returns[1].Minion != "web3" {
		t.Errorf("the job is %+v", job)
	}
	samples := r.samples(t)
	for name, want := range map[string]float64{
		"jobs_total state.apply a": 1, "job_returns_total state.apply a success": 2, "job_returns_total state.apply a failure": 1,
		"job_repeated_returns_total a": 1, "job_return_duration_seconds state.apply a": 7,
	} {
		if samples[name] != want {
			t.Errorf("%s is %v, want %v", name, samples[name], want)
		}
	}
}

func TestAJobWhosePublishIsNotRead(t *testing.T) {
	r := newRig(both)
	r.answer("web1", jid, "cmd.run", 3*time.Second, 0)
	r.answer("web1", "custom", "cmd.run", 3*time.Second, 0)
	if r.Advance(start.Add(4 * time.Second)); len(r.returns) > 0 {
		t.Fatal("returns do not wait for their publish")
	}
	if r.Advance(start.Add(3*time.Second + returnWait)); len(r.returns) != 2 || len(r.parts) != 2 {
		t.Fatalf("after the wait there are returns %v and parts %v", r.returns, r.parts)
	}
	timed, _ := r.Get(jid, 1)
	untimed, _ := r.Get("custom", 1)
	if timed.TimeFrom != ByJID || timed.SlowestSeconds != 3 || untimed.TimeFrom != ByFirstReturn {
		t.Errorf("the jobs are %+v and %+v", timed, untimed)
	}
	if late := r.publish("a", jid, "cmd.run", Publish{}); late.Place.Parent != r.parts[0].Place.Span {
		t.Errorf("a late publish is at %+v, and not under the stand-in", late.Place)
	}
	if restarted := newRig(both).publish("a", jid, "cmd.run", Publish{}); restarted.Place.Trace != r.returns[0].Place.Trace {
		t.Error("another saltweir gives the job another trace")
	}
}

func TestWhoHasNotReturned(t *testing.T) {
	r := newRig(both)
	for id, pool := range map[string]string{"web1": "a", "web2": "a", "web3": "b", "db1": "a"} {
		r.roster.Report(&report.Request{
			Pool: pool, MinionID: id, Peer: netip.MustParseAddrPort("198.51.100.1:1"),
			Kind: report.KindSignIn, Outcome: report.Accepted, Verified: true, Received: start,
		})
	}
	for want, load := range map[string]Publish{
		"true [web2]":     {Glob: "web*"},
		"true [db1 typo]": {List: []string{"web1", "typo", "db1"}},
		"false []":        {},
	} {
		r.publish("a", want, "test.ping", load)
		r.answer("web1", want, "test.ping", 0, 0)
		job, _ := r.Get(want, 10)
		var missing []string
		for _, m := range job.Missing {
			missing = append(missing, m.Minion)
		}
		if got := fmt.Sprint(job.MissingKnown, missing); got != want {
			t.Errorf("for %+v, got %s, want %s", load, got, want)
		}
	}

	r = newRig(Keys{Identity: true})
	r.publish("a", jid, "test.ping", Publish{List: []string{"web1"}})
	if job, _ := r.Get(jid, 10); job.MissingKnown {
		t.Errorf("without session keys, %v are said to be missing", job.Missing)
	}
}

func TestListSelects(t *testing.T) {
	r := newRig(both)
	r.publish("a", "1", "state.apply", Publish{})
	r.publish("b", "2", "test.ping", Publish{})
	r.publish("a", "3", Poll, Publish{})
	r.answer("web1", "1", "state.apply", 0, 1)
	for _, c := range []struct {
		Query
		want string
	}{
		{Query{}, "21"}, {Query{Polls: true}, "321"}, {Query{Failed: true}, "1"}, {Query{Pool: "b"}, "2"},
		{Query{Minion: "web1"}, "1"}, {Query{Function: roster.Glob("test.*")}, "2"},
	} {
		c.Limit = 10
		got := ""
		for _, j := range r.List(c.Query).Jobs {
			got += j.JID
		}
		if got != c.want {
			t.Errorf("%+v lists %s, want %s", c.Query, got, c.want)
		}
	}
}

func TestOneMinionCannotCrowdOutJobsOrFunctions(t *testing.T) {
	r := newRig(both)
	r.publish("a", jid, "pkg.upgrade", Publish{})
	for i := range 5000 {
		r.answer("rogue", fmt.Sprint(i), fmt.Sprint("made.up", i), 0, 0)
		r.Returned(&report.Request{Pool: "a", MinionID: "rogue"}, &Return{JID: fmt.Sprint(i), MinionID: "below", Syndic: "rogue"})
		r.publish("a", fmt.Sprint("Poll", i), Poll, Publish{})
	}
	r.Flush()
	r.answer("web1", "", "mine.update", 0, 0)
	if _, kept := r.Get(jid, 1); !kept || len(r.jobs) != 1+maxJobs[hearsay]+maxJobs[polls] || len(r.returns) != 10_001 {
		t.Errorf("the real job is kept: %v, among %d; %d returns are reported", kept, len(r.jobs), len(r.returns))
	}
	if samples := r.samples(t); samples["job_returns_total mine.update a success"] != 1 || samples["jobs_total other a"] != 5000-maxFunctionsPerMinion {
		t.Errorf("the metrics are %v", samples)
	}

	for i := range 1000 {
		r.answer(fmt.Sprint("rogue", i), "", fmt.Sprint("more.made", i), 0, 0)
		r.publish("a", fmt.Sprint("typo", i), fmt.Sprint("typo.fun", i), Publish{})
	}
	if got, want := len(r.metrics.known), len(commonFunctions)+maxPublishedFunctions+maxReturnedFunctions; got != want {
		t.Errorf("%d functions have series, want %d", got, want)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const returns = 300_000
	for _, minions := range []int{10_000, returns} {
		r := newRig(both)
		r.opts.Report = func(report.Event) {}
		before := heap()
		for i := range returns {
			r.answer(strconv.Itoa(i%minions)+".web.example.org", strconv.Itoa(i/minions), "test.ping", 0, 0)
		}
		page := r.List(Query{Limit: 100})
		if grown := heap() - before; grown > maxBytes*5/4 || r.bytes > maxBytes {
			t.Errorf("jobs of %d minions take %d MB, and are charged %d", minions, grown>>20, r.bytes>>20)
		}
		if !slices.ContainsFunc(page.Jobs, func(j Summary) bool { return j.JID == fmt.Sprint(returns/minions-1) && j.Returned == minions }) {
			t.Errorf("the last job of %d minions is not whole: %+v", minions, page.Jobs)
		}
	}
}

func TestAJobIsUnheardUntilSomeMasterDeliversIt(t *testing.T) {
	r := newRig(both)
	for _, c := range []struct {
		master  string
		outcome report.PublishOutcome
		want    string
	}{{"m1", report.NoMinions, "true m1"}, {"m2", report.Delivered, "false m2"}, {"m3", report.NoMinions, "false m2"}} {
		r.Published(&report.Publish{Pool: "a", Master: c.master, Outcome: c.outcome}, &Publish{Job: report.Job{JID: jid}})
		if job, _ := r.Get(jid, 1); fmt.Sprint(job.Unheard, " ", job.Master) != c.want {
			t.Errorf("after the publish of %s the job is %+v, want %s", c.master, job, c.want)
		}
	}
}

func TestThePassiveHostOfAPairStaysOutOfATraceUntilItTakesOver(t *testing.T) {
	passive := newRig(both)
	p := &report.Publish{Pool: "a", Received: start, Outcome: report.NoMinions, Deserted: true}
	passive.Published(p, &Publish{Job: report.Job{JID: jid, Function: "state.apply"}})
	passive.Flush()
	trace := newRig(both).publish("a", jid, "state.apply", Publish{}).Place.Trace
	if p.Place.Trace == trace || len(passive.parts) > 0 || passive.samples(t)["jobs_total state.apply a"] != 0 {
		t.Errorf("the passive host has put the job at %+v, with %v, or counted it", p.Place, passive.parts)
	}
	passive.answer("web1", jid, "state.apply", time.Minute, 0)
	if len(passive.returns) != 1 || passive.returns[0].Place.Trace != trace || passive.returns[0].Start != start {
		t.Errorf("after a takeover its returns are %+v", passive.returns)
	}
}
