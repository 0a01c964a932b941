package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

// With several saltweirs, a query must know which kind of figure it has.
//
//   - Each carries its own minions' traffic, so requests and connections are summed.
//   - Each watches the same masters, so health, failovers and publishes are not: the
//     worst or the highest view counts.
//   - A master has one queue, which every pool that lists it reports.
type query struct {
	legend, expr string
	exemplars    bool
}

func q(legend, expr string) query { return query{legend: legend, expr: expr} }

// expand puts Grafana's variables into a query, and the query on one line.
func expand(expr string) string {
	return strings.NewReplacer(
		"INSTANCE", `instance=~"$instance"`,
		"POOL", `instance=~"$instance", pool=~"$pool"`,
		"RATE", "$__rate_interval",
		"STEP", "$__interval",
		"RANGE", "$__range",
		"( ", "(",
		" )", ")",
	).Replace(strings.Join(strings.Fields(expr), " "))
}

func (x query) target(n int) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().
		RefId(string(rune('A' + n))).
		Datasource(source()).
		EditorMode(prometheus.QueryEditorModeCode).
		Expr(expand(x.expr)).
		LegendFormat(x.legend).
		Exemplar(x.exemplars)
}

// rateBy is the traffic of all saltweirs, with a series for each value of a label.
func rateBy(label, counter string) query {
	return q("{{"+label+"}}", fmt.Sprintf("sum by (%s) (rate(%s[RATE]))", label, counter))
}

// percentiles are a histogram's median and its 99th percentile, for each value
// of a label if one is given. Exemplars come with one of them, or each would be drawn twice.
func percentiles(label, buckets string) []query {
	by, prefix := "le", ""
	if label != "" {
		by, prefix = "le, "+label, "{{"+label+"}} "
	}
	of := func(share string) string {
		return fmt.Sprintf("histogram_quantile(%s, sum by (%s) (rate(%s[RATE])))", share, by, buckets)
	}
	return []query{{legend: prefix + "p99", expr: of("0.99"), exemplars: true}, q(prefix+"median", of("0.5"))}
}

// counted is how often something happened in the dashboard's range. increase()
// extrapolates to the range's edges, and so only ever adds to the true count.
func counted(counter string) string { return "floor(increase(" + counter + "[RANGE]))" }

// ofSaltweir keeps those series of a metric that any program may have which are a saltweir's.
func ofSaltweir(expr string) string {
	return expr + " and on (job, instance) saltweir_build_info{INSTANCE}"
}

// Saltweirs that serve one pool share its minions, so they add up. Lanes each
// carry every minion, so they do not. The roster has no pool label, and takes
// those of the pools in which its saltweir has subscribers.
const minionsPresent = `max(sum by (pool) (
	saltweir_minions_present{INSTANCE} * on (job, instance) group_right () (saltweir_subscribers{POOL} > bool 0)
))`

const (
	mastersUp   = `sum(min by (master) (saltweir_master_up{POOL}))`
	mastersDown = `count(
		min by (master) (saltweir_master_up{POOL} unless saltweir_master_draining{POOL} == 1) == 0
		unless max by (master) (saltweir_master_drained{POOL}) == 1
	) or 0 * count(saltweir_pool_ready{POOL})`
)

// A target that is down is known for a saltweir by what it last served.
const saltweirsGone = `(up{INSTANCE} == 0 and on (job, instance) last_over_time(saltweir_build_info{INSTANCE}[1d]))`

// masterState is a number for each master of each pool: see masterStates. Of
// several saltweirs' views, the highest counts.
const masterState = `max by (pool, master) (
	5 * (saltweir_master_drained{POOL} == 1)
	or 4 * (saltweir_master_up{POOL} == bool 0) > 0
	or 3 * (saltweir_master_degraded{POOL} == 1)
	or 2 * (saltweir_master_active{POOL} == 1 unless on (instance, pool) ` + passive + `)
	or saltweir_master_up{POOL}
)`

// A passive saltweir may have chosen another master than the one that serves.
const passive = `(saltweir_subscribers{POOL} == 0 and on (pool) saltweir_subscribers{POOL} > 0)`

func masterStates() []state {
	return []state{{1, "standby", "blue"}, {2, "active", "green"}, {3, "degraded", "orange"}, {4, "down", "red"}, {5, "drained", "purple"}}
}
