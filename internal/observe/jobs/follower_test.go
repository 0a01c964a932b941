package jobs

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

const (
	// skew is how far the masters' clocks are ahead of saltweir's.
	skew        = 90 * time.Second
	traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
)

// linkRig is a Follower of the masters m1, which serves, and m2. Its clock is at start, an hour after saltweir began.
type linkRig struct {
	*rig
	f       *Follower
	now     time.Time
	pending map[string][]engine.Summary
	minions map[string]roster.Minion
	passive bool
	passed  []report.Event
}

func newLinkRig(keys Keys) *linkRig {
	r := &linkRig{rig: newRig(keys), now: start.Add(-time.Hour), pending: map[string][]engine.Summary{}, minions: map[string]roster.Minion{}}
	for _, id := range []string{"web1", "web2"} {
		r.minions[id] = roster.Minion{ID: id, Key: report.Accepted, Present: new(true), Since: r.now.Add(-time.Hour)}
	}
	r.opts.Minions = func(q roster.Query) (page roster.Page) {
		for id, m := range r.minions {
			if q.ID(id) {
				page.Minions = append(page.Minions, m)
			}
		}
		return page
	}
	r.f = NewFollower(r.Table, FollowerOptions{
		Link: true, Tracing: true, Now: func() time.Time { return r.now }, Report: func(e report.Event) { r.passed = append(r.passed, e) },
		Status: func() report.Status {
			pool := report.PoolStatus{Name: "a", Masters: []report.MasterStatus{{Address: "m1", Active: true}, {Address: "m2"}}}
			if !r.passive {
				pool.Subscribers = 2
			}
			return report.Status{Pools: []report.PoolStatus{pool}}
		},
	})
	for _, master := range []string{"m1", "m2"} {
		r.f.Linked(master, engine.Hello{Run: "1"}, r.now)
	}
	r.now = start
	r.f.Polled("m1", engine.Poll{Now: mastersTime(start)}, start)
	r.f.links["m1"].epochSet = time.Time{}
	return r
}

func mastersTime(t time.Time) float64 { return float64(t.Add(skew).UnixMicro()) / 1e6 }

// pass lets time go by, with a poll of each engine that is up every half second, or less often in a long wait.
func (r *linkRig) pass(d time.Duration) {
	for end, step := r.now.Add(d), max(500*time.Millisecond, d/100); r.now.Before(end); {
		r.now = r.now.Add(step)
		for _, master := range []string{"m2", "m1"} {
			if r.f.links[master].up {
				r.f.Polled(master, engine.Poll{Now: mastersTime(r.now), Summaries: r.pending[master]}, r.now)
				r.pending[master] = nil
			}
		}
		r.f.step(r.now)
	}
}

func (r *linkRig) tell(master string, s engine.Summary) {
	if r.now = r.now.Add(10 * time.Millisecond); s.Time == 0 {
		s.Time = mastersTime(r.now)
	}
	r.pending[master] = append(r.pending[master], s)
}

func jobSummary(jid, function string, minions ...string) engine.Summary {
	return engine.Summary{Type: engine.JobSummary, JID: jid, Function: function, User: "ann", Target: "os:Debian", TargetType: "grain", Minions: minions}
}

// run has m1 announce a job, and publish it with that outcome.
func (r *linkRig) run(s engine.Summary, outcome report.PublishOutcome) {
	r.tell("m1", s)
	r.f.Report(&report.Publish{Pool: "a", Master: "m1", Received: r.now, Outcome: outcome, Deserted: r.passive})
}

func (r *linkRig) back(master, jid, minion string, retcode int) {
	r.tell(master, engine.Summary{Type: engine.ReturnSummary, JID: jid, Function: "state.apply", ID: minion, Success: true, Retcode: retcode})
}

func (r *linkRig) request(minion, name string) {
	r.now = r.now.Add(10 * time.Millisecond)
	r.f.Report(&report.Request{Pool: "a", MinionID: minion, Detail: name, Received: r.now, Peer: netip.MustParseAddrPort("192.0.2.1:1")})
}

// placed gives the jid of each request that has been passed on, by its name.
func (r *linkRig) placed() map[string]string {
	jids := map[string]string{}
	for _, e := range r.passed {
		if request, ok := e.(*report.Request); ok {
			if jids[request.Detail] = ""; request.Place != nil {
				jids[request.Detail] = request.Job.JID
			}
		}
	}
	return jids
}

func (r *linkRig) awaited() (ids []string) {
	for _, j := range r.f.Running("m1").Jobs {
		ids = append(ids, j.Awaited...)
	}
	return ids
}

func TestAJobIsOneTraceAcrossMastersWithNoKey(t *testing.T) {
	r := newLinkRig(Keys{})
	job := jobSummary(jid, "state.apply", "web1", "web2", "web3")
	job.Traceparent = traceparent
	r.run(job, report.Delivered)
	r.request("web1", "pillar")
	r.back("m1", jid, "web1", 0)
	r.back("m2", jid, "web2", 2) // m2 is polled first
	r.pass(time.Second)

	root, request := r.passed[0].(*report.Publish).Place, r.passed[1].(*report.Request).Place
	if root == nil || request == nil || len(r.returns) != 2 || len(r.parts) > 0 || fmt.Sprintf("00-%x-%x-01", root.Trace, root.Parent) != traceparent {
		t.Fatalf("the root is %+v and the request %+v, with %v and %v", root, request, r.returns, r.parts)
	}
	for _, at := range []report.Place{*request, r.returns[0].Place, r.returns[1].Place} {
		if at.Trace != root.Trace || at.Parent != root.Span {
			t.Errorf("%+v is not under %+v", at, root)
		}
	}
	d, _ := r.Get(jid, 10)
	if d.User != "ann" || d.Target != "os:Debian" || d.Master != "m1" || d.Failed != 1 || !d.MissingKnown || d.MissingTotal != 1 || d.Missing[0].Minion != "web3" {
		t.Errorf("the job is %+v", d)
	}
	if got := r.samples(t); got["jobs_total state.apply a"] != 1 || got["job_returns_total state.apply a failure"] != 1 {
		t.Errorf("the metrics are %v", got)
	}
	if got := r.awaited(); !slices.Equal(got, []string{"web3"}) {
		t.Errorf("%v are awaited", got)
	}
}

func TestARequestBelongsToItsMinionsOnlyJob(t *testing.T) {
	r := newLinkRig(Keys{})
	r.tell("m1", jobSummary("lost", ping, "web1"))
	r.tell("m1", jobSummary("0", ping, "web1"))
	r.back("m1", "0", "web1", 0)
	r.pass(10 * time.Second)
	r.request("web1", "before")
	r.pass(time.Second)
	r.run(jobSummary("1", "state.apply", "web1"), report.Delivered)
	r.run(jobSummary("2", Poll, "web1"), report.Delivered)
	r.request("web1", "alone")
	r.request("web2", "untargeted")
	r.run(jobSummary("3", "state.apply", "web1"), report.Delivered)
	r.request("web1", "both")
	r.back("m1", "1", "web1", 0)
	r.request("web1", "second")
	r.back("m1", "3", "web1", 0)
	r.pass(time.Second)
	r.request("web1", "after")
	r.pass(time.Second)
	if got, want := fmt.Sprint(r.placed()), "map[after: alone:1 before: both: second:3 untargeted:]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPublishIsPlacedOnlyIfItsJobIsPlain(t *testing.T) {
	r := newLinkRig(Keys{})
	r.run(jobSummary("1", "state.apply", "web1"), report.Delivered)
	r.run(jobSummary("2", "state.apply", "web1"), report.Delivered)
	r.tell("m1", jobSummary("3", "state.apply", "web1"))
	r.run(jobSummary("4", "state.apply", "web1"), report.Delivered)
	r.pass(10 * time.Second)
	var got []*report.Job
	for _, e := range r.passed {
		got = append(got, e.(*report.Publish).Job)
	}
	if got[0].JID != "1" || got[1].JID != "2" || got[2] != nil || len(r.parts) != 2 {
		t.Errorf("the publishes are of %v, and the other roots are %v", got, r.parts)
	}
}

func TestSpansWaitOnlyForALinkAndNotForLong(t *testing.T) {
	r := newLinkRig(Keys{})
	r.request("web1", "engines are silent")
	r.f.step(r.now.Add(maxHold - time.Millisecond))
	if len(r.passed) > 0 {
		t.Error("a request has not waited")
	}
	r.f.step(r.now.Add(maxHold))
	r.request("web1", "at the end")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := r.f.Run(ctx); err != nil || len(r.passed) != 2 {
		t.Errorf("%v, with %v", err, r.placed())
	}

	r = newLinkRig(Keys{})
	r.f.Unlinked("m1", errors.New("cut"), r.now)
	r.f.Removed("m2")
	if r.request("web1", "no link"); len(r.passed) != 1 {
		t.Error("a request waits with no link up")
	}
}

func TestKeysAndTheLinkCountNothingTwice(t *testing.T) {
	r := newLinkRig(both)
	r.tell("m1", jobSummary(jid, "state.apply", "web1", "web2"))
	r.back("m1", jid, "web1", 0)
	r.pass(time.Second)
	root := r.publish("a", jid, "state.apply", Publish{Glob: "*"}).Place
	r.answer("web1", jid, "state.apply", time.Second, 0)
	for range 2 {
		r.answer("web2", jid, "state.apply", time.Second, 0)
		r.back("m2", jid, "web2", 0)
	}
	r.answer("web1", "", "state.apply", time.Second, 0)
	r.back("m1", r.now.Add(skew).Format("20060102150405")+fmt.Sprintf("%06d", r.now.Nanosecond()/1000), "web1", 0)
	r.pass(10 * time.Second)
	got := r.samples(t)
	if got["jobs_total state.apply a"] != 1 || got["job_returns_total state.apply a success"] != 3 || got["job_repeated_returns_total a"] != 1 {
		t.Errorf("the metrics are %v", got)
	}
	if len(r.returns) != 4 || len(r.parts) > 0 || r.returns[0].Place.Parent != root.Span || r.List(Query{}).Total != 1 {
		t.Errorf("the returns are %v, and the roots %v", r.returns, r.parts)
	}
}

func TestWhatIsAnothersToCountIsOnlyListed(t *testing.T) {
	for _, passive := range []bool{true, false} {
		r := newLinkRig(Keys{})
		job, ret := jobSummary(jid, "state.apply", "web1", "web2"), engine.Summary{Type: engine.ReturnSummary, JID: jid, ID: "web1"}
		if r.passive = passive; !passive {
			r.now = r.f.runs.began.Add(time.Second)
			job.Time, ret.Time = mastersTime(r.now)-60, mastersTime(r.now)-50
		}
		r.tell("m1", job)
		r.tell("m1", ret)
		r.pass(time.Minute)
		if d, _ := r.Get(jid, 10); d.Returned != 1 || len(r.returns)+len(r.parts) > 0 || r.samples(t)["jobs_total state.apply a"] != 0 {
			t.Errorf("passive %v: the job is %+v, with %v and %v", passive, d, r.returns, r.parts)
		}
		if running := r.f.Running("m1"); running.Total != 1 || (running.Unseen != "") != passive {
			t.Errorf("passive %v: %+v", passive, running)
		}
		if r.passive = false; r.f.Running("m1").Unseen != "" {
			t.Error("a host that has taken over is still in doubt")
		}
	}
}

func TestAJobThatIsGivenUpForItsAgeStaysInDoubtUntilItReturns(t *testing.T) {
	r := newLinkRig(Keys{})
	r.run(jobSummary(jid, "state.apply", "web1"), report.Delivered)
	r.pass(62 * time.Minute)
	r.pass(time.Second)
	if running := r.f.Running("m1"); running.Total != 0 || !strings.Contains(running.Unseen, jid) {
		t.Errorf("after an hour: %+v", running)
	}
	r.tell("m2", engine.Summary{Type: engine.ReturnSummary, JID: jid, ID: "web1"})
	r.pass(time.Second)
	if running := r.f.Running("m1"); running.Unseen != "" {
		t.Errorf("after its return: %+v", running)
	}
}

func TestWhenAJobHasEnded(t *testing.T) {
	present := roster.Minion{Present: new(true), Since: start.Add(-time.Hour)}
	for _, c := range []struct {
		name          string
		minion        *roster.Minion
		publish, poll report.PublishOutcome // no poll if empty
		answers       bool
		after         time.Duration
		ended         bool
	}{
		{name: "a present minion runs on", minion: &present, after: 59 * time.Minute},
		{name: "but not for ever", minion: &present, after: 62 * time.Minute, ended: true},
		{name: "unless it is polled", minion: &present, poll: report.Delivered, answers: true, after: 70 * time.Minute},
		{name: "a busy one may miss polls", minion: &present, poll: report.Delivered, after: time.Minute},
		{name: "nobody got it", minion: &present, publish: report.NoMinions, after: 7 * time.Second, ended: true},
		{name: "an absent minion", minion: &roster.Minion{Present: new(false)}, after: 7 * time.Second, ended: true},
		{name: "may just have connected", minion: &roster.Minion{Present: new(false)}, after: 3 * time.Second},
		{name: "one that came later", minion: &roster.Minion{Present: new(true), Since: start.Add(6 * time.Second)}, after: 7 * time.Second, ended: true},
		{name: "a stranger", after: 25 * time.Second, ended: true},
		{name: "that answers polls", poll: report.Delivered, answers: true, after: time.Minute},
		{name: "unknown presence", minion: &roster.Minion{}, after: time.Minute},
		{name: "and no answer", minion: &roster.Minion{}, poll: report.Delivered, after: time.Minute, ended: true},
		{name: "to a poll that reached nobody", minion: &roster.Minion{}, poll: report.NoMinions, after: time.Minute},
	} {
		r := newLinkRig(Keys{})
		if c.minion != nil {
			r.minions["db1"] = roster.Minion{ID: "db1", Present: c.minion.Present, Since: c.minion.Since}
		}
		r.run(jobSummary(jid, "state.apply", "db1"), c.publish)
		for i := 0; r.now.Sub(start) < c.after; i++ {
			if r.pass(max(time.Second, c.after/100)); c.poll != "" {
				r.run(jobSummary(fmt.Sprint(i), Poll, "db1"), c.poll)
			}
			if c.answers {
				r.back("m1", fmt.Sprint(i), "db1", 0)
			}
		}
		if ended := len(r.awaited()) == 0; ended != c.ended {
			t.Errorf("%s: ended is %v", c.name, ended)
		}
		if r.pass(2 * linger); c.ended && (r.f.runs.tasks > 0 || len(r.f.runs.byMinion) > 0) {
			t.Errorf("%s: a task is still kept", c.name)
		}
	}
}

func TestARunningJobOutlastsAFloodAndDoubtIsSaid(t *testing.T) {
	r := newLinkRig(Keys{})
	r.run(jobSummary(jid, "state.apply", "web1"), report.Delivered)
	for i := range 1500 {
		r.tell("m1", jobSummary(fmt.Sprint(i), "test.ping", "web2"))
		r.back("m1", fmt.Sprint(i), "web2", 0)
	}
	r.pass(time.Second)
	if running := r.f.Running("m1"); running.Total != 1 || running.Jobs[0].JID != jid || running.Unseen != "" || r.f.Running("m2").Total > 0 {
		t.Errorf("%+v", running)
	}
	r.f.Polled("m1", engine.Poll{Missed: 1}, r.now)
	r.f.Unlinked("m2", errors.New("cut"), r.now)
	for master, want := range map[string]string{"m1": "lost track", "m2": "is down", "m3": NoLink} {
		if got := r.f.Running(master).Unseen; !strings.Contains(got, want) {
			t.Errorf("%s: %q lacks %q", master, got, want)
		}
	}
}

func TestKeysAloneShowRunningJobs(t *testing.T) {
	r := newLinkRig(both)
	r.f.Removed("m1")
	r.opts.Readable = func(string) bool { return true }
	r.publish("a", jid, "state.apply", Publish{List: []string{"web1", "web2", "dead"}})
	r.answer("web1", jid, "state.apply", time.Second, 0)
	r.now = start.Add(time.Minute)
	if got := r.awaited(); !slices.Equal(got, []string{"web2"}) {
		t.Errorf("%v are awaited", got)
	}
	r.answer("web2", jid, "state.apply", time.Minute, 0)
	if running := r.f.Running("m1"); running.Total > 0 || running.Unseen != "" {
		t.Errorf("%+v", running)
	}
	if r.publish("a", "2", "state.apply", Publish{}); r.f.Running("m1").Unseen == "" {
		t.Error("a job with no known minions leaves no doubt")
	}
}

func TestAnEnginesTextIsCheckedAndBounded(t *testing.T) {
	r := newLinkRig(Keys{})
	long := "\x1b" + strings.Repeat("x", 1<<20)
	r.tell("m1", engine.Summary{Type: engine.JobSummary, JID: jid, Function: "hunter2", User: long, Target: long, TargetType: long, Minions: []string{long}})
	r.tell("m1", jobSummary("../"+long, "test.ping", "web1"))
	r.pass(time.Second)
	d, _ := r.Get(jid, 10)
	if shown := fmt.Sprint(d, r.f.Running("m1")); len(shown) > 4000 || strings.ContainsAny(shown, "\x1b") || d.Function != Other || r.List(Query{}).Total != 1 {
		t.Errorf("%.4000q", shown)
	}
}

// reconnect cuts the link to m1 for a minute, in which meanwhile happens. It then reaches that run of the engine.
func (r *linkRig) reconnect(run string, meanwhile func()) Running {
	r.f.Unlinked("m1", errors.New("cut"), r.now)
	r.pass(30 * time.Second)
	meanwhile()
	r.pass(30 * time.Second)
	r.f.Linked("m1", engine.Hello{Run: run}, r.now)
	r.pass(time.Second)
	return r.f.Running("m1")
}

func TestOnlyAPublishThatNoEngineHeardRaisesDoubt(t *testing.T) {
	for _, c := range []struct {
		name          string
		unheard       report.PublishOutcome
		heard, doubts bool
	}{
		{name: "a quiet restart"},
		{name: "a publish to nobody", unheard: report.NoMinions},
		{name: "one that the new engine tells of", heard: true},
		{name: "one in the gap", unheard: report.Delivered, doubts: true},
		{name: "and another after it", unheard: report.Delivered, heard: true, doubts: true},
	} {
		r := newLinkRig(Keys{})
		r.run(jobSummary("1", ping, "web1"), report.Delivered)
		r.pass(time.Second)
		running := r.reconnect("2", func() {
			if c.unheard != "" {
				r.f.Report(&report.Publish{Pool: "a", Master: "m1", Received: r.now, Outcome: c.unheard})
			}
			if r.pass(time.Second); c.heard {
				r.run(jobSummary("2", ping, "web1"), report.Delivered)
			}
		})
		if (running.Unseen != "") != c.doubts {
			t.Errorf("%s: %+v", c.name, running)
		}
	}
}

func TestWhatAnEngineDroppedBeforeTheFirstPollMattersIfItIsRecent(t *testing.T) {
	for age, doubts := range map[time.Duration]bool{time.Minute: true, giveUp + time.Minute: false} {
		r := newLinkRig(Keys{})
		oldest := engine.Summary{Type: engine.ReturnSummary, JID: jid, ID: "web1", Time: mastersTime(r.now.Add(-age))}
		r.f.Polled("m2", engine.Poll{Now: mastersTime(r.now), Missed: 9, Summaries: []engine.Summary{oldest}}, r.now)
		if running := r.f.Running("m2"); (running.Unseen != "") != doubts {
			t.Errorf("%v: %+v", age, running)
		}
	}
}

func TestARunnerRunsUntilItReturnsOrItsMasterGoesDown(t *testing.T) {
	r := newLinkRig(Keys{})
	expect := func(when string, total int, doubts bool) {
		t.Helper()
		r.pass(time.Second)
		if running := r.f.Running("m1"); running.Total != total || (running.Unseen != "") != doubts || total > 0 && running.Jobs[0].Function != "runner.state.orch" {
			t.Errorf("%s: %+v", when, running)
		}
	}
	become := func(state report.State) { r.f.Report(&report.Health{Master: "m1", State: state}) }
	bounce := func() { become(report.Down); become(report.Up) }
	for id, function := range map[string]string{"1": "runner.state.orch", "2": "runner.state.orch", "3": watch} {
		r.tell("m1", engine.Summary{Type: engine.RunSummary, JID: id, Function: function})
	}
	expect("at first", 2, false)
	r.tell("m1", engine.Summary{Type: engine.RunEndSummary, JID: "1"})
	expect("once one has returned", 1, false)
	become(report.Down)
	expect("while the master is down", 0, false)
	r.reconnect("1", bounce)
	expect("if it was only out of reach", 1, false)
	r.reconnect("2", func() {})
	expect("if only the engine has restarted", 1, false)
	r.pass(giveUp)
	expect("after an hour", 0, true)
	r.reconnect("3", bounce)
	expect("after the master's restart", 0, false)
}

func TestARelayedJobRunsOnBothMastersUntilItIsReturnedOrGivenUp(t *testing.T) {
	typedOnStandby := func() *linkRig {
		r := newLinkRig(Keys{})
		r.tell("m2", jobSummary(jid, "state.apply", "web1"))
		r.f.Report(&report.Publish{Pool: "a", Master: "m2", Received: r.now, Outcome: report.NoMinions, Relayed: true})
		return r
	}
	state := func(r *linkRig) string {
		r.pass(10 * time.Second)
		d, _ := r.Get(jid, 10)
		return fmt.Sprint(r.f.Running("m1").Total, r.f.Running("m2").Total, d.Unheard)
	}

	r := typedOnStandby()
	r.tell("m1", engine.Summary{Type: engine.RelayedSummary, JID: jid})
	r.f.Report(&report.Publish{Pool: "a", Master: "m1", Received: r.now, Outcome: report.Delivered})
	relayed := state(r)
	if p := r.passed[1].(*report.Publish); p.Job == nil || p.Job.JID != jid {
		t.Errorf("the active master's publish is not in the job's trace: %+v", p)
	}
	r.back("m1", jid, "web1", 0)
	returned := state(r)

	r = typedOnStandby()
	held := state(r)
	r.tell("m2", engine.Summary{Type: engine.ExpiredSummary, JID: jid})
	if got, want := []string{relayed, returned, held, state(r)}, []string{"1 1 false", "0 0 false", "0 1 false", "0 0 true"}; !slices.Equal(got, want) {
		t.Errorf("running on each master, and unheard: %q; want %q", got, want)
	}
}

func TestAQuickReturnCountsIfItIsHeardOfBeforeItsRelayedJob(t *testing.T) {
	r := newLinkRig(Keys{})
	quick := strings.Replace(r.now.Add(skew).UTC().Format("20060102150405.000000"), ".", "", 1)
	r.tell("m1", engine.Summary{Type: engine.RelayedSummary, JID: quick})
	r.back("m1", quick, "web1", 0)
	r.pass(time.Second)
	r.tell("m2", jobSummary(quick, "state.apply", "web1"))
	r.pass(time.Second)
	if onM1, onM2 := r.f.Running("m1").Total, r.f.Running("m2").Total; onM1+onM2 > 0 {
		t.Errorf("it has returned, but %d jobs run on the active master and %d on the standby", onM1, onM2)
	}
}
