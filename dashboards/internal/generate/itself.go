package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

func itself() board {
	each := func(expr string) query { return q("{{instance}}", expr) }
	return board{
		name: "saltweir", title: "Itself", description: "Each saltweir's process, limits and telemetry.",
		lines: []line{
			{height: 6, panels: []panel{
				timeline("Role", "A saltweir is serving while minions subscribe to it. The passive one of a pair is idle.",
					each(`max by (instance) (2 * (`+saltweirsGone+` + 1) or saltweir_subscribers{POOL} > bool 0)`),
					[]state{{0, "idle", "blue"}, {1, "serving", "green"}, {2, "gone", "red"}}),
				list("Versions", "Each saltweir's version, and how long it has run.", units.DurationSeconds, "running for", noSaltweir,
					`max by (instance, version) ((time() - process_start_time_seconds{INSTANCE}) * on (job, instance) group_left (version) saltweir_build_info{INSTANCE})`),
				list("Certificates", "How long each TLS file of a pool stays valid. saltweir picks a new one up without a restart.",
					units.DurationSeconds, "left", "no pool uses TLS, or "+noSaltweir,
					`min by (instance, file) (saltweir_certificate_expiry_timestamp_seconds{POOL}) - time()`),
			}},
			graphs(
				graph("CPU", "Processor time, where 100% is one core.", units.PercentUnit,
					each(ofSaltweir(`rate(process_cpu_seconds_total{INSTANCE}[RATE])`))),
				graph("Memory", "Resident memory, and the part of it that is messages, which `limits.buffered` bounds.", units.BytesIEC,
					each(ofSaltweir(`process_resident_memory_bytes{INSTANCE}`)),
					q("{{instance}} messages", `saltweir_buffered_bytes{INSTANCE}`)),
				graph("Goroutines", "These follow the number of connections. Growth without more connections is a leak.", units.Short,
					each(ofSaltweir(`go_goroutines{INSTANCE}`))),
			).under("Process"),
			graphs(
				graph("Connections", "Open connections of peers, in all pools. A minion holds two, and more while it runs jobs.", units.Short,
					each(`saltweir_connections{INSTANCE}`)),
				graph("Share of the connection limit", "The limit is the lower of `limits.connections` and what the descriptor limit leaves. At 100%, newcomers are refused.",
					units.PercentUnit, each(`saltweir_connections{INSTANCE} / saltweir_connection_limit{INSTANCE}`)),
				graph("Payload", "Bytes of requests, replies and publishes. A publish counts once, however many minions get it.", units.BytesPerSecondIEC,
					q("{{instance}} requests", `sum by (instance) (rate(saltweir_request_bytes_total{POOL}[RATE]))`),
					q("{{instance}} replies", `sum by (instance) (rate(saltweir_reply_bytes_total{POOL}[RATE]))`),
					q("{{instance}} publishes", `sum by (instance) (rate(saltweir_publish_bytes_total{POOL}[RATE]))`)),
			).under("Traffic"),
			graphs(
				graph("Spans", "Spans that the collector took, and those lost to a full queue or a failed export. Both are 0 while tracing is off.", units.OpsPerSecond,
					q("{{instance}} exported", `rate(saltweir_spans_exported_total{INSTANCE}[RATE])`),
					q("{{instance}} dropped", `rate(saltweir_spans_dropped_total{INSTANCE}[RATE])`)),
				graph("Log lines dropped", "Lines lost because the log's reader stalled or left.", units.OpsPerSecond,
					each(`rate(saltweir_log_lines_dropped_total{INSTANCE}[RATE])`)),
			).under("Telemetry"),
		},
	}
}
