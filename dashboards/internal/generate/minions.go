package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

const aboutPresence = "Accepted minions that are connected. A saltweir has one roster, so it counts those of all its pools. " +
	"Minions that do not name themselves, as on tcp, show only as subscribers."

func presentCount() panel { return count("Minions present", aboutPresence, plain(), minionsPresent) }

func subscriberCount() panel {
	return count("Subscribers", "Connections that get jobs: one for each minion, or under hot multi-master one for each lane.",
		plain(), `sum(saltweir_subscribers{POOL})`)
}

func minions() board {
	auths := func(results string) string {
		return `sum(` + counted(`saltweir_auth_total{POOL, result=~"`+results+`"}`) + `)`
	}
	return board{
		name: "minions", title: "Auths and minions", description: "Who is connected, and how their auths go.",
		lines: []line{
			stats(
				presentCount(),
				subscriberCount(),
				count("Accepted", "Auths in this time range that a master accepted.", plain(), auths("accepted")),
				count("Pending", "Auths in this time range whose key waits for `salt-key -a`. Such a minion asks again every 10 s.",
					unlessZero("yellow"), auths("pending")),
				count("Rejected", "Auths in this time range whose key a master turned down. `saltweir events --type auth.rejected` names them.",
					unlessZero("red"), auths("rejected")),
				count("Failed", "Auths in this time range that got an error, met `max_minions`, or were given up on.",
					unlessZero("orange"), auths("error|abandoned|full")),
			),
			graphs(
				graph("Auths", "Auths that have ended. The whole fleet makes one after a change of master, and after a master restarts or rotates its key.",
					units.RequestsPerSecond, rateBy("result", `saltweir_auth_total{POOL}`)),
				graph("Time to auth", "From an auth's arrival until its end. A stock minion gives up after 5 s. A dot opens a trace.",
					units.Seconds, percentiles("", `saltweir_request_duration_seconds_bucket{POOL, kind="auth"}`)...),
				graph("Paced minions", "Minions that wait for a job until the master has time to sign them in.",
					units.Short, q("{{pool}}", `sum by (pool) (saltweir_paced_subscribers{POOL})`)),
			).under("Auths"),
			graphs(
				graph("Presence", aboutPresence, units.Short,
					q("present", minionsPresent),
					q("subscribers of {{pool}}", `sum by (pool) (saltweir_subscribers{POOL})`)),
				graph("Served and expected", "Subscribers that their master does not refuse, and how many minions the pool should have.", units.Short,
					q("served by {{pool}}", `sum by (pool) (saltweir_minions_served{POOL})`),
					q("expected in {{pool}} on {{instance}}", `max by (instance, pool) (saltweir_minions_expected{POOL})`)),
				graph("Arrivals and losses", "Minions that became present, and those that were away for longer than `presence.grace`. A takeover by another saltweir shows as both.",
					units.EventsPerSecond, rateBy("type", `saltweir_events_total{INSTANCE, type=~"minion.new|minion.lost"}`)),
				graph("Each saltweir's roster", "Known minions include the absent ones. An unverified one is subscribed, but has not yet been seen to be accepted.",
					units.Short,
					q("known to {{instance}}", `saltweir_minions_known{INSTANCE}`),
					q("present on {{instance}}", `saltweir_minions_present{INSTANCE}`),
					q("unverified on {{instance}}", `saltweir_minions_unverified{INSTANCE}`)),
			).under("Minions"),
			graphs(
				graph("Requests by kind", "`encrypted` is returns, files, events and the mine. Without a key, it is also each request for a pillar that got none.",
					units.RequestsPerSecond, rateBy("kind", `saltweir_requests_total{POOL}`)),
				graph("New connections", "Connections accepted on each port. A steady stream on the publish port is `salt-call`, or minions that keep losing theirs.",
					units.OpsPerSecond, rateBy("port", `saltweir_connections_accepted_total{POOL}`)),
				graph("Refusals", "Peers and messages that saltweir turned away. /api/v1/offenders has their addresses.",
					units.OpsPerSecond,
					q("{{cause}}", `sum by (cause) (rate(saltweir_refusals_total{POOL}[RATE])) > 0
						or label_replace(sum(rate(saltweir_refusals_total{POOL}[RATE])), "cause", "all", "", "")`)),
			),
		},
	}
}
