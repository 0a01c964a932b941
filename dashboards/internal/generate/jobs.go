package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// A function's series begins with its first job, which increase() would miss,
// and a rare function may have no second. So a series that began within the
// window counts in full.
func sinceRangeStart(counter string) string {
	return fmt.Sprintf("((max_over_time(%[1]s[RANGE]) unless %[1]s offset RANGE) or %[2]s)", counter, counted(counter))
}

// grown is the same for one point of a graph. After a missed scrape every
// series looks new, which is told by saltweir_build_info's having been missed too.
func grown(counter, window string) string {
	return fmt.Sprintf(`(
		(%[1]s unless %[1]s offset %[2]s and on (job, instance) saltweir_build_info{INSTANCE} offset %[2]s)
		or increase(%[1]s[%[2]s])
	)`, counter, window)
}

func jobs() board {
	const (
		// The salt command polls with saltutil.find_job while it waits.
		ofJobs    = `POOL, function!="saltutil.find_job"`
		published = `saltweir_jobs_total{` + ofJobs + `}`
		returns   = `saltweir_job_returns_total{` + ofJobs + `}`
		failures  = `saltweir_job_returns_total{` + ofJobs + `, result="failure"}`
		took      = `saltweir_job_return_duration_seconds_bucket{` + ofJobs + `}`
	)
	// Every saltweir of a pool reads each publish, but only one carries each return.
	once := func(counts string) string { return `max by (pool, function) (` + counts + `)` }
	quantile := func(share, by, counts string) string {
		return `histogram_quantile(` + share + `, sum by (` + by + `) (` + counts + `))`
	}
	return board{
		name: "jobs", title: "Jobs", description: "Jobs and their returns. They need the link. Without it, jobs need `identity` in saltweir's config, and the rest `session_keys`.",
		variables: []cog.Builder[dashboard.VariableModel]{
			dashboard.NewDatasourceVariableBuilder("traces").Label("Traces").Type("jaeger"),
			dashboard.NewTextBoxVariableBuilder("service").Label("Service").
				Description("saltweir's OTEL_SERVICE_NAME.").
				DefaultValue(dashboard.StringOrMap{String: new("saltweir")}),
		},
		lines: []line{
			stats(
				linkCount("Jobs", "Jobs published in this time range, less the polling of the salt command.",
					plain(), `sum(`+once(sinceRangeStart(published))+`)`),
				linkCount("Returns", "Returns that a master took in this time range.",
					plain(), `sum(`+sinceRangeStart(returns)+`)`),
				linkCount("Failed returns", "Those of them that report a failure.",
					unlessZero("red"), `sum(`+sinceRangeStart(failures)+`)`),
				linkCount("Repeated returns", "A minion returned the same job again, as it may when its master is lost or slow.",
					plain(), `sum(`+counted(`saltweir_job_repeated_returns_total{POOL}`)+`)`),
			),
			graphs(
				bars("Jobs by function", "Jobs published during each bar. Beyond about 200 functions, further ones are `other`.",
					q("{{function}}", `sum by (function) (`+once(grown(published, "STEP"))+`) > 0`)),
				bars("Returns by result", "Returns during each bar.",
					q("{{result}}", `sum by (result) (`+grown(returns, "STEP")+`)`)),
				graph("Time to return", "From a job's publish until a minion's return, for the slowest 5% and for the median minion.", units.Seconds,
					q("{{function}} p95", quantile("0.95", "le, function", grown(took, "RATE"))+` >= 0`),
					q("{{function}} median", quantile("0.5", "le, function", grown(took, "RATE"))+` >= 0`)),
			),
			graphs(
				list("Slowest functions", "The time within which 95% of each function's returns came, in this time range. `saltweir job JID` names the slowest minions.",
					units.Seconds, "p95", "no returns, or "+noSaltweir, `sort_desc(`+quantile("0.95", "le, function", sinceRangeStart(took))+` >= 0)`),
				list("Failing functions", "The share of each function's returns that failed, in this time range.",
					units.PercentUnit, "failed", "no failures, or "+noSaltweir,
					`sort_desc((sum by (function) (`+sinceRangeStart(failures)+`) > 0) / sum by (function) (`+sinceRangeStart(returns)+`))`),
			),
			graphs(
				traces("Latest jobs", "A job's trace has a span for each minion that has returned, as long as that minion took.", "saltweir.return", ""),
				// Not error=true, by which Jaeger's memory store finds nothing.
				traces("Latest jobs that failed", "Jobs that failed on some minion, whose span is marked as an error.", "saltweir.return", "saltweir.return.success=false"),
			).under("Who returned, and who was slowest"),
			graphs(
				bars("Requests by command", "What minions asked of their masters during each bar.",
					q("{{command}}", `sum by (command) (`+grown(`saltweir_commands_total{POOL}`, "STEP")+`) > 0`)),
				graph("Time by command", "The 99th percentile, from a request's arrival until its end.", units.Seconds,
					q("{{command}}", quantile("0.99", "le, command", grown(`saltweir_command_duration_seconds_bucket{POOL}`, "RATE"))+` >= 0`)),
				graph("Decryptions", "What is not `opened` is missing from this dashboard, and is forwarded all the same. `skipped` was over the budget; `bad_load` is routine; `no_key` and `wrong_key` point at `session_keys`.",
					units.OpsPerSecond, rateBy("result", `saltweir_decryptions_total{INSTANCE}`)),
			).under("Commands"),
		},
	}
}
