//go:build deploy

package monitoring

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/alertmanager"
	"github.com/saltweir/saltweir/test/lab"
	"github.com/saltweir/saltweir/test/monitoring/grafana"
)

// What the Fleet panel shows.
const safe, atRisk, down = 0, 1, 2

// site is two masters, an active and a passive saltweir, two minions, and what watches them.
type site struct {
	*lab.Lab
	a, b            *lab.Master
	active, passive *lab.Proxy
	web, db         *lab.Minion

	alerts     *alertmanager.Server
	prometheus *prometheus
	jaeger     *jaeger
	boards     grafana.Dashboards
	view       grafana.View
}

func newSite(t *testing.T) *site {
	program := buildJaeger(t)
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	s := &site{
		Lab: l, a: l.Master("a"), b: l.Master("b"),
		boards: grafana.Load(t, "../../dashboards/grafana"),
		view:   grafana.View{Instance: ".*", Pool: ".*", Range: "1h", Interval: "10s"},
	}
	l.DNS().Set("a.example.org", 2*time.Second, s.a.Addr)
	s.active, s.passive = l.Proxy("a.example.org", s.b.Addr), l.Proxy("a.example.org", s.b.Addr)
	s.web, s.db = l.Minion("web", s.active.Addr), l.Minion("db", s.active.Addr)
	hosts := []*lab.Minion{l.Minion("weir1", s.active.Addr), l.Minion("weir2", s.passive.Addr)} // never started
	s.a.Launch()
	s.b.Launch()

	s.alerts = alertmanager.Start(t)
	s.jaeger = startJaeger(t, l, program)
	for i, proxy := range []*lab.Proxy{s.active, s.passive} {
		host := hosts[i]
		proxy.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + s.jaeger.collector}
		proxy.Pool["failback_after"] = "1s"
		proxy.Settings["identity"] = lab.Settings{"id": host.ID, "key": write(t, filepath.Join(l.Dir, host.ID+".pem"), host.Key.Private)}
		proxy.Settings["session_keys"] = []lab.Settings{
			{"master": s.a.Addr, "path": filepath.Join(s.a.Dir, "cache", "sessions")},
			{"master": s.b.Addr, "path": filepath.Join(s.b.Dir, "cache", "sessions")},
		}
	}
	return s
}

// shows waits until each of the named stats shows its figure.
func (s *site) shows(t *testing.T, want map[string]float64) {
	t.Helper()
	got := map[string]float64{}
	defer func() {
		if t.Failed() {
			t.Logf("the panels show %v", got)
		}
	}()
	s.Eventually(fmt.Sprint("the panels to show ", want), func() bool {
		clear(got)
		for panel := range want {
			if result := s.prometheus.now(t, s.view.Fill(s.boards.Expr(t, panel))); len(result) == 1 {
				got[panel] = float64(result[0].Value)
			}
		}
		return maps.Equal(got, want)
	})
}

// Both minions stay present, whatever becomes of the masters.
func (s *site) overviewShows(t *testing.T, verdict, masters, failovers float64) {
	t.Helper()
	s.shows(t, map[string]float64{
		"overview/Fleet": verdict, "overview/Masters up": masters, "overview/Minions present": 2, "overview/Failovers": failovers,
	})
}

func TestDashboardsAlertsAndTracesThroughAFailover(t *testing.T) {
	s := newSite(t)
	s.prometheus = startPrometheus(t, s.Lab, s.alerts.Addr, s.active.Admin, s.passive.Admin)
	aIsDown := map[string]string{"alertname": "SaltweirMasterDown", "master": s.a.Address(), "pool": "default", "severity": "warning"}

	s.Step("a healthy fleet is safe", func(t *testing.T) {
		s.a.AwaitReady()
		s.b.AwaitReady()
		s.Start(s.active, s.passive)
		s.shows(t, map[string]float64{"overview/Saltweirs up": 2, "overview/Masters up": 2, "overview/Minions present": 0})
		s.Start(s.web, s.db)
		s.a.Reach(s.web, s.db)
		s.overviewShows(t, safe, 2, 0)
		if firing := s.alerts.Received("firing", nil); len(firing) > 0 {
			t.Errorf("alerts have fired: %+v", firing)
		}
	})

	s.Step("a failover counts once, though two saltweirs make it", func(t *testing.T) {
		s.a.Kill()
		s.active.AwaitActive(s.b)
		s.passive.AwaitActive(s.b)
		s.b.Ping(s.web, s.db)
		s.overviewShows(t, atRisk, 1, 1)
	})

	s.Step("a sign-in is found by its minion id", s.findSignIn)
	s.Step("a job is one trace, and is on the Jobs dashboard", s.followJob)
	s.Step("exemplars lead to traces", s.followExemplars)

	s.Step("the rules raise alerts", func(t *testing.T) {
		s.alerts.Await(t, "firing", map[string]string{"alertname": "SaltweirFailover", "pool": "default"})
		alert := s.alerts.Await(t, "firing", aIsDown)
		if !strings.Contains(alert.Annotations["summary"], s.a.Address()) || !strings.HasSuffix(alert.Annotations["runbook_url"], "#master_down") {
			t.Errorf("the alert says %v", alert.Annotations)
		}
		// Prometheus sends an alert before it stores it.
		var firing []series
		s.Eventually("Prometheus to list both", func() bool {
			firing = s.prometheus.now(t, `ALERTS{alertstate="firing"}`)
			return len(firing) >= 2
		})
		if len(firing) != 2 {
			t.Errorf("want only those two alerts, once each; got %v", firing)
		}
	})

	s.Step("reviving the master resolves its alert", func(t *testing.T) {
		if resolved := s.alerts.Received("resolved", aIsDown); len(resolved) > 0 {
			t.Fatalf("it was resolved while the master was dead: %+v", resolved)
		}
		s.Start(s.a)
		s.alerts.Await(t, "resolved", aIsDown)
		s.active.AwaitActive(s.a)
		s.overviewShows(t, safe, 2, 1)
	})

	s.Step("a link shows its lag and drift", s.addLink)
	s.Step("a pool with no master is down, and the pool variable keeps it apart", s.addDeadPool)
	s.Step("every query returns data", s.askEveryQuery)
}

func (s *site) findSignIn(t *testing.T) {
	var found []trace
	s.Eventually("Jaeger to have db's sign-in to the standby", func() bool {
		found = s.jaeger.search(t, "saltweir.auth", map[string]string{"salt.req.minion_id": "db", "saltweir.master": s.b.Address()})
		return len(found) > 0
	})
	if span := found[0].Spans[0]; span.tag("salt.req.minion_id") != "db" || span.tag("saltweir.outcome") != "accepted" {
		t.Errorf("it is %+v", span)
	}
	if found := s.jaeger.search(t, "saltweir.auth", map[string]string{"salt.req.minion_id": "nobody"}); len(found) > 0 {
		t.Errorf("a minion that does not exist has signed in: %+v", found)
	}
}

// The job is slow on web and fails on db, and is the only one of its function.
func (s *site) followJob(t *testing.T) {
	s.Eventually("both identities to be accepted", func() bool {
		return !slices.ContainsFunc([]*lab.Proxy{s.active, s.passive}, func(p *lab.Proxy) bool {
			identity := p.StatusOf(s.b).Identity
			return identity == nil || identity.State != report.IdentityAccepted
		})
	})
	job := s.b.Publish("*", "cmd.shell", "test {{ grains.id }} = web && sleep 2", "template=jinja")

	var returns map[any]span
	s.Eventually("Jaeger to have both returns", func() bool {
		found := s.jaeger.search(t, "saltweir.return", map[string]string{"salt.jid": job.JID})
		if len(found) > 1 {
			t.Fatalf("the job has %d traces: %+v", len(found), found)
		}
		returns = map[any]span{}
		published := false
		for _, trace := range found {
			for _, span := range trace.Spans {
				published = published || span.OperationName == "saltweir.publish"
				if span.OperationName == "saltweir.return" {
					returns[span.tag("salt.req.minion_id")] = span
				}
			}
		}
		return published && len(returns) == 2
	})
	if web, db := returns["web"], returns["db"]; web.Duration < 2e6 || web.tag("error") != nil || db.tag("error") != true {
		t.Errorf("want web to take 2 s and db to fail; got %+v", returns)
	}

	s.shows(t, map[string]float64{"jobs/Failed returns": 1, "jobs/Failing functions": 0.5})
	s.Eventually("the job to count once", func() bool {
		bars := s.prometheus.sinceStart(t, s.view.Fill(s.boards.Expr(t, "jobs/Jobs by function")))
		return slices.ContainsFunc(bars, func(b series) bool { return b.Metric["function"] == "cmd.shell" && slices.Max(b.Values) == 1 })
	})

	for _, board := range s.boards {
		for _, panel := range board.Panels {
			if panel.Datasource.Type != "jaeger" {
				continue
			}
			search, tags := panel.Targets[0], map[string]string{}
			for tag := range strings.FieldsSeq(search.Tags) {
				key, value, _ := strings.Cut(tag, "=")
				tags[key] = value
			}
			found := s.jaeger.search(t, search.Operation, tags)
			isJob := func(t trace) bool { return t.Spans[0].tag("salt.jid") == job.JID }
			if !slices.ContainsFunc(found, isJob) || len(tags) > 0 && len(found) != 1 {
				t.Errorf("%q lists %+v", panel.Title, found)
			}
		}
	}
}

func (s *site) followExemplars(t *testing.T) {
	graphs := slices.DeleteFunc(s.boards.Queries(), func(q grafana.Query) bool { return !q.Exemplar })
	if len(graphs) == 0 {
		t.Fatal("no panel asks for exemplars")
	}
	for _, graph := range graphs {
		ids := s.prometheus.exemplars(t, s.view.Fill(graph.Expr))
		if len(ids) == 0 {
			t.Errorf("%s has no exemplars", graph.Name)
		}
		for _, id := range ids {
			s.Eventually(fmt.Sprintf("Jaeger to have trace %s of %s", id, graph.Name), func() bool { return s.jaeger.has(id) })
		}
	}
}

// The engines are fakes, since only their figures matter here.
func (s *site) addLink(t *testing.T) {
	key := enginetest.KeyFile(t)
	for m, peer := range map[*lab.Master]string{s.a: s.b.Address(), s.b: s.a.Address()} {
		enginetest.Start(t, m.Addr+":4507", key, enginetest.Script{}).Set(engine.Poll{
			Sources: []engine.Source{{Peer: peer, Behind: new(0.5), Connected: true}},
			Drift:   &[]engine.Drift{{Peer: peer, Compared: true, Count: 2}},
		})
	}
	s.passive.Stop()
	s.passive.Pool["link"] = lab.Settings{"key_file": key}
	s.Start(s.passive)
	s.shows(t, map[string]float64{"masters/Drift": 2, "masters/Disputed keys": 0})
}

// Only a tcp pool can have certificates, for which there is a panel and a rule.
func (s *site) addDeadPool(t *testing.T) {
	ca := s.Authority()
	ca.Issue("saltweir", 7*24*time.Hour)
	file := func(name string) string { return filepath.Join(ca.Dir, name) }
	s.passive.Stop()
	s.passive.Masters = []string{s.Address()}
	s.passive.Settings = lab.Settings{}
	s.passive.Pool = lab.Settings{
		"name": "tls", "transport": "tcp",
		"tls": lab.Settings{"cert": file("saltweir.crt"), "key": file("saltweir.key"), "master_ca": file("ca.crt")},
	}
	s.Start(s.passive)

	s.alerts.Await(t, "firing", map[string]string{"alertname": "SaltweirCertificateExpiring", "file": file("saltweir.crt"), "severity": "warning"})
	s.shows(t, map[string]float64{"overview/Fleet": down, "overview/Masters down": 1})
	all := s.view
	defer func() { s.view = all }()
	s.view.Pool = "default"
	s.shows(t, map[string]float64{"overview/Masters down": 0})
	s.view.Instance = s.active.Admin
	s.overviewShows(t, safe, 2, 1)
}

func (s *site) askEveryQuery(t *testing.T) {
	queries := s.boards.Queries()
	for _, q := range queries {
		var shown []series
		s.Eventually(q.Name+" to have data", func() bool {
			shown = s.prometheus.sinceStart(t, s.view.Fill(q.Expr))
			return len(shown) > 0
		})
		for _, series := range shown {
			if series.Metric["instance"] == s.prometheus.addr {
				t.Errorf("%s takes Prometheus for a saltweir", q.Name)
			}
		}
	}
	t.Logf("%d queries", len(queries))

	var rules struct {
		Groups []struct {
			Rules []struct{ Name, Health, LastError string }
		}
	}
	s.prometheus.ask(t, "rules", "", &rules, false)
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			if rule.Health != "ok" {
				t.Errorf("rule %s is %s: %s", rule.Name, rule.Health, rule.LastError)
			}
		}
	}
}
