package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

func (s *stage) metrics() string {
	request := httptest.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://saltweir/metrics", nil)
	response, err := control.Transport(s.stateDir()).RoundTrip(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func TestOrdersOutlastAKill(t *testing.T) {
	s := newStage(t)
	a, b, c := s.master(standin.Config{}), s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("  failback_after: 0s\n", a, b, c)
	s.start()
	s.awaitVerb("master "+c.name+" is up", "events")
	s.expect(0, "is drained and idle", "drain", a.name)
	s.expect(0, fmt.Sprintf("is on %s,", c.name), "switch", c.name)
	s.process.awaitLine("operator.switch")
	s.process.signal(syscall.SIGKILL)
	s.process.exitCode()

	a.stop()
	s.start()
	s.awaitVerb("master "+a.name+" is down", "events")
	metrics := s.metrics()
	if want := fmt.Sprintf(`saltweir_master_drained{master=%q,pool="default"} 1`, a.name); !strings.Contains(metrics, want) {
		t.Errorf("no %s in\n%s", want, metrics)
	}
	s.awaitVerb("is drained", "status")
	o := s.overview()
	if masters := o.Pools[0].Masters; !masters[0].Drained || !masters[2].Switched || !masters[2].Active || o.Has(findings.Warning) {
		t.Errorf("after the restart: %+v", o)
	}
	s.expect(0, " drained master "+a.name, "events", "--type", "operator.*")

	s.expect(0, "but it is down", "enable", a.name)
	s.awaitVerb(b.name+" serves", "status")
	s.awaitVerb(`"code": "master_down"`, "status", "--json")
}

func TestRiskyOrdersNeedForce(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{Decide: func(string) standin.Decision { return standin.Pend }})
	s.configure("", a, b)
	s.start()
	s.join("web", 1)
	s.awaitVerb("has not accepted web-00000", "readiness")
	s.expect(2, `"ready": false`, "readiness", "--json")
	s.expect(1, "is not ready", "switch", b.name)
	s.expect(1, "is not ready", "drain", a.name)
	s.expect(0, "is drained and idle", "drain", b.name)
	s.awaitVerb("is drained;", "readiness")
	s.expect(1, "is the last master", "drain", a.name)
	s.expect(0, "has no master in service", "drain", a.name, "--force")
	s.expect(0, `"forced":true`, "events", "--type", "operator.drain", "--limit", "1", "--json")
	if text := s.awaitVerb("critical", "status"); !strings.Contains(text, "saltweir enable") {
		t.Errorf("the remedy is missing:\n%s", text)
	}
}

func TestDrainWaitsForARequestInFlight(t *testing.T) {
	s := newStage(t)
	arrived, release := make(chan struct{}), make(chan struct{})
	a := s.master(standin.Config{Work: func(ctx context.Context, r standin.Request) {
		if r.Command == "_pillar" {
			close(arrived)
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
	}})
	s.configure("", a, s.master(standin.Config{}))
	s.start()
	s.join("web", 1)
	s.awaitVerb("SAFE", "status")
	answered := make(chan error, 1)
	s.keepRunning(func(ctx context.Context) error {
		_, err := s.minions.Minions()[0].Request(ctx, fleet.Load{"cmd": "_pillar"})
		answered <- err
		return nil
	})
	<-arrived
	s.awaitVerb("still serves their requests", "drain", a.name, "--timeout", "0")
	s.expect(3, `"done": false`, "drain", a.name, "--timeout", "3s", "--json")
	close(release)
	s.expect(0, "may be stopped", "drain", a.name)
	if err := <-answered; err != nil || s.minions.Count(fleet.BadLoad) > 0 {
		t.Errorf("the request: %v; %s", err, s.minions)
	}
}

func TestReload(t *testing.T) {
	s := newStage(t)
	a, b, c := s.master(standin.Config{}), s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("", a, b)
	s.start()
	s.join("web", 2)
	s.expect(0, "nothing has changed", "reload")

	s.configure("  polcy: lane\n", c)
	if _, stderr, code := output(t, nil, "check", s.file); code != 1 || !strings.Contains(stderr, `did you mean "policy"?`) {
		t.Errorf("check: exit %d: %s", code, stderr)
	}
	s.expect(1, `did you mean "policy"?; nothing was changed`, "reload")
	s.process.awaitLine("level=ERROR")

	s.configure("  policy: lane\npresence: {grace: 1m}\n", c)
	for range 2 {
		s.expect(3, "restarted: presence, pools[default].policy, pools[default].masters", "reload")
	}
	if masters := s.overview().Pools[0].Masters; len(masters) != 2 || !masters[0].Active {
		t.Fatalf("reloads that were refused left %+v", masters)
	}

	s.configure("log: {level: debug}\n", b, c)
	if stdout, _, code := output(t, nil, "check", s.file); code != 0 || !strings.Contains(stdout, c.name) {
		t.Errorf("check: exit %d: %s", code, stdout)
	}
	s.process.signal(syscall.SIGHUP)
	s.awaitVerb("SIGHUP reloaded the config: applied log.level, pools[default].masters", "events")
	s.awaitVerb(b.name+" serves 2 minions", "status")
	if text := s.awaitVerb(c.name, "readiness"); strings.Contains(text, a.name) {
		t.Errorf("readiness still has the old master:\n%s", text)
	}
	b.Publish("*", "test.ping")
	s.process.awaitLine("level=DEBUG")
	s.awaitVerb("a standby is ready", "status")
	if text := s.expect(0, c.name, "doctor", "--timeout", "30s"); strings.Contains(text, a.name) {
		t.Errorf("doctor still has the old master:\n%s", text)
	}
	if s.minions.Count(fleet.Disconnected) > 0 {
		t.Errorf("minions were disconnected: %s", s.minions)
	}
	if err := os.Remove(s.file); err != nil {
		t.Fatal(err)
	}
	s.expect(1, "cannot read the config file", "reload")
}

func TestAnOrderIsForEveryPoolUnlessOneIsNamed(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{})
	// The same ports on another address, so that the masters' publish port is right for both.
	s.configure(fmt.Sprintf("- {name: second, listen: 127.0.0.3, publish_port: %d, ret_port: %d, policy: lane, masters: [{address: 127.0.0.2, ret_port: %d, publish_port: %d}]}\n",
		s.publish, s.ret, a.Address().Port(), a.PublishPort()), a, b)
	s.start()
	s.awaitVerb("SAFE", "status")
	drained := func() string {
		pools := s.overview().Pools
		return fmt.Sprint(pools[0].Masters[0].Drained, pools[1].Masters[0].Drained)
	}
	s.expect(0, "is active", "switch", a.name)
	s.expect(1, "no one active master", "switch", a.name, "--pool", "second")
	s.expect(1, `(the order stands in ["default"])`, "drain", a.name)
	s.expect(0, "may be stopped", "drain", a.name, "--force")
	if got := drained(); got != "true true" {
		t.Errorf("after the drain: %s", got)
	}
	s.expect(0, "is enabled", "enable", a.name, "--pool", "second")
	if got := drained(); got != "true false" {
		t.Errorf("after enabling it in one pool: %s", got)
	}
}

// A setting that neither the reloader nor Proxy.Reload knows would change in silence.
func TestReloadKnowsEverySetting(t *testing.T) {
	var source []byte
	for _, file := range []string{"../daemon/reloader.go", "../../proxy/control.go", "../../proxy/internal/pool/reload.go"} {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		source = append(source, text...)
	}
	for _, settings := range []any{config.Config{}, config.Log{}, config.Limits{}, config.Pool{}} {
		for field := range reflect.TypeOf(settings).Fields() {
			if !strings.HasSuffix(field.Name, "Origin") && !strings.Contains(string(source), "."+field.Name) {
				t.Errorf("a reload neither applies nor names %T.%s", settings, field.Name)
			}
		}
	}
}

// metricsWith waits for a series that only a round of findings makes.
func (s *stage) metricsWith(series string) string {
	s.t.Helper()
	deadline := time.After(time.Minute)
	for poll := time.Tick(100 * time.Millisecond); ; {
		if text := s.metrics(); strings.Contains(text, series) {
			return text
		}
		select {
		case <-poll:
		case <-deadline:
			s.t.Fatalf("the metrics never had %s", series)
		}
	}
}
