//go:build deploy

package pair

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/ha/pair"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/test/lab"
)

// says fails unless a command's output, followed by its exit code, holds each text.
func (h *host) says(t *testing.T, command string, texts ...string) {
	t.Helper()
	output := h.Shell(command + ` 2>&1 && echo exit 0 || echo exit $?`)
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Fatalf("on %s, `%s` did not say %q:\n%s", h.name, command, text, output)
		}
	}
}

// startWithKey starts a site whose hosts prove their answers.
func startWithKey(t *testing.T, l *lab.Lab) *site {
	s := newSite(t, l, shippedAddress)
	key := s.holder.Shell("saltweir link-key")
	for _, h := range []*host{s.holder, s.passive} {
		h.standIn(lab.ZeroMQ, masterA)
		h.writeKey("/etc/saltweir/pair.key", key)
		h.Shell(`sed -i 's/^# key_file/key_file/' /etc/saltweir/pair.yaml`)
	}
	s.start(lab.ZeroMQ, masterA)
	return s
}

func TestUpgradesOfEitherHostGoUnnoticed(t *testing.T) {
	t.Parallel()
	s := startWithKey(t, lab.NamespacesOnly(t))
	s.awaitStandby()
	noticed := func() []string {
		return slices.Concat(s.holder.follower.Logged("does not prove"), s.passive.follower.Logged("does not prove"), s.holder.states(), s.passive.states())
	}
	before := noticed()
	for range 3 {
		for h, role := range map[*host]findings.Role{s.holder: findings.Holder, s.passive: findings.Passive} {
			h.saltweir.Upgrade()
			var state pair.State
			if !h.get("pair", &state) || state.Role != role {
				t.Errorf("%s was %s, and says %+v", h.name, role, state)
			}
		}
	}
	if s.stayPut(2); !slices.Equal(noticed(), before) {
		t.Errorf("before: %q\nafter: %q", before, noticed())
	}
	s.holder.says(t, "saltweir pair move", "exit 0")
}

func TestPlannedMove(t *testing.T) {
	t.Parallel()
	l := lab.NamespacesOnly(t)
	s := startWithKey(t, l)
	move := func(t *testing.T) {
		s.awaitStandby()
		began := time.Now()
		s.holder.says(t, "saltweir pair move", s.passive.admin+" holds "+s.shared, "exit 0")
		if t.Logf("it took %.1f s", time.Since(began).Seconds()); s.holder.holds() || !s.passive.holds() {
			t.Fatal("the verb returned before the address had moved")
		}
		s.takeover()
	}

	l.Step("each host says who holds the address", func(t *testing.T) {
		s.passive.says(t, "saltweir status", "This host is passive: "+s.holder.admin+" holds "+s.shared)
		s.holder.says(t, "saltweir status", "This host holds "+s.shared)
		s.passive.says(t, "saltweir pair move", "run this on the holder", "exit 1")
	})
	l.Step("there and back", func(t *testing.T) {
		move(t)
		move(t)
	})
	l.Step("not to a host without keepalived", func(t *testing.T) {
		s.passive.keepalived.Terminate()
		s.passive.keepalived.Wait()
		s.holder.awaitPolls(4)
		s.holder.says(t, "saltweir pair move", "not running on the other host", "exit 1")
		var state pair.State
		if !s.holder.get("pair", &state) || !state.Verdict.Pair.PeerUnready {
			t.Errorf("the holder does not know: %+v", state.Verdict.Pair)
		}
		s.stayPut(1)
		s.passive.keepalived.Launch()
	})
	l.Step("a restart leaves it where it is", func(*testing.T) {
		s.awaitStandby()
		before := len(s.holder.states())
		s.holder.saltweir.Terminate()
		s.holder.saltweir.Wait()
		s.holder.saltweir.Launch()
		if s.stayPut(4); len(s.holder.states()) != before {
			t.Fatal(s.holder.states())
		}
	})
	l.Step("with a keepalived.conf that has only the slow check", func(t *testing.T) {
		s.holder.Shell(`sed -i '/^  *saltweir_watch$/d' /etc/keepalived/keepalived.conf; kill -HUP "$1"`, fmt.Sprint(s.holder.keepalived.PID()))
		s.stayPut(4)
		move(t)
	})
	l.Step("a host with another key is not believed", func(t *testing.T) {
		s.passive.follower.Kill()
		s.passive.Shell("saltweir link-key >/etc/saltweir/pair.key")
		s.passive.follower.Launch()
		s.holder.Shell(`saltweir drain --force "$1"`, masterA)
		s.passive.follower.AwaitLog("does not prove this host's key_file")
		l.Lapse(3 * time.Second)
		if s.passive.pool().Masters[0].Drained {
			t.Error("its drain was copied")
		}
		s.passive.says(t, "saltweir status", "does not know who holds")
	})
}
