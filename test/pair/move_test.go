//go:build deploy

package pair

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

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

func TestPlannedMove(t *testing.T) {
	t.Parallel()
	l := lab.NamespacesOnly(t)
	s := newSite(t, l, shippedAddress)
	key := s.holder.Shell("saltweir link-key")
	for _, h := range []*host{s.holder, s.passive} {
		h.standIn(lab.ZeroMQ, masterA)
		h.write("/etc/saltweir/pair.key", key)
		h.Shell(`sed -i 's/^# key_file/key_file/' /etc/saltweir/pair.yaml`)
	}
	s.start(lab.ZeroMQ, masterA)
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

// webhook returns what a receiver in a namespace has been told of one code, as "STATUS by INSTANCE from ADDRESS".
func (s *site) webhook(address, code string) (told func() []string) {
	var listener net.Listener
	var err error
	s.plug("receiver", address).Do(func() { listener, err = net.Listen("tcp", address+":8080") })
	if err != nil {
		s.t.Fatal(err)
	}
	var mu sync.Mutex
	var got []string
	server := &http.Server{ReadHeaderTimeout: lab.Patience, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var alert struct{ Status, Code, Instance string }
		mu.Lock()
		defer mu.Unlock()
		if from, _, _ := net.SplitHostPort(r.RemoteAddr); json.NewDecoder(r.Body).Decode(&alert) == nil && alert.Code == code {
			got = append(got, fmt.Sprint(alert.Status, " by ", alert.Instance, " from ", from))
		}
	})}
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(func() { server.Close() })
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(got)
	}
}

func TestOneAlertForOneFault(t *testing.T) {
	t.Parallel()
	l := lab.NamespacesOnly(t)
	s := newSite(t, l, shippedAddress)
	told := s.webhook("192.0.2.40", "master_down")
	s.settings = "alerts: {instance: HOST, routes: [{name: hook, type: webhook, url: 'http://192.0.2.40:8080/'}]}\n"
	var stops []func()
	for _, h := range []*host{s.holder, s.passive} {
		h.standIn(lab.ZeroMQ, masterA)
		stops = append(stops, h.standIn(lab.ZeroMQ, masterB))
	}
	s.start(lab.ZeroMQ, masterA, masterB)
	var want []string
	expect := func(t *testing.T, next string, quietFor int) {
		want = append(want, next)
		l.Eventually(next, func() bool { return len(told()) >= len(want) })
		if l.Lapse(time.Duration(quietFor) * time.Second); !slices.Equal(told(), want) {
			t.Fatalf("got %q, want %q", told(), want)
		}
	}

	l.Step("the holder sends it", func(t *testing.T) {
		stops[1]()
		stops[0]()
		expect(t, "firing by right from "+rightAddress, 12)
	})
	l.Step("the other host resolves it after a takeover", func(t *testing.T) {
		s.holder.saltweir.Kill()
		s.takeover()
		s.holder.awaitState("MASTER")
		l.Lapse(2 * time.Second)
		stops[1] = s.holder.standIn(lab.ZeroMQ, masterB)
		expect(t, "resolved by right from "+leftAddress, 0)
	})
	l.Step("and sends the next by itself", func(t *testing.T) {
		stops[1]()
		expect(t, "firing by left from "+leftAddress, 0)
	})
}
