package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/ha/handover/handovertest"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
	"github.com/saltweir/saltweir/internal/state/store"
)

// install puts a script at the path from which saltweir is started. Without one, it puts saltweir there.
func (s *stage) install(script string) (path string) {
	path = filepath.Join(filepath.Dir(s.file), "saltweir")
	_ = os.Remove(path)
	self, err := os.Executable()
	if script == "" && err == nil {
		err = os.Symlink(self, path)
	} else {
		// A process that another test forks meanwhile would hold the file open for writing.
		syscall.ForkLock.RLock()
		err = os.WriteFile(path, []byte(script), 0o700)
		syscall.ForkLock.RUnlock()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return path
}

// startInstalled runs saltweir under a program, if one is named, and ends all its heirs with the test.
func (s *stage) startInstalled(env []string, under ...string) *exec.Cmd {
	cmd := command(s.t, env)
	cmd.Args = slices.Concat(under, []string{s.install(""), "run", "--config", s.file})
	cmd.Path, cmd.SysProcAttr = cmd.Args[0], &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = nil
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	s.awaitVerb("active", "status")
	return cmd
}

func (s *stage) upgrade() (result control.Upgraded) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.expect(0, "", "upgrade", "--json")), &result); err != nil {
		s.t.Fatal(err)
	}
	return result
}

func (s *stage) journal() (page journal.Page) {
	s.t.Helper()
	response, err := http.Get(fmt.Sprintf("http://127.0.0.2:%d/api/v1/events?limit=1000", s.admin))
	if err != nil {
		s.t.Fatal(err)
	}
	defer http.DefaultClient.CloseIdleConnections()
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&page); err != nil {
		s.t.Fatal(err)
	}
	return page
}

// pings has every minion answer one job, and checks that none has ever signed in or subscribed again.
func (s *stage) pings(master standIn) {
	s.t.Helper()
	size := len(s.minions.Minions())
	want := s.minions.Count(fleet.JobReturned) + size
	master.Publish("*", "test.ping")
	for deadline := time.Now().Add(time.Minute); s.minions.Count(fleet.JobReturned) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("the job was not returned once by each: %v", s.minions)
		}
	}
	if s.minions.Count(fleet.SignedIn) != size || s.minions.Count(fleet.Subscribed) != size {
		s.t.Fatalf("minions have started over: %v", s.minions)
	}
}

func TestAnUpgradeIsNewsToNobody(t *testing.T) {
	s, hook := newStage(t), newWebhook(t)
	dead, a, ready, drained := s.master(standin.Config{}), s.master(standin.Config{}), s.master(standin.Config{}), s.master(standin.Config{})
	s.configure(fmt.Sprintf("alerts:\n  routes: [{type: webhook, url: %q}]\n", hook.url), dead, a, ready, drained)
	dead.stop()
	first := s.startInstalled(nil)
	s.join("web", 5)
	s.expect(0, "is drained and idle", "drain", drained.name)
	s.awaitVerb(`"ready": true`, "readiness", "--json", "--master", ready.name)
	s.awaitVerb("master_drained", "status", "--json")
	hook.until("firing", "master_down")
	time.Sleep(2 * time.Second) // what follows from all that is found, and told
	for len(hook.alerts) > 0 {
		<-hook.alerts
	}
	before, found := s.journal(), fmt.Sprint(s.overview().Findings)

	const upgrades = 3
	for i := range uint64(upgrades) {
		if u := s.upgrade(); u.From != "1.2.3" || u.To != "1.2.3" || u.PID == first.Process.Pid {
			t.Errorf("%+v", u)
		}
		if last := s.journal().LastSeq; last != before.LastSeq+i+1 {
			t.Errorf("the verb has returned, and the journal has gone from %d to %d", before.LastSeq, last)
		}
		if now := fmt.Sprint(s.overview().Findings); now != found {
			t.Errorf("the findings were\n%s\nand are\n%s", found, now)
		}
		s.expect(0, `"ready": true`, "readiness", "--json", "--master", ready.name)
		s.pings(a)
	}
	if err := first.Wait(); err != nil {
		t.Errorf("the old process ended with %v", err)
	}
	time.Sleep(3 * time.Second) // subscriptions settle meanwhile
	after := s.journal()
	if after.Journal != before.Journal || after.LastSeq != before.LastSeq+upgrades || len(after.Events) != len(before.Events)+upgrades || len(hook.alerts) > 0 {
		t.Errorf("%d alerts were sent, and after %d the journal has %+v", len(hook.alerts), before.LastSeq, after.Events[len(before.Events)-1:])
	}

	// The last process has the folder, and has saved what the first knew.
	if !store.InUse(s.stateDir()) {
		t.Error("the state folder is not locked")
	}
	_ = syscall.Kill(-first.Process.Pid, syscall.SIGKILL)
	s.awaitVerb("no saltweir is listening", "status")
	s.start()
	s.expect(0, "upgraded saltweir from 1.2.3 to 1.2.3", "events")
	s.expect(0, "web-00004", "events", "--type", "minion.new")
	s.expect(0, "5 known", "minions")
	s.awaitVerb("is drained", "status")
}

func TestAFailedUpgradeLeavesTheOldProcessServing(t *testing.T) {
	s := newStage(t)
	a := s.master(standin.Config{})
	s.configure("", a)
	first := s.startInstalled(nil)
	s.join("web", 3)
	fails := func(want string) {
		t.Helper()
		s.expect(1, want, "upgrade")
		s.expect(0, want, "events", "--type", "operator.upgrade")
		s.pings(a)
	}
	_ = os.Remove(s.install(""))
	fails("cannot be started: no such file")
	for script, want := range map[string]string{
		"#!/bin/sh\necho 'admin address in use' >&2; exit 1": "too old to take over; it said: admin address in use",
		handovertest.Script(handovertest.Offered, false):     "(exit status 7) while it was starting",
		handovertest.Script(handovertest.Given, false):       "(exit status 7) while it was taking over",
		handovertest.Script(handovertest.Given, true):        "hung while it was taking over",
	} {
		s.install(script)
		fails(want)
	}
	s.install("")
	s.configure("  polcy: x\n", a)
	fails(`unknown key "polcy"`)
	s.configure(fmt.Sprintf("- {name: b, listen: 127.0.0.1, ret_port: %d, publish_port: %d, masters: [127.0.0.3]}\n", s.port(), s.port()), a)
	fails("the address is already in use")
	if events := s.expect(0, "is up", "events", "--type", "master.*"); strings.Contains(events, "down") || strings.Contains(events, "degraded") {
		t.Errorf("the time for which saltweir stood still has counted against the master:\n%s", events)
	}

	s.configure("", a)
	s.expect(0, "Upgraded from 1.2.3 to 1.2.3.", "upgrade")
	s.pings(a)
	if err := first.Wait(); err != nil {
		t.Errorf("the old process ended with %v", err)
	}
}

func TestTheOldBinaryStartsAfreshIfTheNewOneDiesAfterTheCommit(t *testing.T) {
	s := newStage(t)
	s.configure("", s.master(standin.Config{}))
	env, await := fakeSystemd(t)
	s.startInstalled(env)
	s.join("web", 1)
	await("READY=1")
	before := s.journal().LastSeq
	s.install(handovertest.Script(handovertest.Committed, false))
	s.expect(1, "the old binary starts afresh", "upgrade")
	s.awaitVerb("started", "events", "--after", fmt.Sprint(before))
	s.install("")
	pid := s.upgrade().PID
	s.expect(0, "1 known", "minions")
	if told := await(fmt.Sprint("MAINPID=", pid)) + await("READY=1"); strings.Contains(told, "STOPPING") {
		t.Errorf("systemd would end the unit, since it was told:\n%s", told)
	}
}

func TestAnOrderThatMeetsAnUpgradeIsNotLost(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("", a, b)
	s.startInstalled(nil)
	s.awaitVerb("master "+b.name+" is up", "events")
	s.join("web", 2)
	finish := s.beginUpgrade()
	s.install("")
	var orders sync.WaitGroup
	for _, verb := range [][]string{{"drain", b.name}, {"reload"}, {"upgrade"}} {
		orders.Go(func() {
			if text, code := s.verb(verb...); code != 0 {
				t.Errorf("%s: exit %d: %s", verb[0], code, text)
			}
		})
	}
	time.Sleep(time.Second) // which mostly has them waiting by then; either way must work
	said := finish()
	if orders.Wait(); !strings.Contains(said, "Upgraded") || !s.overview().Pools[0].Masters[1].Drained {
		t.Errorf("%s, and %+v", said, s.overview().Pools[0].Masters[1])
	}
	if events := s.expect(0, "reloaded", "events"); strings.Count(events, "upgraded saltweir") != 2 {
		t.Errorf("the journal lacks an upgrade:\n%s", events)
	}
	s.pings(a)
}

// beginUpgrade returns once a new process has been started. That waits for finish, which returns what the verb has said.
func (s *stage) beginUpgrade() (finish func() string) {
	self, _ := os.Executable()
	dir := s.t.TempDir()
	s.install(fmt.Sprintf("#!/bin/sh\ntouch %[1]s/begun; until test -e %[1]s/go; do sleep 0.05; done; exec %s \"$@\"", dir, self))
	said := make(chan string, 1)
	go func() { text, _ := s.verb("upgrade"); said <- text }()
	for _, err := os.Stat(dir + "/begun"); err != nil && len(said) == 0; _, err = os.Stat(dir + "/begun") {
		time.Sleep(10 * time.Millisecond)
	}
	return func() string {
		_ = os.WriteFile(dir+"/go", nil, 0o600)
		return <-said
	}
}

func TestAStopDuringAnUpgradeStopsBoth(t *testing.T) {
	s := newStage(t)
	s.configure("", s.master(standin.Config{}))
	first := s.startInstalled(nil)
	finish := s.beginUpgrade()
	_ = first.Process.Signal(syscall.SIGTERM)
	if err := first.Wait(); err != nil {
		t.Errorf("the old process ended with %v", err)
	}
	if said := finish(); !strings.Contains(said, "saltweir is stopping") || strings.Contains(said, "serves on") {
		t.Errorf("the verb said: %s", said)
	}
	s.expect(1, "no saltweir is listening", "status")
}

func TestANewProcessThatIsSignalledDoesNotTakeOver(t *testing.T) {
	s := newStage(t)
	a := s.master(standin.Config{})
	s.configure("", a)
	s.startInstalled(nil)
	s.join("web", 1)
	self, _ := os.Executable()
	// It is signalled while it waits for its config, by which time it catches signals.
	s.install(fmt.Sprintf(`#!/bin/sh
mkfifo %[1]s.slow
{ exec 3>%[1]s.slow 4>&-; kill $$; cat %[1]s >&3; } 2>/dev/null &
exec %[2]s run --config %[1]s.slow`, s.file, self))
	s.expect(1, "it said: it was stopped by a signal", "upgrade")
	s.pings(a)
}

func TestAnUpgradeTakesUpWhatAReloadCannot(t *testing.T) {
	s := newStage(t)
	a, unfit := s.master(standin.Config{}), s.master(standin.Config{Decide: func(string) standin.Decision { return standin.Pend }})
	s.configure("", a, unfit)
	s.startInstalled(nil)
	s.join("web", 1)
	s.awaitVerb("web-00000", "readiness")
	s.awaitVerb("standby_not_ready", "status", "--json")
	s.expect(1, "--force", "switch", unfit.name)
	s.admin = s.port()
	s.configure("readiness: {enabled: false}\n", a, unfit)
	s.expect(3, "`saltweir upgrade` does as well", "reload")
	s.upgrade()
	s.pings(a)
	s.journal() // which is on the new admin port
	s.expect(0, unfit.name, "switch", unfit.name)
}

func TestUnderASupervisorTheFirstProcessStays(t *testing.T) {
	s := newStage(t)
	s.configure("", s.master(standin.Config{}))
	tini, pidFile := filepath.Join(t.TempDir(), "tini"), filepath.Join(t.TempDir(), "pid")
	if err := os.Symlink("/bin/sh", tini); err != nil {
		t.Fatal(err)
	}
	supervisor := s.startInstalled(nil, tini, "-c", `"$@" & echo $! >$0; wait $!`, pidFile)
	s.upgrade()
	s.upgrade()
	text, _ := os.ReadFile(pidFile)
	var first int
	_, _ = fmt.Sscan(strings.TrimSpace(string(text)), &first)
	if first <= 1 || syscall.Kill(first, syscall.SIGHUP) != nil {
		t.Fatalf("the first process, %q, has gone", text)
	}
	s.awaitVerb("SIGHUP reloaded", "events")
	_ = syscall.Kill(first, syscall.SIGTERM)
	if err := supervisor.Wait(); err != nil {
		t.Errorf("the first process ended with %v", err)
	}
	s.expect(1, "no saltweir is listening", "status")
}

// dumb-init and a terminal signal the whole group, and the first process then passes the signal on as well.
func TestASignalToTheWholeGroupCountsOnce(t *testing.T) {
	s := newStage(t)
	working, answer := make(chan struct{}, 1), make(chan struct{})
	a := s.master(standin.Config{Work: func(ctx context.Context, r standin.Request) {
		if r.Command == "_return" {
			working <- struct{}{}
			select {
			case <-answer:
			case <-ctx.Done():
			}
		}
	}})
	s.configure("", a)
	init := filepath.Join(t.TempDir(), "dumb-init")
	if err := os.Symlink("/bin/sh", init); err != nil {
		t.Fatal(err)
	}
	supervisor := s.startInstalled(nil, init, "-c", `"$@" & trap "" TERM; wait $!`, "")
	s.join("web", 1)
	s.upgrade()
	a.Publish("*", "test.ping")
	<-working
	_ = syscall.Kill(-supervisor.Process.Pid, syscall.SIGTERM)
	time.Sleep(time.Second) // in which it would take the echo for a second signal
	close(answer)
	if err := supervisor.Wait(); err != nil {
		t.Errorf("it did not stop in good order: %v", err)
	}
}

func TestAReloadAddsAndRemovesAPool(t *testing.T) {
	s := newStage(t)
	a := s.master(standin.Config{})
	const grace = "presence: {grace: 1s}\n"
	s.configure(grace, a)
	s.start()
	s.join("web", 2)
	// Masters advertise the publish port, so the second pool has the first one's, on another address.
	ret := s.port()
	b, c := s.master(standin.Config{}), s.master(standin.Config{})
	added := fmt.Sprintf("- {name: b, listen: 127.0.0.3, ret_port: %d, publish_port: %d, masters: [", ret, s.publish)
	for _, m := range []standIn{b, c} {
		added += fmt.Sprintf("{address: 127.0.0.2, ret_port: %d, publish_port: %d},", m.Address().Port(), m.PublishPort())
	}
	s.configure(added+"]}\n"+grace, a)
	s.expect(0, "Applied: pools[b] (added)", "reload")
	s.expect(0, "nothing has changed", "reload")
	db, err := fleet.New(fleet.Config{Master: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.3"), ret), Name: "db", Size: 1, Key: s.key})
	if err != nil {
		t.Fatal(err)
	}
	s.keepRunning(db.Run)
	s.awaitVerb("; 3 present", "minions")
	s.awaitVerb(`"ready": true`, "readiness", "--json", "--pool", "b")

	s.configure(grace, a)
	s.expect(0, "Applied: pools[b] (removed)", "reload")
	s.awaitVerb("db-00000", "events", "--type", "minion.lost")
	if pools := s.overview().Pools; len(pools) != 1 {
		t.Errorf("%+v", pools)
	}
	s.pings(a)
}
