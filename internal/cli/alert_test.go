package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/standin"
)

type hooked struct{ Status, Code, Master string }

// webhook is a receiver whose path is a secret.
type webhook struct {
	t      *testing.T
	url    string
	alerts chan hooked
}

func newWebhook(t *testing.T) webhook {
	h := webhook{t: t, alerts: make(chan hooked, 1000)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var alert hooked
		if r.URL.Path != "/SECRET" || json.NewDecoder(r.Body).Decode(&alert) != nil {
			http.Error(w, r.URL.Path, http.StatusNotFound)
			return
		}
		h.alerts <- alert
	}))
	t.Cleanup(server.Close)
	h.url = server.URL + "/SECRET"
	return h
}

// until returns the alerts up to the first of a status and a code.
func (h webhook) until(status, code string) (got []hooked) {
	h.t.Helper()
	for deadline := time.After(time.Minute); ; {
		select {
		case alert := <-h.alerts:
			if got = append(got, alert); alert.Status == status && alert.Code == code {
				return got
			}
		case <-deadline:
			h.t.Fatalf("no %s %s after %v", status, code, got)
		}
	}
}

func TestAReloadAddsARouteAndADrainedMasterPagesNobody(t *testing.T) {
	s, hook := newStage(t), newWebhook(t)
	a, b, c := s.master(standin.Config{}), s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("", a, b, c)
	s.start()
	s.awaitVerb("master "+b.name+" is up", "events")
	s.awaitVerb("master "+c.name+" is up", "events")
	s.configure(fmt.Sprintf("alerts:\n  routes: [{type: webhook, url: %[1]q}, {type: slack, url: '%[1]s/x'}]\n", hook.url), a, b, c)
	s.expect(0, "Applied: alerts", "reload")

	s.expect(0, "is drained and idle", "drain", c.name)
	c.stop()
	s.awaitVerb("master "+c.name+" is down", "events")
	a.stop()
	got := hook.until("firing", "failover")
	if !slices.Contains(got, hooked{"firing", "master_down", a.name}) {
		got = append(got, hook.until("firing", "master_down")...)
	}
	b.stop()
	got = append(got, hook.until("firing", "no_live_master")...)
	if !slices.Contains(got, hooked{"firing", "master_down", a.name}) ||
		slices.ContainsFunc(got, func(alert hooked) bool { return alert.Master == c.name || alert.Status == "resolved" }) {
		t.Errorf("%s is drained, %s is dead, and nothing has ended, but got %v", c.name, a.name, got)
	}

	logged := s.process.awaitLine("alerts cannot be delivered")
	status, _ := s.verb("status", "--json")
	events, _ := s.verb("events", "--json")
	metrics := s.metrics()
	if all := logged + status + events + metrics; strings.Contains(all, "SECRET") || !strings.Contains(metrics, `saltweir_alerts_sent_total{route="slack"} 0`) {
		t.Errorf("the secret is shown, or the route's counter is not:\n%s", all)
	}
}

func TestAlertTestSaysWhatHappenedAtEachURL(t *testing.T) {
	t.Parallel()
	hook, file := newWebhook(t), filepath.Join(t.TempDir(), "saltweir.yaml")
	text := fmt.Sprintf("pools: {masters: 127.0.0.9, listen: 127.0.0.2}\nalerts:\n  routes: [{type: webhook, url: %[1]q}, {type: slack, url: '%[1]s/x'}]\n", hook.url)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"alert test", `Route "slack": NOT delivered to http://127.0.0.1:`, 2},
		{"alert test --route webhook --json", `"delivered": true`, 0},
		{"alert test --route pager", "its routes are webhook, slack", 1},
		{"alert test --severity high", "use critical, warning or info", 1},
		{"check", `Alert route "slack"`, 0},
	} {
		stdout, stderr, code := output(t, nil, append(strings.Fields(c.args), "--config", file)...)
		if all := stdout + stderr; code != c.code || !strings.Contains(all, c.want) || strings.Contains(all, "SECRET") {
			t.Errorf("%s: exit %d:\n%s", c.args, code, all)
		}
	}
	if got := hook.until("resolved", "test"); len(got) != 2 {
		t.Errorf("got %v", got)
	}
}
