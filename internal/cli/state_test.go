package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/standin"
)

func (s site) await(t *testing.T, path, text string) string {
	t.Helper()
	deadline := time.After(time.Minute)
	for poll := time.Tick(50 * time.Millisecond); ; {
		_, body := s.get(t, path)
		if strings.Contains(body, text) {
			return body
		}
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("%s never showed %s:\n%s", path, text, body)
		}
	}
}

func TestASecondSaltweirOnOneFolderIsRefused(t *testing.T) {
	t.Parallel()
	file := newSite(t).write(t, "")
	start(t, nil, "run", "--config", file)
	_, stderr, code := output(t, nil, "run", "--config", newSite(t).write(t, ""), "--state-dir", filepath.Dir(file))
	if code != 1 || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, filepath.Dir(file)+": another saltweir is using it") {
		t.Errorf("exit %d: %s", code, stderr)
	}
}

func TestADamagedStateFileIsAFindingWithADocumentedMetric(t *testing.T) {
	s := newSite(t)
	file := s.write(t, "")
	if err := os.WriteFile(filepath.Join(filepath.Dir(file), "state.db"), []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	p := start(t, nil, "run", "--config", file)
	p.awaitLine("state_set_aside")
	s.await(t, "/api/v1/status", `"code": "state_set_aside"`)
	s.await(t, "/api/v1/events", `"code": "state_set_aside"`)
	metrics := s.await(t, "/metrics", `saltweir_findings{code="state_set_aside",severity="warning"} 1`)

	docs, _ := os.ReadFile("../../docs/reference.md")
	for _, name := range regexp.MustCompile(`(?m)^# TYPE (saltweir_\w+) (\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(string(docs), "| `"+name[1]+"` | "+name[2]+" |") {
			t.Errorf("%s is not documented", name[1])
		}
	}
}

func TestForgetSaysWhatIsWrong(t *testing.T) {
	s := newSite(t)
	file := s.write(t, "")
	if _, stderr, code := output(t, nil, "forget", "web", "--config", file); code != 1 || !strings.Contains(stderr, filepath.Dir(file)+"/control.sock; start it") {
		t.Errorf("with no saltweir: exit %d: %s", code, stderr)
	}
	start(t, nil, "run", "--config", file)
	for want, args := range map[string][]string{
		"name a minion":           {},
		"no minion in the roster": {"web"},
		`"soon" is not a`:         {"*", "--absent-for", "soon"},
		`"" is not a`:             {"*", "--absent-for", ""},
	} {
		if _, stderr, code := output(t, nil, append([]string{"forget", "--config", file}, args...)...); code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%v: exit %d: %s", args, code, stderr)
		}
	}
	stdout, stderr, code := output(t, nil, "forget", "*", "--absent-for", "7d", "--json", "--state-dir", filepath.Dir(file))
	if code != 0 || strings.Join(strings.Fields(stdout), "") != `{"forgotten":[],"present":[]}` {
		t.Errorf("with nobody to forget by age: exit %d: %s%s", code, stdout, stderr)
	}
}

func TestADeletedStateFolderIsWrittenAnew(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("", a, b)
	s.start()
	s.join("web", 3)
	s.expect(0, "is drained and idle", "drain", b.name)
	if err := os.Rename(s.stateDir(), s.stateDir()+".gone"); err != nil {
		t.Fatal(err)
	}
	s.awaitVerb("3 known", "minions") // through a new socket
	s.awaitVerb(`"code": "state_rewritten"`, "status", "--json")
	s.process.signal(syscall.SIGKILL)
	s.process.exitCode()

	s.start()
	s.expect(0, " drained master "+b.name, "events", "--type", "operator.*")
	s.expect(0, "web-00002", "events", "--type", "minion.new")
	s.awaitVerb(`"drained": true`, "status", "--json")
}
