//go:build integration

package scenarios

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

//go:embed testdata/relay.py
var relayModule string

// tally is a file to which relay.tally adds a line at each call.
type tally string

// count returns how many lines begin with some words.
func (path tally) count(words ...string) (n int) {
	text, _ := os.ReadFile(string(path)) // there is none before the first call
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, strings.Join(words, " ")+" ") || line == strings.Join(words, " ")+"\n" {
			n++
		}
	}
	return n
}

// relaySite is two linked masters with the same reactors. runs has "JOB MINION" for each run of
// relay.tally, and reactions has "JOB new MASTER" and "JOB MINION MASTER". JOB is the gate of a lab.hold.
type relaySite struct {
	*site
	own             []lab.Settings
	runs, reactions tally
}

func newRelaySite(l *lab.Lab, minions int) *relaySite {
	s := &relaySite{site: newSite(l, 2, minions), runs: tally(filepath.Join(l.Dir, "runs")), reactions: tally(filepath.Join(l.Dir, "reactions"))}
	s.own = s.link()
	l.Module("modules/relay.py", relayModule)
	l.Module("runners/relay.py", relayModule)
	l.File("react.sls", fmt.Sprintf(`{%% if data.fun in ("relay.tally", "lab.hold") %%}
{%% do salt["relay.tally"](%q, data.get("arg", data.get("fun_args"))[:2][-1] ~ " " ~ data.get("id", "new")) %%}
{%% endif %%}`, s.reactions))
	react := []string{filepath.Join(l.Dir, "files", "react.sls")}
	for _, master := range s.masters {
		master.Settings["reactor"] = []lab.Settings{{"salt/job/*/new": react}, {"salt/job/*/ret/*": react}}
	}
	return s
}

func (s *relaySite) start() {
	s.site.start()
	s.awaitRelay()
}

func (s *site) awaitRelay() {
	s.proxy.AwaitState(report.Up, s.masters...)
	s.lab.Eventually("any master to run jobs", func() bool { return s.proxy.Status().Pools[0].AnyMaster })
}

// tallied publishes relay.tally for the web minions.
func (s *relaySite) tallied(master *lab.Master, job string) lab.Job {
	return master.Publish("web*", "relay.tally", string(s.runs), job)
}

// checkOnce fails unless a job has run once on each minion, and each reactor once for it.
func (s *relaySite) checkOnce(t *testing.T, job string, minions ...*lab.Minion) {
	t.Helper()
	s.lab.Eventually("the reactors of "+job, func() bool { return s.reactions.count(job) > len(minions) })
	for _, minion := range minions {
		if runs, reactions := s.runs.count(job, minion.ID), s.reactions.count(job, minion.ID); runs != 1 || reactions != 1 {
			t.Errorf("%s ran %d times on %s, and the reactor %d times for its return; want once each", job, runs, minion.ID, reactions)
		}
	}
	if runs, reactions := s.runs.count(job), s.reactions.count(job, "new"); runs != len(minions) || reactions != 1 {
		t.Errorf("%s ran %d times in all, and the reactor %d times for its start; want %d and 1", job, runs, reactions, len(minions))
	}
}

// checkReacted fails unless the reactor for each minion's return has run once, and on that master.
func (s *relaySite) checkReacted(t *testing.T, job string, master *lab.Master) {
	t.Helper()
	for _, minion := range s.minions {
		s.lab.Eventually("the reactor of "+minion.ID, func() bool { return s.reactions.count(job, minion.ID) > 0 })
		if all, there := s.reactions.count(job, minion.ID), s.reactions.count(job, minion.ID, master.Name); all != 1 || there != 1 {
			t.Errorf("the reactor ran %d times for %s's return of %s, %d of them on %s", all, minion.ID, job, there, master.Name)
		}
	}
}

// signalEngine signals one of a master's engines, and none of its other processes.
func signalEngine(t *testing.T, master *lab.Master, engine string, signal syscall.Signal) {
	t.Helper()
	found := master.Children("engines." + engine)
	if len(found) != 1 {
		t.Fatalf("%s has the %s engines %v", master.Name, engine, found)
	}
	must(t, syscall.Kill(found[0], signal))
}

// shown returns what a salt command has printed for each minion, and its exit code, as fmt prints them.
func shown(t *testing.T, c *lab.Command) string {
	t.Helper()
	out, code := c.Result()
	all := map[string]any{}
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		if err := decoder.Decode(&all); err != nil {
			t.Fatalf("%v in %q", err, out)
		}
	}
	return fmt.Sprint(all, " ", code)
}

func relayRows(usual ...lab.Salt) []lab.Salt {
	if *everyRow {
		return []lab.Salt{zeromq3008, tcp3008, zeromq3007, tcp3007, zeromq3006, tcp3006}
	}
	return usual
}

func expectShown(t *testing.T, c *lab.Command, want string) {
	t.Helper()
	if got := shown(t, c); got != want {
		t.Errorf("the command shows %s; want %s\n%s", got, want, c.Log())
	}
}

const bothWebs = "map[web1:web1 web2:web2] 0"

func TestRelayRunsJobsFromAStandby(t *testing.T) {
	onRows(t, andWS(relayRows(tcp3008)), func(_ *testing.T, l *lab.Lab) {
		s := newRelaySite(l, 2)
		a, b := s.masters[0], s.masters[1]
		s.minions[0].Settings["grains"] = lab.Settings{"role": "front door"}
		l.Pillar("lab.sls", "name: {{ grains.id }}")
		for _, master := range s.masters {
			master.Settings["gather_job_timeout"], master.Settings["nodegroups"] = 4, lab.Settings{"second": "L@web2"}
			master.Settings["sudo_acl"], master.Settings["publisher_acl"] = true, lab.Settings{"ann": []string{"test.arg"}}
			master.Settings["sharedsecret"] = "sesame"
			master.Settings["external_auth"] = lab.Settings{"sharedsecret": lab.Settings{"bob": []any{lab.Settings{"web1": []string{"test.arg"}}}}}
		}
		l.File("present.sls", fmt.Sprintf(`{%% do salt["relay.tally"](%q, "present") %%}`, s.reactions))
		for i, master := range s.masters {
			s.own[i]["url"], master.Settings["engines"] = "http://"+s.proxy.Admin, []lab.Settings{{"saltweir": lab.Settings{"interval": 1}}, {"reactor": lab.Settings{}}}
			present := lab.Settings{"salt/presence/present": []string{filepath.Join(l.Dir, "files", "present.sls")}}
			master.Settings["reactor"] = append(master.Settings["reactor"].([]lab.Settings), present)
		}
		// The standby does not know of this minion, so it lets bob have a target that matches it.
		s.own[1]["mirror"] = lab.Settings{"keys": false}
		a.Accept("secret1", s.minions[0].Key.Public)
		startAPI := b.API()
		s.start()
		s.proxy.AwaitCaughtUp(a, b)

		l.Step("a job runs once, and so do its reactors", s.runsOnce)
		presence := func() [3]int {
			return [3]int{len(b.Events("salt/presence/present")), s.reactions.count("present", "a"), s.reactions.count("present", "b")}
		}
		before := presence()
		if *everyRow { // These start a score of commands.
			l.Step("each kind of target and of command", s.takesEveryCommand)
			l.Step("a long job and a minion that is down", s.waitsAsSaltDoes)
		}
		l.Step("an orchestration waits for a minion's event", s.hearsAMinionsEvent)
		l.Step("rights", func(t *testing.T) { s.keepsRights(t, startAPI()) })
		l.Step("only the active master reacts to presence", func(t *testing.T) {
			l.Eventually("three events on each master", func() bool { now := presence(); return min(now[0]-before[0], now[1]-before[1]) >= 3 })
			if n := presence()[2] - before[2]; n > 0 {
				t.Errorf("the standby has reacted %d times", n)
			}
		})
		l.Step("saltweir sees nothing amiss", func(t *testing.T) {
			if found := s.proxy.Logged("reached no minion"); len(found) > 0 || s.proxy.Metric("saltweir_findings", `code="job_unheard"`) > 0 {
				t.Errorf("it takes a relayed job for unheard: %q", found)
			}
		})
		l.Step("the active master reacts for a standby that cannot", s.reactsForAFrozenStandby)
		l.Step("the active master dies", s.outlastsTheActiveMaster)
		l.Step("a master dies with a return that it has not passed on", s.showsWhatADeadMasterTook)
		l.Step("the active master reacts for a standby whose reactor was changed", s.heedsAChangedReactor)
	})
}

func (s *relaySite) runsOnce(t *testing.T) {
	a, b := s.masters[0], s.masters[1]
	job := s.tallied(b, "plain")
	b.Await(job, s.minions...)
	s.checkOnce(t, "plain", s.minions...)
	s.checkReacted(t, "plain", b)
	for master, marked := range map[*lab.Master]bool{a: false, b: true} {
		if data := master.AwaitEvent("salt/job/" + job.JID + "/ret/web1").Data; strings.Contains(string(data), `"relayed_from"`) != marked {
			t.Errorf("the return on %s is %s; want it marked: %v", master.Name, data, marked)
		}
	}
	awaitLookup(s.lab, job, "map[web1:web1 web2:web2]", a, b)
}

func (s *relaySite) takesEveryCommand(t *testing.T) {
	b := s.masters[1]
	for target, want := range map[string]string{
		"--list|web1,web2": bothWebs, "--pcre|web[12]": bothWebs, "--nodegroup|second": "map[web2:web2] 0",
		"--compound|web* and G@role:front*": "map[web1:web1] 0", "--pillar|name:web2": "map[web2:web2] 0", "--batch=1|--static|web*": bothWebs,
		"--grain|role:front door": "map[web1:web1] 0", "--ipcidr|127.0.0.0/8": bothWebs,
	} {
		if got := shown(t, b.PlainSalt(append(strings.Split(target, "|"), "relay.tally", string(s.runs), "any")...)); got != want {
			t.Errorf("salt %s shows %s, want %s", target, got, want)
		}
	}
	if got := shown(t, b.PlainSalt("--subset=1", "web*", "test.true")); got != "map[web1:true] 0" && got != "map[web2:true] 0" {
		t.Errorf("salt --subset=1 shows %s", got)
	}
	b.PlainSalt("--async", "web*", "relay.tally", string(s.runs), "async").Output()
	s.checkOnce(t, "async", s.minions...)

	s.lab.File("orch.sls", fmt.Sprintf("relay.tally: {salt.function: [tgt: web*, arg: [%q, orchestrated]]}", s.runs))
	b.SaltRun("state.orchestrate", "orch").Output()
	s.checkOnce(t, "orchestrated", s.minions...)
	var up []string
	if b.Runner(&up, "manage.up", "web*"); fmt.Sprint(up) != "[web1 web2]" {
		t.Errorf("manage.up gives %q", up)
	}
}

func (s *relaySite) hearsAMinionsEvent(t *testing.T) {
	a, b := s.masters[0], s.masters[1]
	s.lab.File("wait.sls", "lab/rebooted: {salt.wait_for_event: [id_list: [web1]]}")
	waiting := b.SaltRun("state.orchestrate", "wait")
	s.lab.Eventually("the orchestration to end", func() bool {
		a.Run(s.minions[0], "event.send", "lab/rebooted")
		s.lab.Lapse(time.Second)
		return !waiting.Running()
	})
	waiting.Output()
	if data := string(b.AwaitEvent("lab/rebooted").Data); !strings.Contains(data, `"user": "Reactor"`) {
		t.Errorf("a reactor would run for the copy %s", data)
	}
}

func (s *relaySite) waitsAsSaltDoes(t *testing.T) {
	a, b := s.masters[0], s.masters[1]
	s.lab.Minion("down", s.proxy.Addr)
	gate := s.lab.Gate()
	long := b.PlainSalt("--timeout=1", "web1", "lab.hold", gate.Path)
	gate.Await(1)
	killed := b.Publish([]string{"web2"}, "lab.hold", s.lab.Gate().Path)

	var said []string
	for _, c := range []*lab.Command{a.PlainSalt("--timeout=1", "down", "test.true"), b.PlainSalt("--timeout=1", "down", "test.true")} {
		said = append(said, regexp.MustCompile(`\d{20}`).ReplaceAllString(shown(t, c), "JID"))
	}
	if said[0] != said[1] || !strings.Contains(said[0], "did not return") {
		t.Errorf("for a minion that is down, the active master shows %q and the standby %q", said[0], said[1])
	}

	var active map[string]struct{ Function string }
	b.Runner(&active, "jobs.active")
	// The salt command that waits may be asking after its job just then.
	maps.DeleteFunc(active, func(_ string, job struct{ Function string }) bool { return job.Function == "saltutil.find_job" })
	if len(active) != 2 || active[killed.JID].Function != "lab.hold" {
		t.Errorf("jobs.active gives %v; want two jobs, and %s among them", active, killed.JID)
	}
	if answer := fmt.Sprint(b.Run(s.minions[1], "saltutil.kill_job", killed.JID)); !strings.Contains(answer, "Signal 9 sent") {
		t.Errorf("saltutil.kill_job gives %q", answer)
	}
	gate.Open()
	expectShown(t, long, "map[web1:web1] 0")
}

func (s *relaySite) keepsRights(t *testing.T, api string) {
	b := s.masters[1]
	b.Env = []string{"SUDO_USER=ann"}
	allowed, refused := b.PlainSalt("web1", "test.arg"), b.PlainSalt("web1", "relay.tally", string(s.runs), "refused")
	b.Env = nil
	if got := shown(t, allowed); !strings.Contains(got, "__pub_user:sudo_ann") {
		t.Errorf("the job of a user in publisher_acl shows %s", got)
	}
	if out, _ := refused.Result(); !strings.Contains(out, "Authorization error") {
		t.Errorf("a job that publisher_acl forbids shows %s", out)
	}

	call := func(target, function string, args ...string) string {
		form := url.Values{"client": {"local"}, "tgt": {target}, "fun": {function}, "arg": args, "eauth": {"sharedsecret"}, "username": {"bob"}, "password": {"sesame"}}
		reply, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: lab.Patience}).PostForm(api+"/run", form)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body) // a part of it will not pass
		return string(body)
	}
	call("web1", "relay.tally", string(s.runs), "refused")
	if got := call("web1", "test.arg"); !strings.Contains(got, `"__pub_user": "bob"`) {
		t.Errorf("salt-api answers %s", got)
	}
	if got := call("*1", "test.arg"); !strings.Contains(got, `"__pub_tgt": ["web1"]`) {
		t.Errorf("the active master has not kept the target to the minions that were allowed: %s", got)
	}
	if n := s.runs.count("refused"); n > 0 {
		t.Errorf("forbidden jobs have run %d times", n)
	}
}

func (s *relaySite) reactsForAFrozenStandby(t *testing.T) {
	a, b, gate := s.masters[0], s.masters[1], s.lab.Gate()
	job := b.Publish("web*", "lab.hold", gate.Path)
	gate.Await(2)
	signalEngine(t, b, "saltweir", syscall.SIGSTOP)
	gate.Open()
	s.checkReacted(t, gate.Path, a)
	signalEngine(t, b, "saltweir", syscall.SIGCONT)
	b.Await(job, s.minions...)
	s.awaitRelay()
	// The standby's reactor takes its events in order, so it has seen those returns when it has reacted to these.
	b.Await(s.tallied(b, "thawed"), s.minions...)
	s.checkReacted(t, "thawed", b)
	s.checkReacted(t, gate.Path, a)
}

func (s *relaySite) outlastsTheActiveMaster(t *testing.T) {
	a, b := s.masters[0], s.masters[1]
	signalEngine(t, a, "reactor", syscall.SIGSTOP) // It will die with a backlog.
	b.Await(s.tallied(b, "backlog"), s.minions...)
	gate := s.lab.Gate()
	running := b.PlainSalt("--timeout=1", "web*", "lab.hold", gate.Path)
	gate.Await(2)
	a.Freeze()
	handed := s.tallied(b, "handed")
	byGrain := b.Publish(lab.Grain("role:front door"), "relay.tally", string(s.runs), "grain")
	a.Kill()
	during := s.tallied(b, "during")
	b.Await(handed, s.minions...)
	b.Await(during, s.minions...)
	b.Await(byGrain, s.minions[0])
	gate.Open()
	expectShown(t, running, bothWebs)
	s.checkOnce(t, "backlog", s.minions...)
	s.checkOnce(t, "handed", s.minions...)
	s.checkOnce(t, "during", s.minions...)
	s.checkOnce(t, "grain", s.minions[0])
	if arrivals := gate.Arrivals(); len(arrivals) != 2 {
		t.Errorf("the job that was running has run on %q", arrivals)
	}
}

func (s *relaySite) showsWhatADeadMasterTook(t *testing.T) {
	standby, active, early, gate := s.masters[0], s.masters[1], s.lab.Gate(), s.lab.Gate()
	delete(standby.Settings, "gather_job_timeout") // Salt's own is longer than it takes to miss a frozen engine.
	s.lab.Start(standby)
	s.awaitRelay()
	reactedTo := standby.Publish("web*", "lab.hold", early.Path)
	waiting := standby.PlainSalt("--timeout=1", "web*", "lab.hold", gate.Path)
	early.Await(2)
	gate.Await(2)
	var job lab.Job
	for _, event := range standby.Events("salt/job/") {
		if strings.HasSuffix(event.Tag, "/new") && strings.Contains(string(event.Data), gate.Path) {
			job.JID = strings.Split(event.Tag, "/")[2]
		}
	}
	signalEngine(t, active, "saltweir", syscall.SIGSTOP)
	early.Open()
	s.checkReacted(t, early.Path, active)
	signalEngine(t, active, "reactor", syscall.SIGSTOP)
	gate.Open()
	awaitLookup(s.lab, job, "map[web1:web1 web2:web2]", active)
	s.lab.Lapse(time.Second) // for the minions to be answered
	active.Kill()
	s.lab.Start(active)
	expectShown(t, waiting, bothWebs)
	standby.Await(reactedTo, s.minions...)
	s.checkReacted(t, gate.Path, standby)
	// The standby's reactor takes its events in order.
	standby.Await(s.tallied(standby, "back"), s.minions...)
	s.checkOnce(t, "back", s.minions...)
	s.checkReacted(t, early.Path, active)
}

func (s *relaySite) heedsAChangedReactor(t *testing.T) {
	active, standby := s.masters[0], s.masters[1]
	s.awaitRelay()
	active.Run(s.minions[0], "event.send", "salt/reactors/manage/delete") // Salt's reactor obeys no minion.
	standby.Await(s.tallied(standby, "unchanged"), s.minions...)
	s.checkReacted(t, "unchanged", standby)
	standby.SaltRun("reactor.set_leader", "False").Output()
	standby.Await(s.tallied(standby, "changed"), s.minions...)
	s.checkReacted(t, "changed", active)
}

func TestRelayGivesUpAJobThatCannotRunInTime(t *testing.T) {
	onRows(t, andWS(relayRows(zeromq3007)), func(t *testing.T, l *lab.Lab) {
		s := newRelaySite(l, 1)
		a, b, web := s.masters[0], s.masters[1], s.minions[0]
		delete(a.Settings, "engines")
		s.own[1]["relay_max_age"], b.Settings["gather_job_timeout"] = 8, 1
		s.site.start()
		s.proxy.AwaitLink(b)
		if s.proxy.Status().Pools[0].AnyMaster {
			t.Error("saltweir says that any master can run jobs, although the active one has no engine")
		}

		if got := shown(t, b.PlainSalt("--timeout=1", "web*", "relay.tally", string(s.runs), "late")); !strings.Contains(got, "never will be") || !strings.HasSuffix(got, " 1") {
			t.Errorf("salt shows %s; want it to wait, and then to say that the job was not sent", got)
		}
		b.AwaitEvent("saltweir/job/")
		l.Eventually("the finding", func() bool { return s.proxy.Metric("saltweir_findings", `code="job_unheard"`) > 0 })
		a.Kill()
		b.Await(s.tallied(b, "next"), web)
		if n := s.runs.count("late"); n > 0 {
			t.Errorf("the job that was given up has run %d times", n)
		}
	})
}

// Each of three shards runs another release.
func TestRelayReachesEveryShard(t *testing.T) {
	onRows(t, andWS(relayRows(zeromq3006)), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 3, 0)
		s.link()
		s.proxy.Pool["policy"] = "spread"
		next := map[string]string{lab.V3006: lab.V3008, lab.V3007: lab.V3006, lab.V3008: lab.V3007}
		if l.Salt.Transport == lab.WS { // which 3006 lacks
			next[lab.V3007] = lab.V3008
		}
		s.masters[1].Release(next[l.Salt.Version])
		s.masters[2].Release(next[next[l.Salt.Version]])
		c := newCrowd(t, l, "sim", 30, s.proxy.Addr, s.masters...)
		start(l, s.masters)
		l.Start(s.proxy)
		s.awaitRelay()
		c.joinThrough(s.proxy)
		// Nothing shows when a tcp master has acted on a subscription.
		l.Lapse(time.Second)
		for _, master := range s.masters {
			if s.proxy.StatusOf(master).Subscribers == 0 {
				t.Fatalf("%s has no shard", master.Name)
			}
			c.ping(t, master)
		}
		if got := c.Count(fleet.Published); got != 3*c.size {
			t.Errorf("%d minions got three jobs %d times in all", c.size, got)
		}
	})
}

// Both the top masters and those below them are linked.
func TestRelayGivesNoSyndicAJobTwice(t *testing.T) {
	onRows(t, relayRows(zeromq3006), func(t *testing.T, l *lab.Lab) {
		lower := newRelaySite(l, 1)
		upper := &site{lab: l, masters: []*lab.Master{l.Master("top"), l.Master("top-standby")}}
		upper.proxy = l.Proxy(upper.masters[0].Addr, upper.masters[1].Addr)
		upper.link()
		var syndics []*lab.Syndic
		for i, top := range upper.masters {
			top.Settings["order_masters"], lower.masters[i].Settings["syndic_master"] = true, upper.proxy.Addr
			top.Forget("web1")
			syndics = append(syndics, l.Syndic("syndic-"+lower.masters[i].Name, lower.masters[i], upper.proxy.Addr))
		}
		lower.start()
		upper.start()
		upper.awaitRelay()
		start(l, syndics)
		l.Eventually("both syndics to subscribe", func() bool { return upper.proxy.Status().Pools[0].Subscribers == len(syndics) })
		upper.masters[0].Reach(lower.minions...)

		standby := upper.masters[1]
		expectShown(t, standby.PlainSalt("--timeout=30", "web*", "relay.tally", string(lower.runs), "above"), "map[web1:web1] 0")
		job := lower.tallied(standby, "moving")
		standby.Await(job, lower.minions...)
		upper.masters[0].Kill()
		upper.proxy.AwaitActive(standby)
		standby.Ping(lower.minions...)
		for _, master := range lower.masters {
			if n := len(master.Events("salt/job/" + job.JID + "/new")); n != 1 {
				t.Errorf("the syndic of %s has passed the job on %d times", master.Name, n)
			}
		}
		if n := len(lower.masters[1].Returns(job)); n > 0 {
			t.Errorf("the lower standby has relayed its syndic's job, and has %d returns of it", n)
		}
	})
}
