package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

func masterTimeline() panel {
	return timeline("Master health", "Each master's state. If saltweirs disagree, the worse view is shown; choose one instance to see its own.",
		q("{{pool}} {{master}}", masterState), masterStates())
}

// ofQueue adds up a figure of the masters' queues.
func ofQueue(gauge string) query {
	return q("{{master}}", `sum by (master) (max by (instance, master) (`+gauge+`{POOL}))`)
}

func masters() board {
	const heard = `max by (master) (sum by (instance, pool, master) (rate(saltweir_publishes_total{POOL, outcome!="no_minions"}[RATE])))`
	return board{
		name: "masters", title: "Masters", description: "Each master's health, latency, queue, limit and name.",
		lines: []line{
			graphs(
				masterTimeline(),
				list("Falls", "How often each master went down in this time range. `saltweir events --type master.health` gives the reasons.",
					units.NoUnit, "falls", noSaltweir,
					`max by (master) (`+counted(`saltweir_master_transitions_total{POOL, state="down"}`)+`)`),
				graph("Faults", "Masters whose ports answer, but which sign nobody in, refuse every request, or have every worker on a slow one. `saltweir status` names them.",
					units.Short, q("{{fault}}", `sum by (fault) (max by (master, fault) (saltweir_master_fault{POOL}))`)),
			).under("Health"),
			graphs(
				graph("Minions that a standby would leave out", "Minions whose key it has left pending, or rejects. A rejected minion exits at a failover. `saltweir readiness` names them.",
					units.Short, q("{{master}} {{result}}",
						`sum by (master, result) (max by (instance, master, result) (saltweir_standby_minions{POOL, result=~"not_accepted|rejected"} unless on (instance, pool) `+passive+`))`)),
				graph("Minions checked on each standby", "A minion is checked as it auths or makes a request, so idle ones stay unchecked after a restart.",
					units.Short, q("{{master}} {{result}}",
						`sum by (master, result) (max by (instance, master, result) (saltweir_standby_minions{POOL, result=~"accepted|unchecked"} unless on (instance, pool) `+passive+`))`)),
			),
			graphs(
				timeline("Links", "Whether each master's engine answers. `saltweir status` says why not. Pools without a link are not shown.",
					q("{{master}}", `min by (master) (saltweir_link_up{POOL})`), []state{{0, "down", "red"}, {1, "up", "green"}}),
				graph("Behind", "How far each master is behind those that serve. Under 3 s is caught up. One that is not linked, or has yet to catch up, has no line.",
					units.Seconds, q("{{master}}", `max by (master) (saltweir_mirror_behind_seconds{POOL})`)),
				graph("Disputed keys", "Conflicts and mass deletions that wait for `salt-run saltweir.settle`.",
					units.Short, q("{{pool}}", `max by (pool) (saltweir_key_disputes{POOL})`)),
				graph("Drift", "Files, pillar sources, reactors and settings in which two masters differ. `saltweir drift` lists them.",
					units.Short, q("{{master}} and {{peer}}", `max by (master, peer) (saltweir_drift_differences{POOL})`)),
			).under("Link"),
			graphs(
				graph("Requests by master", "Requests that have ended, by the last master that they were given to.",
					units.RequestsPerSecond, rateBy("master", `saltweir_master_requests_total{POOL}`)),
				graph("Failed requests", "Requests that got an error, were given up on, or lost their master.",
					units.RequestsPerSecond, rateBy("master", `saltweir_master_requests_total{POOL, outcome=~"error|abandoned|master_lost|full"}`)),
				graph("Publishes", "Jobs that each master published, however many saltweirs received them. One that is unheard was published where no minion listens; with the link, another master publishes it too.",
					units.OpsPerSecond,
					q("{{master}}", heard),
					q("{{master}} unheard", `max by (master) (rate(saltweir_publishes_total{POOL, outcome="no_minions"}[RATE])) * (`+heard+` == bool 0)`)),
			).under("Traffic"),
			graphs(
				graph("Time at the master", "From a request's sending until its end, with the wait for a worker. A dot opens a trace.",
					units.Seconds, percentiles("master", `saltweir_master_duration_seconds_bucket{POOL}`)...),
				graph("Time at the master, by kind", "A slow pillar holds up every request that Salt deals to the same worker. A dot opens a trace.",
					units.Seconds, percentiles("kind", `saltweir_master_duration_seconds_bucket{POOL}`)...),
			),
			graphs(
				graph("Requests by master and command", "Without `session_keys`, returns, files, events and the mine are all `encrypted`.",
					units.RequestsPerSecond, q("{{master}} {{command}}", `sum by (master, command) (rate(saltweir_master_commands_total{POOL}[RATE]))`)),
				graph("Time by master and command", "The 99th percentile, from a request's sending until its end.", units.Seconds,
					q("{{master}} {{command}}", `histogram_quantile(0.99, sum by (le, master, command) (rate(saltweir_master_command_duration_seconds_bucket{POOL}[RATE])))`)),
			),
			graphs(
				graph("In flight, and the limit", "Requests that hold one of a master's slots, and how many it has. Each saltweir keeps its own limit, which under `auto` follows the master's speed.",
					units.Short,
					q("{{master}} from {{instance}}", `max by (instance, master) (saltweir_master_in_flight_requests{POOL})`),
					q("{{master}} limit of {{instance}}", `max by (instance, master) (saltweir_master_in_flight_limit{POOL})`)),
				graph("Queue", "Requests that wait in saltweir for a slot. If this stays above 0, see `saltweir advise`.",
					units.Short, ofQueue("saltweir_master_queued_requests")),
				graph("Time in the queue", "From a request's arrival until it was sent to a master. A dot opens a trace.",
					units.Seconds, percentiles("", `saltweir_queue_duration_seconds_bucket{POOL}`)...),
			).under("Admission"),
			graphs(
				graph("Kept requests", "Requests whose minion gave up, and which wait for their master to have room.",
					units.Short, ofQueue("saltweir_master_kept_requests")),
				graph("Size of kept requests", "What each saltweir holds, against `admission.keep_size`.",
					units.BytesIEC, q("{{instance}}", `max by (instance) (saltweir_kept_bytes{INSTANCE})`)),
				graph("What became of them", "`refused`, `too_old` and `no_room` are lost. `saltweir status` says whose they were.",
					units.RequestsPerSecond, rateBy("outcome", `saltweir_kept_outcomes_total{POOL}`)),
				bars("Cut transfers", "File transfers that the loss of a master interrupted. `saltweir status` names the minions.",
					q("{{direction}}", `sum by (direction) (increase(saltweir_transfers_cut_total{POOL}[STEP]))`)),
			).under("Kept requests and transfers"),
			graphs(
				timeline("Names", "Whether each master's name resolves. A stale one keeps its last addresses. Masters that are listed by address are not shown.",
					q("{{name}}", `max by (name) (saltweir_dns_stale{POOL})`), []state{{0, "resolves", "green"}, {1, "stale", "orange"}}),
				graph("Addresses", "Addresses in use for each name, every one of which is a master.",
					units.Short, q("{{name}}", `min by (name) (saltweir_dns_addresses{POOL})`)),
				graph("Lookups", "Lookups of masters' names, by all saltweirs.",
					units.OpsPerSecond, rateBy("result", `saltweir_dns_lookups_total{POOL}`)),
			).under("DNS"),
		},
	}
}
