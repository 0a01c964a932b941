package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

// verdict is the worst of the chosen saltweirs' own. `or` takes the first of its sides that holds.
const verdict = `3 * absent(saltweir_pool_ready{POOL})
	or on () 2 * group(` + cutOff + `)
	or on () group(saltweir_pool_verdict{POOL} > 0 or ` + saltweirsGone + `)
	or on () 0 * group(saltweir_pool_verdict{POOL})`

// A saltweir that nobody is connected to cuts nobody off, as long as another serves the pool.
const cutOff = `saltweir_pool_verdict{POOL} == 2 unless (
	saltweir_subscribers{POOL} + saltweir_request_connections{POOL} == 0 and on (pool) saltweir_minions_served{POOL} > 0
)`

// That nothing is wrong is a row of its own, which only a saltweir that answers can give.
const findingRows = `max by (severity, code) (saltweir_findings{INSTANCE, code!="job_unheard"}
		or (saltweir_findings{INSTANCE} and on (job, instance) saltweir_subscribers{POOL} > 0)) > 0
	or label_replace(count(` + saltweirsGone + `), "code", "No data from a saltweir that does not answer", "", "")
	or on () label_replace(0 * group(saltweir_findings{INSTANCE}), "code", "No findings", "", "")`

const notDrained = `unless max by (master) (saltweir_master_drained{POOL}) == 1`

func verdicts() []state {
	return []state{{0, "SAFE", "green"}, {1, "AT RISK", "orange"}, {2, "DOWN", "red"}, {3, "NO SALTWEIR", "dark-red"}}
}

func overview() board {
	return board{
		name: "overview", title: "Overview", description: "Is the fleet safe right now?",
		lines: []line{
			{height: 6, panels: []panel{
				banner("Fleet",
					"The verdict of `saltweir status`. SAFE: minions are served, and would be after a failure. "+
						"AT RISK: some are not, or would not be, or one of several saltweirs is out of action. "+
						"DOWN: a pool serves none of its minions. NO SALTWEIR: none answers Prometheus.",
					verdict, verdicts()),
				list("Findings",
					"What is wrong now, as the saltweir that sees the most of it counts. `saltweir status` has the details, and the runbook a section for each code.",
					units.NoUnit, "count", noSaltweir, findingRows),
				list("Masters", "A standby has no minions, so its jobs reach them only through the link.",
					units.NoUnit, "state", noSaltweir, masterState, masterStates()...),
			}},
			stats(
				count("Masters up", "Masters that every saltweir finds live. One that is in several pools counts once.",
					always("red").from(1, "orange").from(2, "green"), mastersUp),
				count("Masters down", "Masters that some saltweir cannot use, other than those that are drained or leaving.",
					unlessZero("red"), mastersDown),
				presentCount(),
				subscriberCount(),
				count("Failovers", "Changes of master in this time range that a failure forced. Two saltweirs that make the same one count once.",
					unlessZero("orange"), `sum(max by (pool) (`+counted(`saltweir_failovers_total{POOL, planned="false"}`)+`))`),
				count("Saltweirs up", "Saltweirs that answer Prometheus.",
					always("red").from(1, "green"), `count(saltweir_build_info{INSTANCE}) or vector(0)`),
			),
			stats(
				count("Kept requests", "Requests whose minion gave up, and which wait for their master to have room.",
					unlessZero("orange"), `sum(saltweir_kept_requests{INSTANCE})`),
				linkCount("Links down", "Masters whose engine some saltweir cannot reach, other than those that are drained.",
					unlessZero("red"), `sum(min by (master) (saltweir_link_up{POOL}) == bool 0 `+notDrained+`)`),
				linkCount("Masters behind", "Masters that have not caught up with those that serve, other than those that are drained.",
					unlessZero("orange"), `sum(min by (master) (saltweir_mirror_caught_up{POOL}) == bool 0 `+notDrained+`)`),
				linkCount("Drift", "The most things in which any two masters differ. `saltweir drift` lists them. Masters that have not been compared are left out.",
					unlessZero("orange"), `max(saltweir_drift_differences{POOL})`),
			),
			graphs(
				masterTimeline(),
				graph("Minions on each master", "Subscribers that get each master's jobs. A failover shows as a swap.", units.Short,
					q("{{master}}", `sum by (master) (saltweir_master_subscribers{POOL})`)),
			),
			graphs(
				graph("Requests", "Requests that have ended, auths included. `bad_load` and `master_lost` are normal just after a change of master: the minion auths and resends.",
					units.RequestsPerSecond, rateBy("outcome", `saltweir_requests_total{POOL}`)),
				graph("Time to answer", "From a request's arrival until its end, as the minion feels it. A dot opens a trace.",
					units.Seconds, percentiles("", `saltweir_request_duration_seconds_bucket{POOL}`)...),
				graph("Waiting", "Requests that wait in saltweir for a slot at their master, or for any master to be live, and those kept after their minion gave up. All are normally 0.", units.Short,
					q("for a slot", `sum(max by (instance, master) (saltweir_master_queued_requests{POOL}))`),
					q("for a master", `sum(saltweir_held_requests{POOL})`),
					q("kept", `sum(saltweir_kept_requests{INSTANCE})`)),
			),
		},
	}
}
