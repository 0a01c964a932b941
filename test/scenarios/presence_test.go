//go:build integration

package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/test/lab"
)

const extensionSource = "../../deploy/salt"

// The graces are cut to a few seconds, and the minions' reconnect with them.
const (
	shortGrace        = 3 * time.Second
	shortStartupGrace = 8 * time.Second
)

func journalOf(proxy *lab.Proxy, prefix string) []string {
	var page journal.Page
	proxy.GetJSON("/api/v1/events?after=0", &page)
	var events []string
	for _, e := range page.Events {
		if strings.HasPrefix(string(e.Type), prefix) {
			events = append(events, string(e.Type)+" "+e.ID)
		}
	}
	return events
}

func rosterOf(proxy *lab.Proxy, query string) []roster.Minion {
	var page roster.Page
	proxy.GetJSON("/api/v1/minions?"+query, &page)
	return page.Minions
}

func runHere(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// installExtension takes one of the documented ways on each release.
func installExtension(t *testing.T, l *lab.Lab, master *lab.Master) {
	if l.Salt.Version == lab.V3008 {
		// pip builds in the folder that it is given.
		source, target := filepath.Join(l.Dir, "extension"), filepath.Join(l.Dir, "site-packages")
		if err := os.CopyFS(source, os.DirFS(extensionSource)); err != nil {
			t.Fatal(err)
		}
		runHere(t, l.Python(), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--target", target, source)
		master.Env = append(master.Env, "PYTHONPATH="+target)
		return
	}
	// The engine was once this one file, which cp leaves where it is.
	master.File("_engines/saltweir.py", "def start(**options):\n    raise RuntimeError('the old engine was started')\n")
	runHere(t, "cp", "-r", extensionSource+"/_runners", extensionSource+"/_engines", filepath.Join(master.Dir, "files"))
	master.Launch()
	for _, kind := range []string{"runners", "engines"} {
		if out := master.SaltRun("saltutil.sync_" + kind).Output(); !strings.Contains(out, kind+".saltweir") {
			t.Fatalf("it synced %s", out)
		}
	}
	master.AwaitReady()
	master.Kill()
}

// The report: a master's process restarted, and every minion was announced as new, again and again.
func TestRestartsAnnounceNoMinionAsNew(t *testing.T) {
	onEverySalt(t, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 3)
		a, b, proxy := s.masters[0], s.masters[1], s.proxy
		web1, web3 := s.minions[0], s.minions[2]
		caller := l.Minion("caller", proxy.Addr)
		proxy.Settings["presence"] = lab.Settings{"grace": shortGrace.String(), "startup_grace": shortStartupGrace.String()}
		for _, minion := range s.minions {
			minion.Settings["recon_default"], minion.Settings["recon_max"] = 100, 500
		}

		// As a master writes a key that it accepts; 3008's fingerprint covers a final newline.
		a.Accept(web1.ID, strings.TrimSpace(web1.Key.Public))

		l.File("lost.sls", `{% for id in data['lost'] %}
say {{ id }}:
  runner.event.send:
    - args: {tag: reacted/{{ id }}}
{% endfor %}`)
		installExtension(t, l, b)
		b.Settings["saltweir"] = lab.Settings{"url": "http://" + proxy.Admin}
		b.Settings["engines"] = []lab.Settings{{"saltweir": lab.Settings{"poll": 0.2, "interval": 1}}}
		b.Settings["reactor"] = []lab.Settings{{"salt/presence/change": []string{filepath.Join(l.Dir, "files", "lost.sls")}}}
		s.start()

		var want []string
		expect := func(t *testing.T, more ...string) {
			t.Helper()
			want = append(want, more...)
			if got := journalOf(proxy, "minion."); !slices.Equal(got, want) {
				t.Fatalf("presence events: %v, want %v", got, want)
			}
		}
		awaitEngine := func() {
			rounds := func() int { return len(b.Events("salt/presence/present")) }
			before := rounds()
			l.Eventually("the engine to go over the roster and save its place", func() bool { return rounds() >= before+2 })
		}
		lostOnTheBus := func() (lost []string) {
			for _, e := range b.Events("salt/presence/change") {
				var change struct{ Lost []string }
				if err := json.Unmarshal(e.Data, &change); err != nil {
					t.Fatal(err)
				}
				lost = append(lost, change.Lost...)
			}
			return lost
		}

		l.Step("three minions at one address are present", func(t *testing.T) {
			l.Eventually("three present minions", func() bool { return len(rosterOf(proxy, "state=present&address=127.0.0.1")) == 3 })
			want = journalOf(proxy, "minion.")
			if got := strings.Join(slices.Sorted(slices.Values(want)), ", "); got != "minion.new web1, minion.new web2, minion.new web3" {
				t.Fatalf("presence events: %s", got)
			}
			var keys struct{ Minions map[string]string }
			a.SaltKey("--finger", "web1").Decode(&keys)
			row := rosterOf(proxy, "id=web1")[0]
			printed := map[string]string{lab.V3006: row.Fingerprint, lab.V3008: row.FingerprintPEM}[l.Salt.Version]
			if printed != keys.Minions["web1"] || row.Master != a.Address() || row.ProtocolVersion != 3 || row.LastSignIn.IsZero() {
				t.Errorf("the roster has %+v, and salt-key prints %v", row, keys)
			}
		})

		l.Step("salt-call, a failover, a restart and kill -9 say nothing", func(t *testing.T) {
			for _, call := range []*lab.Command{web1.Call("test.ping"), caller.Call("test.ping")} {
				call.Output()
			}
			a.Kill()
			proxy.AwaitActive(b)
			b.Reach(s.minions...)
			b.AwaitEvent("saltweir/master/changed")
			awaitEngine()

			// So far the engine has run with no link. These restarts turn it on.
			b.Kill()
			b.Settings["saltweir"].(lab.Settings)["link_key_file"] = l.LinkKeyFile()
			l.Start(b)
			b.Reach(s.minions...)

			proxy.Kill()
			proxy.Link()
			l.Start(proxy)
			started := time.Now()
			b.Reach(s.minions...)
			l.Eventually("the grace of the start to end", func() bool { return time.Since(started) > shortStartupGrace+time.Second })
			expect(t)
			if rows := rosterOf(proxy, "state=present&master="+b.Address()); len(rows) != 3 {
				t.Errorf("present on the new master: %+v", rows)
			}
			if rows := rosterOf(proxy, "state=absent"); len(rows) != 1 || rows[0].ID != "caller" {
				t.Errorf("absent: %+v", rows)
			}
		})

		l.Step("the extension, as it was installed, gives a link", func(t *testing.T) {
			proxy.AwaitCaughtUp(b)
			var active bool
			if b.SaltRun("saltweir.active").Decode(&active); !active || len(proxy.LinkOf(b).Problems) > 0 {
				t.Errorf("saltweir.active is %v, and the link is %+v", active, proxy.LinkOf(b))
			}
		})

		l.Step("the runner is right where manage.present is empty", func(t *testing.T) {
			runs := map[string]*lab.Command{
				"[]": b.SaltRun("manage.present"), "[web1 web2 web3]": b.SaltRun("saltweir.present"), "[caller]": b.SaltRun("saltweir.not_present"),
			}
			for want, run := range runs {
				var ids []string
				if run.Decode(&ids); fmt.Sprint(ids) != want {
					t.Errorf("got %v, want %s", ids, want)
				}
			}
		})

		l.Step("a killed minion is lost once, and a reactor fires", func(t *testing.T) {
			web3.Kill()
			l.Eventually("web3 to be absent", func() bool { return !*rosterOf(proxy, "id=web3")[0].Present })
			expect(t, "minion.lost web3")
			b.AwaitEvent("reacted/web3")
			awaitEngine()
			if lost, moves := lostOnTheBus(), b.Events("saltweir/master/changed"); !slices.Equal(lost, []string{"web3"}) || len(moves) != 1 {
				t.Errorf("on the bus: lost %v, and %d changes of master", lost, len(moves))
			}
			expect(t)
		})

		l.Step("it is forgotten by hand", func(t *testing.T) {
			if out := runHere(t, l.Binary(), "forget", "web*", "--state-dir", proxy.StateDir); out != "forgot web3\npresent, and so kept: 2\n" {
				t.Errorf("it printed %q", out)
			}
			expect(t, "minion.forgotten web3")
		})
	})
}

func TestTheEnginesDecisions(t *testing.T) {
	t.Parallel()
	runPythonTests(t, lab.New(t, zeromq3008), "test*.py")
}

// The inventory's digests must be the same on every release.
func TestTheInventoryOnOlderReleases(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3006, zeromq3007}, func(t *testing.T, l *lab.Lab) { runPythonTests(t, l, "test_inventory.py") })
}

// Each release reads the event bus in a way of its own.
func TestTheBusOnOlderReleases(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3006, zeromq3007}, func(t *testing.T, l *lab.Lab) { runPythonTests(t, l, "test_bus.py") })
}

func runPythonTests(t *testing.T, l *lab.Lab, pattern string) {
	runHere(t, "env", "PYTHONPATH="+l.Packages("gitpython"), l.Python(), "-B", "-m", "unittest", "discover", extensionSource+"/tests", pattern)
}
