package cli

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

// offered returns what a shell is offered for the next word, and whether it would add the names of files.
func (s *stage) offered(verb string, args ...string) (words []string, files bool) {
	stdout, _, _ := output(s.t, nil, slices.Concat([]string{"__complete", verb, "--state-dir", s.stateDir()}, args)...)
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	return lines[:len(lines)-1], lines[len(lines)-1] != fmt.Sprint(":", int(cobra.ShellCompDirectiveNoFileComp))
}

func TestEveryVerbThatListsHasJSONFiltersAndCompletion(t *testing.T) {
	s := newStage(t)
	a := s.master(standin.Config{})
	s.configure("", a, s.master(standin.Config{}))
	s.start()
	s.join("web", 1)
	values := map[string]string{
		"pool": "default", "master": a.name, "minion": "web-00000", "state": "present", "type": "minion.new", "outcome": "accepted",
	}
	for _, verb := range NewCommand("").Commands() {
		if verb.GroupID != "Look:" {
			continue
		}
		name, filters := verb.Name(), 0
		verb.Flags().VisitAll(func(f *pflag.Flag) {
			if !strings.HasPrefix(f.Usage, "only ") {
				return
			}
			filters++
			if f.Value.Type() == "bool" || f.Name == "search" {
				return
			}
			if words, files := s.offered(name, "--"+f.Name, ""); files || !slices.Contains(words, values[f.Name]) {
				t.Errorf("%s --%s offers %q, and files: %v; want %q", name, f.Name, words, files, values[f.Name])
			}
		})
		if _, files := s.offered(name, ""); files || filters == 0 || verb.Flag("json") == nil {
			t.Errorf("%s has %d filters and the flag %v; it offers files: %v", name, filters, verb.Flag("json"), files)
		}
		if name == "jobs" || name == "job" { // they need a link or a key; the console's tests have those
			continue
		}
		args := map[string][]string{"top": {"--count", "1"}, "events": {"--limit", "1"}}[name]
		if stdout, stderr, _ := output(t, nil, append([]string{name, "--json", "--state-dir", s.stateDir()}, args...)...); !json.Valid([]byte(stdout)) {
			t.Errorf("%s --json: %s%s", name, stdout, stderr)
		}
	}
	if words, _ := s.offered("minions", "we"); !slices.Equal(words, []string{"web-00000"}) {
		t.Errorf("minions offers %q", words)
	}
	if words, _ := s.offered("forget", ""); len(words) > 0 {
		t.Errorf("forget offers %q, which are present", words)
	}
}

func TestAShellIsOfferedOnlyWordsThatItWillNotActOn(t *testing.T) {
	for _, word := range []string{"web-1.example.org", "hôte_2", "192.0.2.1:4506", "[2001:db8::1]:4506", "state.apply"} {
		if !plainWord.MatchString(word) {
			t.Errorf("%q is not offered", word)
		}
	}
	for _, word := range []string{"$(id)", "`id`", "a;b", "a b", "a\tb", "a\n", "*", "[a]", "--force", ":4", "~", `a\x1b`, "a'", "_activeHelp_ x", ""} {
		if plainWord.MatchString(word) {
			t.Errorf("%q is offered", word)
		}
	}
	s := newStage(t)
	s.configure("", s.master(standin.Config{}))
	s.start()
	s.join("$(id)", 1)
	if words, _ := s.offered("traces", "--minion", ""); len(words) > 0 {
		t.Errorf("a shell is offered %q", words)
	}
}

func TestFiltersNarrowTheListsAndLinkToThePage(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("", a, b)
	s.start()
	s.join("web", 3)
	page := fmt.Sprintf("http://127.0.0.2:%d/#/", s.admin)
	s.expect(0, "run jobs on "+a.name, "status")
	s.expect(0, page+"minions?q=web%2A&state=present\n", "minions", "web*", "--state", "present")
	s.expect(0, page+"requests?minion=web-00001&view=slowest\n", "traces", "slowest", "--minion", "web-00001")
	for _, typed := range []string{"WEB-00001", "Web*1", "127.0.", "127.0.0.0/8"} {
		s.expect(0, "web-00001", "minions", typed)
		s.expect(0, "web-00001\n", "minions", "--ids", "--search", typed)
		s.expect(0, "web-00001", "traces", "--outcome", "accepted", "--search", typed)
		if text := s.expect(0, "", "minions", "--ids", typed); text != "" {
			t.Errorf("for the glob %s, a script gets %q", typed, text)
		}
	}
	s.expect(0, "No request", "traces", "--outcome", "rejected")
	s.expect(1, `did you mean "bad_load"?`, "traces", "--outcome", "bad load")
	if text := s.expect(0, "web-00001", "events", "--minion", "web*1", "--limit", "1"); strings.Count(text, "\n") != 1 {
		t.Errorf("events of one minion:\n%s", text)
	}
	if text := s.expect(0, b.name, "events", "--master", b.name); strings.Contains(text, "web-") {
		t.Errorf("events of the standby:\n%s", text)
	}
	if text := s.expect(0, " 0 failed", "doctor", "--problems", "--timeout", "30s"); strings.Contains(text, a.name) {
		t.Errorf("doctor's problems:\n%s", text)
	}
	s.expect(3, "have not been compared", "drift", "--master", b.name)

	b.stop()
	s.awaitVerb(page+"masters?", "status")
	if text := s.expect(2, "AT RISK", "status", "--strict", "--master", a.name); strings.Contains(text, "\n"+b.name) {
		t.Errorf("the status of one master:\n%s", text)
	}
	stdout, _, _ := output(t, []string{"TZ=Asia/Tokyo"}, "events", "--state-dir", s.stateDir())
	if lines := strings.Count(stdout, "\n"); lines == 0 || strings.Count(stdout, " JST ") != lines {
		t.Errorf("the zone is not named:\n%s", stdout)
	}
}

func TestALinkLeadsToWhereThePageIsServed(t *testing.T) {
	web := filepath.Join(t.TempDir(), "web.yaml")
	if err := os.WriteFile(web, []byte("tls_server_config: {cert_file: a, key_file: b}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	host, _ := os.Hostname()
	for want, cfg := range map[string]config.Config{
		"http://" + host + ":4580":  {Admin: "0.0.0.0:4580"},
		"https://[::1]:4580":        {Admin: "[::1]:4580", AdminWebConfig: web},
		"https://example.org/weir/": {Admin: "127.0.0.1:4580", Alerts: config.Alerts{StatusURL: "https://example.org/weir/"}},
		"":                          {Admin: "127.0.0.1:4580", AdminWebConfig: web + ".gone"},
	} {
		if got := pageOf(cfg); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := (&target{admin: "https://me:hunter2@weir:4580"}).page(t.Context()); got != "https://weir:4580" {
		t.Errorf("with a password: %q", got)
	}
}

func TestActiveFollowsAFailoverAndFailsWithNoMaster(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{Address: netip.MustParseAddr("127.0.0.3")})
	s.configure("", a, b)
	s.start()
	want := func(wantOut, wantErr string, wantCode int, args ...string) {
		t.Helper()
		stdout, stderr, code := output(t, nil, append([]string{"active", "--state-dir", s.stateDir()}, args...)...)
		if stdout != wantOut || code != wantCode || !strings.Contains(stderr, wantErr) || (stderr == "") != (wantErr == "") {
			t.Errorf("active %q: exit %d, %q, %q", args, code, stdout, stderr)
		}
	}
	want(a.name+"\n", "", 0)
	a.stop()
	s.awaitVerb(`"master": "`+b.name, "active", "--json")
	want("127.0.0.3\n", "", 0, "--host")
	b.stop()
	s.awaitVerb("DOWN", "status")
	want("", b.name+" is down", 2)
	want("", "there is no pool", 1, "--pool", "eu")
}

func TestALanesFallbackIsNotWhereItsJobsRun(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("  policy: lane\n", a, b)
	s.start()
	s.expect(0, a.name, "active")
	a.stop()
	s.awaitVerb("fallback", "status")
	s.expect(2, b.name+" is only the lane's fallback", "active")
}
