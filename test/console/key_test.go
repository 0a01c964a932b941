//go:build integration

package console

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/cli/doctor"
	"github.com/saltweir/saltweir/test/lab"
)

var keyAdvice = regexp.MustCompile("(?s)## Give a master the others' key\n.*?```sh\n(.*?)```")

func TestTheManualsAdviceMendsAMasterWithAnotherKey(t *testing.T) {
	page, err := os.ReadFile("../../docs/operations.md")
	advice := keyAdvice.FindSubmatch(page)
	if advice == nil {
		t.Fatal("docs/operations.md has no advice on a master's key:", err)
	}
	for _, version := range []string{lab.V3008, lab.V3007, lab.V3006} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.Salt{Version: version, Transport: lab.ZeroMQ})
			good, other := l.Master("good"), l.Master("other")
			other.Key = lab.Key{}
			web := l.Minion("web", good.Addr)
			l.Start(good, other)
			web.Call("test.ping").Output()

			expect := func(want doctor.Result, wantCode int) {
				t.Helper()
				var answer struct{ Checks []doctor.Check }
				own := l.Address()
				code := verb(t, l, idly, &answer, "doctor", "--master", good.Addr, "--master", other.Addr, "--timeout", "30s",
					"--listen", own, "--admin", own+":4580", "--state-dir", t.TempDir(), "--dns-server", l.DNS().Address)
				var got doctor.Result
				for _, c := range answer.Checks {
					if c.Test == "key" && c.Subject == other.Address() {
						got = c.Result
					}
				}
				if got != want || code != wantCode {
					t.Fatalf("doctor exits with %d and the key is %q, want %d and %q: %+v", code, got, wantCode, want, answer.Checks)
				}
			}
			restartAfter := func(script string) {
				t.Helper()
				script = strings.NewReplacer("/etc/salt/pki/master", filepath.Join(other.Dir, "pki"), "/root/good", filepath.Join(good.Dir, "pki")).Replace(script)
				if out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", script, err, out)
				}
				other.Kill()
				l.Start(other)
			}

			expect(doctor.Failed, 2)
			if version == lab.V3008 {
				// This is what rsync or mv does, and why the advice has to move files away.
				restartAfter("cp --remove-destination /root/good/master.pem /root/good/master.pub /etc/salt/pki/master")
				expect(doctor.Failed, 2)
			}
			restartAfter(string(advice[1]))
			expect(doctor.OK, 0)
			web.Settings["master"] = other.Addr
			web.Call("test.ping").Output()
		})
	}
}
