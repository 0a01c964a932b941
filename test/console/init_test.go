//go:build integration

package console

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/test/lab"
)

var forMasters = regexp.MustCompile(`(?s)\n(module_dirs: .*?)\n\n`)

func TestWhatInitPrintsLeadsToAWarmStandby(t *testing.T) {
	t.Parallel()
	l := lab.New(t, zeromq3008)
	a, b, own, dir := l.Master("a"), l.Master("b"), l.Address(), t.TempDir()
	file := filepath.Join(dir, "saltweir.yaml")
	l.Start(a, b)

	cmd := exec.CommandContext(t.Context(), l.Binary(), "init", "--config", file, "--timeout", "30s",
		"--listen", own, "--admin", own+":4580", "--state-dir", dir, "--dns-server", l.DNS().Address)
	cmd.Env, cmd.Stdin = []string{}, strings.NewReader(a.Addr+", "+b.Addr+"\n\n")
	said, err := cmd.CombinedOutput()
	block := forMasters.FindSubmatch(said)
	if err != nil || block == nil {
		t.Fatalf("%v\n%s", err, said)
	}

	extension := t.TempDir()
	if err := os.CopyFS(extension, os.DirFS("../../deploy/salt")); err != nil {
		t.Fatal(err)
	}
	here := strings.NewReplacer("/usr/local/lib/saltweir/salt", extension, "/etc/salt/saltweir-link.key", filepath.Join(dir, "link.key"))
	for _, m := range []*lab.Master{a, b} {
		if err := yaml.Unmarshal([]byte(here.Replace(string(block[1]))), &m.Settings); err != nil {
			t.Fatal(err)
		}
		// Without it, the engine would try a port that is not the lab's.
		m.Settings["saltweir"].(lab.Settings)["url"] = "http://" + own + ":4580"
		m.Kill()
	}
	l.Start(a, b)

	run := exec.CommandContext(t.Context(), l.Binary(), "run", "--config", file)
	run.Env, run.Stderr = []string{}, t.Output()
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = run.Wait() }) // the test's end kills it
	l.Eventually("saltweir to answer", func() bool {
		return exec.CommandContext(t.Context(), l.Binary(), "active", "--config", file).Run() == nil
	})
	web := l.Minion("web", own)
	l.Start(web)
	a.Reach(web)
	l.Eventually("the standby to be warm", func() bool {
		var o console.Overview
		verb(t, l, idly, &o, "status", "--config", file)
		// With a link, the verdict is safe only once the standby is warm.
		standby, _ := o.Link.Master("default", b.Address())
		return standby.CaughtUp && o.Word == findings.Safe
	})
	if code := verb(t, l, idly, new(any), "doctor", "--config", file, "--timeout", "30s"); code != 0 {
		t.Errorf("doctor exits with %d", code)
	}
}
