package recorder

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/internal/observe/journal"
)

// Metrics returns the collector of the roster's, the journal's and the standbys' metrics.
func (r *Recorder) Metrics() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		gauge := func(name, help string, value int, labels prometheus.Labels) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
		}
		counts := r.Roster.Counts()
		r.saveNewMinions()
		gauge("saltweir_minions_known", "Minions in the roster.", counts.Known, nil)
		gauge("saltweir_minions_present", "Minions that are present.", counts.Present, nil)
		gauge("saltweir_minions_unverified", "Subscribed ids that no master is known to have accepted.", counts.Unverified, nil)

		events := prometheus.NewDesc("saltweir_events_total", "Events recorded in the journal.", []string{"type"}, nil)
		for _, t := range journal.Types() {
			out <- prometheus.MustNewConstMetric(events, prometheus.CounterValue, float64(r.Journal.Total(t)), string(t))
		}

		for _, s := range r.Readiness.Survey().Standbys {
			ready := 0
			if s.Ready {
				ready = 1
			}
			gauge("saltweir_standby_ready", "1 while the standby is known to serve every minion.", ready,
				prometheus.Labels{"pool": s.Pool, "master": s.Address})
			for result, n := range map[string]int{
				"accepted": s.Accepted, "unchecked": s.Unchecked, "rejected": len(s.Rejected), "not_accepted": len(s.NotAccepted) - len(s.Rejected),
			} {
				gauge("saltweir_standby_minions", "Minions, by the standby's answer to their auth.", n,
					prometheus.Labels{"pool": s.Pool, "master": s.Address, "result": result})
			}
		}
	})
}
