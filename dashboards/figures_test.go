//go:build integration

package dashboards

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/monitoring/grafana"
)

// series maps each series to its samples for half an hour, one a minute, in promtool's notation.
type series map[string]string

// saltweir is one saltweir of a made-up site.
type saltweir struct {
	site series
	name string
}

func (s series) saltweir(name string, present int) saltweir {
	w := saltweir{s, name}
	s[`up{job="j", instance="`+name+`"}`] = "1x30"
	w.is("build_info", "", 1)
	w.is("minions_present", "", present)
	w.is("findings", `code="no_standby", severity="warning"`, 0)
	return w
}

func (w saltweir) has(metric, labels, samples string) {
	w.site[fmt.Sprintf(`saltweir_%s{job="j", instance=%q, %s}`, metric, w.name, labels)] = samples
}

func (w saltweir) is(metric, labels string, value int) {
	w.has(metric, labels, fmt.Sprint(value, "x30"))
}

func of(pool, master string) string { return fmt.Sprintf("pool=%q, master=%q", pool, master) }

// pool adds a healthy pool, whose minions are on its first master.
func (w saltweir) pool(name string, subscribers int, masters ...string) saltweir {
	pool := fmt.Sprintf("pool=%q", name)
	w.is("pool_ready", pool, 1)
	w.is("pool_verdict", pool, safe)
	w.is("subscribers", pool, subscribers)
	w.is("minions_served", pool, subscribers)
	w.is("request_connections", pool, subscribers)
	for _, m := range masters {
		w.is("master_up", of(name, m), 1)
		for _, metric := range []string{"active", "subscribers", "drained", "draining", "degraded"} {
			w.is("master_"+metric, of(name, m), 0)
		}
	}
	w.is("master_active", of(name, masters[0]), 1)
	w.is("master_subscribers", of(name, masters[0]), subscribers)
	return w
}

func (w saltweir) losesEveryMaster() {
	w.is("pool_ready", `pool="p"`, 0)
	w.is("pool_verdict", `pool="p"`, down)
	w.is("minions_served", `pool="p"`, 0)
	w.is("master_up", of("p", "a"), 0)
	w.is("master_up", of("p", "b"), 0)
}

func (w saltweir) dies() {
	for name, samples := range w.site {
		if strings.Contains(name, `instance="`+w.name+`"`) {
			w.site[name] = strings.Replace(samples, "x30", "x20 stale", 1)
		}
	}
	w.site[`up{job="j", instance="`+w.name+`"}`] = "1x20 0x9"
}

func pair(s series) (active, passive saltweir) {
	return s.saltweir("one", 40).pool("p", 40, "a", "b"), s.saltweir("two", 0).pool("p", 0, "a", "b")
}

// result maps the labels of each of a query's series to its value.
type result map[string]float64

func just(value float64) result { return result{"": value} }

const safe, atRisk, down, noSaltweir = 0, 1, 2, 3

var sites = []struct {
	name  string
	build func(series)
	want  map[string]result
}{
	{"a pair after a failover", func(s series) {
		active, passive := pair(s)
		for _, w := range []saltweir{active, passive} {
			w.is("master_up", of("p", "b"), 0)
			w.has("failovers_total", `pool="p", planned="false"`, "0x25 1x4")
			w.has("failovers_total", `pool="p", planned="true"`, "0x25 2x4")
			w.has("master_transitions_total", of("p", "b")+`, state="down"`, "1x25 2x4")
			w.is("findings", `code="no_standby", severity="warning"`, 1)
			w.is("pool_verdict", `pool="p"`, atRisk)
		}
		active.has("publishes_total", of("p", "a")+`, outcome="delivered"`, "0+60x30")
		passive.has("publishes_total", of("p", "a")+`, outcome="no_minions"`, "0+60x30")
		passive.is("findings", `code="job_unheard", severity="warning"`, 1)
	}, map[string]result{
		"overview/Fleet": just(atRisk), "overview/Masters up": just(1), "overview/Masters down": just(1),
		"overview/Minions present": just(40), "overview/Failovers": just(1), "overview/Saltweirs up": just(2),
		"overview/Findings":   {`code="no_standby", severity="warning"`: 1},
		"overview/Masters":    {of("p", "a"): 2, of("p", "b"): 4},
		"masters/Falls":       {`master="b"`: 1},
		"masters/Publishes":   {`master="a"`: 1},
		"masters/Publishes/B": {`master="a"`: 0},
		"saltweir/Role":       {`instance="one"`: 1, `instance="two"`: 0},
	}},
	{"a pair whose passive one has chosen another master", func(s series) {
		s.saltweir("one", 40).pool("p", 40, "a", "b").is("standby_minions", of("p", "b")+`, result="unchecked"`, 40)
		s.saltweir("two", 0).pool("p", 0, "b", "a")
	}, map[string]result{
		"overview/Fleet": just(safe), "overview/Masters up": just(2), "overview/Masters down": just(0),
		"overview/Masters": {of("p", "a"): 2, of("p", "b"): 1}, "overview/Findings": {`code="No findings"`: 0},
	}},
	{"a pair just after a takeover, while the old one's roster lags", func(s series) {
		s.saltweir("one", 40).pool("p", 0, "a", "b")
		s.saltweir("two", 40).pool("p", 40, "a", "b")
	}, map[string]result{"overview/Minions present": just(40)}},
	{"a pair whose passive one reaches no master", func(s series) {
		_, passive := pair(s)
		passive.losesEveryMaster()
	}, map[string]result{"overview/Fleet": just(atRisk)}},
	{"a pair whose active one reaches no master", func(s series) {
		active, _ := pair(s)
		active.losesEveryMaster()
	}, map[string]result{"overview/Fleet": just(down), "overview/Masters up": just(0)}},
	{"a pair whose passive one is gone", func(s series) {
		_, passive := pair(s)
		passive.dies()
	}, map[string]result{
		"overview/Fleet": just(atRisk), "overview/Saltweirs up": just(1),
		"overview/Findings": {`code="No data from a saltweir that does not answer"`: 1},
		"saltweir/Role":     {`instance="one"`: 1, `instance="two"`: 2},
	}},
	{"a pair that is gone", func(s series) {
		active, passive := pair(s)
		active.dies()
		passive.dies()
	}, map[string]result{
		"overview/Fleet": just(noSaltweir), "overview/Saltweirs up": just(0), "overview/Masters down": {},
		"overview/Findings": {`code="No data from a saltweir that does not answer"`: 2},
	}},
	{"no saltweir among the targets", func(s series) { s[`up{job="other", instance="x"}`] = "1x30" }, map[string]result{
		"overview/Fleet": just(noSaltweir), "overview/Findings": {},
	}},
	{"a drained master that is stopped", func(s series) {
		active, passive := pair(s)
		active.is("master_drained", of("p", "b"), 1)
		active.is("pool_verdict", `pool="p"`, atRisk)
		active.is("master_up", of("p", "b"), 0)
		passive.is("master_up", of("p", "b"), 0)
	}, map[string]result{
		"overview/Fleet": just(atRisk), "overview/Masters down": just(0), "overview/Masters": {of("p", "a"): 2, of("p", "b"): 5},
	}},
	{"a linked pair, with one master cut off and another drained", func(s series) {
		for _, name := range []string{"one", "two"} {
			w := s.saltweir(name, 0).pool("p", 0, "a", "b", "c")
			for master, up := range map[string]int{"a": 1, "b": 0, "c": 0} {
				w.is("link_up", of("p", master), up)
				w.is("mirror_caught_up", of("p", master), up)
			}
			w.is("master_drained", of("p", "c"), 1)
			w.is("kept_requests", "", 2)
			w.is("drift_differences", of("p", "a")+`, peer="b"`, 3)
			w.has("master_commands_total", of("p", "a")+`, command="_pillar", outcome="ok"`, "0+60x30")
		}
	}, map[string]result{
		"overview/Kept requests": just(4), "overview/Links down": just(1), "overview/Masters behind": just(1), "overview/Drift": just(3),
		"masters/Requests by master and command": {`command="_pillar", master="a"`: 2},
	}},
	{"a pair whose minions have vanished", func(s series) {
		s.saltweir("one", 0).pool("p", 0, "a", "b").is("pool_verdict", `pool="p"`, down)
		s.saltweir("two", 0).pool("p", 0, "a", "b")
	}, map[string]result{"overview/Fleet": just(down)}},
	{"two saltweirs that share a spread pool", func(s series) {
		for name, minions := range map[string]int{"one": 30, "two": 10} {
			w := s.saltweir(name, minions).pool("p", minions, "a", "b", "c")
			w.has("requests_total", `pool="p", kind="encrypted", outcome="ok"`, "0+60x30")
			w.has("auth_total", `pool="p", result="accepted"`, fmt.Sprintf("5x25 %dx4", 5+minions))
			w.is("master_queued_requests", of("p", "a"), 7)
		}
	}, map[string]result{
		"overview/Fleet": just(safe), "overview/Masters up": just(3), "overview/Minions present": just(40),
		"overview/Requests": {`outcome="ok"`: 2}, "minions/Accepted": just(40), "masters/Queue": {`master="a"`: 14},
	}},
	{"two lanes on one saltweir", func(s series) {
		w := s.saltweir("one", 40).pool("p", 40, "a", "b").pool("q", 40, "b", "a")
		w.is("master_queued_requests", of("p", "a"), 7)
		w.is("master_queued_requests", of("q", "a"), 7)
	}, map[string]result{
		"overview/Masters up": just(2), "overview/Minions present": just(40), "overview/Subscribers": just(80),
		"overview/Waiting": just(7), "masters/Queue": {`master="a"`: 7},
	}},
	{"a lane of one master on each of two saltweirs", func(s series) {
		s.saltweir("one", 40).pool("p", 40, "a").has("jobs_total", `pool="p", function="cmd.run"`, "0x25 2x4")
		s.saltweir("two", 40).pool("q", 40, "b").has("jobs_total", `pool="q", function="cmd.run"`, "0x25 1x4")
	}, map[string]result{
		"overview/Fleet": just(safe), "overview/Masters up": just(2), "overview/Minions present": just(40), "jobs/Jobs": just(3),
	}},
	{"jobs through two saltweirs, one of them a function's first", func(s series) {
		for _, name := range []string{"one", "two"} {
			w := s.saltweir(name, 20)
			w.has("jobs_total", `pool="p", function="cmd.run"`, "7x25 9x4")
			w.has("jobs_total", `pool="p", function="pkg.upgrade"`, "_x29 1 1")
			w.has("jobs_total", `pool="p", function="saltutil.find_job"`, "0+5x30")
			w.has("job_returns_total", `pool="p", function="pkg.upgrade", result="success"`, "_x29 15 15")
			w.has("job_returns_total", `pool="p", function="pkg.upgrade", result="failure"`, "_x29 5 5")
		}
	}, map[string]result{
		"jobs/Jobs": just(3), "jobs/Returns": just(40), "jobs/Failed returns": just(10),
		"jobs/Jobs by function": {`function="pkg.upgrade"`: 1}, "jobs/Failing functions": {`function="pkg.upgrade"`: 0.25},
	}},
	{"a missed scrape is no burst of jobs", func(s series) {
		w := saltweir{s, "one"}
		w.has("build_info", "", "1x26 stale 1x2")
		w.has("jobs_total", `pool="p", function="cmd.run"`, "900x26 stale 900x2")
	}, map[string]result{"jobs/Jobs by function": {}}},
}

func TestFiguresAreRightWithSeveralSaltweirs(t *testing.T) {
	boards := grafana.Load(t, "grafana")
	view := grafana.View{Instance: ".*", Pool: ".*", Range: "20m", Interval: "3m"}
	type object = map[string]any
	for _, site := range sites {
		t.Run(site.name, func(t *testing.T) {
			t.Parallel()
			all := series{}
			site.build(all)
			var input, checks []object
			for name, samples := range all {
				input = append(input, object{"series": name, "values": samples})
			}
			for _, panel := range slices.Sorted(maps.Keys(site.want)) {
				var samples []object
				for labels, value := range site.want[panel] {
					samples = append(samples, object{"labels": "{" + labels + "}", "value": value})
				}
				// The comment names the panel in promtool's report.
				expr := "# " + panel + "\n" + view.Fill(boards.Expr(t, panel))
				checks = append(checks, object{"expr": expr, "eval_time": "30m", "exp_samples": samples})
			}
			promtool(t, "test", "rules", writeYAML(t, object{
				"tests": []object{{"interval": "1m", "input_series": input, "promql_expr_test": checks}},
			}))
		})
	}
}
