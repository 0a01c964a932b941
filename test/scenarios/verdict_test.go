//go:build integration

package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// says runs a verb of saltweir's, and returns what it printed and its exit code.
func (s *site) says(t *testing.T, args ...string) (string, int) {
	cmd := exec.CommandContext(t.Context(), s.lab.Binary(), append(args, "--state-dir", s.proxy.StateDir)...)
	cmd.Env = []string{}
	text, _ := cmd.CombinedOutput() // the exit code tells of a failure
	return string(text), cmd.ProcessState.ExitCode()
}

// awaitVerdict waits until `status` exits with code, and its first line holds all of texts.
func (s *site) awaitVerdict(t *testing.T, code int, texts ...string) {
	t.Helper()
	var last string
	s.lab.Eventually("status to say "+strings.Join(texts, " ... "), func() bool {
		text, exit := s.says(t, "status")
		if line, _, _ := strings.Cut(text, "\n"); line != last {
			last = line
			t.Logf("exit %d: %s", exit, line)
		}
		return exit == code && !slices.ContainsFunc(texts, func(want string) bool { return !strings.Contains(last, want) })
	})
}

func TestTheVerdictIsWhatMinionsGet(t *testing.T) {
	onRows(t, andWS([]lab.Salt{zeromq3008, tcp3006}), func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 3)
		a, b := s.masters[0], s.masters[1]
		s.proxy.Settings["presence"] = lab.Settings{"grace": "3s", "startup_grace": "3s"}
		b.Settings["rotate_aes_key"] = false // or saltweir might notice a deletion by that
		s.start()
		l.Eventually("the standby to be ready", func() bool { return standbyOf(s.proxy, b).Ready })

		l.Step("keys deleted on the standby are found on request, with the fleet idle", func(t *testing.T) {
			b.SaltKey("--delete", "web[23]").Output()
			if standby := standbyOf(s.proxy, b); !standby.Ready || standby.OldestCheck.IsZero() {
				t.Errorf("before the check, the standby is %+v", standby)
			}
			if text, code := s.says(t, "readiness", "--check"); code != 2 || !strings.Contains(text, "has not accepted web2, web3") {
				t.Errorf("exit %d:\n%s", code, text)
			}
		})

		l.Step("after a failover it serves 1 of 3", func(t *testing.T) {
			a.Kill()
			s.proxy.AwaitActive(b)
			b.Reach(s.minions[0])
			s.awaitVerdict(t, 2, "AT RISK", "serves 1 of 3 minions", "web2, web3")
			b.SaltKey("--accept-all").Output()
			b.Reach(s.minions...)
			s.awaitVerdict(t, 0, "serves 3 minions")
		})

		l.Step("lost minions are missed, across a restart too, until they are forgotten", func(t *testing.T) {
			s.minions[1].Kill()
			s.minions[2].Kill()
			s.awaitVerdict(t, 2, "AT RISK", "has lost 2 of its 3 minions")
			s.minions[0].Kill()
			s.awaitVerdict(t, 2, "DOWN", "no minion is connected, of 3")
			s.proxy.Stop()
			l.Start(s.proxy)
			s.awaitVerdict(t, 2, "DOWN", "no minion is connected, of 3")
			l.Eventually("the roster to empty", func() bool { s.says(t, "forget", "*"); return len(rosterOf(s.proxy, "")) == 0 })
			s.awaitVerdict(t, 0, "serves no minion yet")
		})
	})
}

func TestTheFleetLeavesAMasterWhoseKeyItRefuses(t *testing.T) {
	onRows(t, []lab.Salt{zeromq3006, tcp3008}, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 3)
		a, b, fleet, stray := s.masters[0], s.masters[1], s.minions[:2], s.minions[2]
		right := b.Key
		a.Key = l.NewKey()
		for minion, key := range map[*lab.Minion]lab.Key{fleet[0]: right, fleet[1]: right, stray: a.Key} {
			pki := filepath.Join(minion.Dir, "pki")
			if err := os.MkdirAll(pki, 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(pki, "minion_master.pub"), []byte(key.Public), 0o600); err != nil {
				t.Fatal(err)
			}
			minion.Settings["acceptance_wait_time"] = 2
		}
		start(l, s.masters)
		l.Start(s.proxy)
		s.proxy.AwaitActive(a)

		l.Step("at a first start, when nothing is known of the fleet's key", func(*testing.T) {
			for _, minion := range fleet {
				minion.Launch()
			}
			s.proxy.AwaitActive(b)
			b.Reach(fleet...)
		})

		l.Step("a minion with another key moves nobody", func(t *testing.T) {
			stray.Launch()
			l.Eventually("it to keep refusing", func() bool { return len(stray.Logged("public key did not authenticate")) >= 6 })
			stray.Kill()
			if moves, _ := s.says(t, "events", "--type", "master.changed"); strings.Count(moves, "moved") != 1 || !strings.Contains(moves, "refuse the key") {
				t.Errorf("the moves are:\n%s", moves)
			}
		})

		l.Step("with running minions, when the remembered master was rebuilt", func(*testing.T) {
			s.proxy.Stop()
			a.Kill()
			b.Kill()
			a.Key, b.Key = right, l.NewKey()
			start(l, s.masters)
			l.Start(s.proxy)
			s.proxy.AwaitState(report.Up, a, b)
			var published time.Time
			l.Eventually("the fleet to leave it", func() bool {
				if time.Since(published) > 4*time.Second {
					published = time.Now()
					b.Publish("*", "test.ping")
				}
				return s.proxy.StatusOf(a).Active
			})
			a.Reach(fleet...)
		})
	})
}
