package findings

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/report"
)

// Metrics returns the collector of the findings, the verdict and what they count.
// Every code, fault and outcome has a series from the start, so that an alert
// can tell "none" from "not scraped", and increase() sees the first event.
func (w *Watcher) Metrics() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		seen := w.seen.Load()
		counts := map[Code]int{}
		for _, f := range seen.Findings {
			if !f.hidden || !f.Planned {
				counts[f.Code]++
			}
		}
		s := samples(out)
		for _, code := range Codes() {
			s.gauge("saltweir_findings", "Problems that hold now.", counts[code], prometheus.Labels{"code": string(code), "severity": string(code.Severity())})
		}
		s.gauge("saltweir_kept_requests", "Requests that are kept for their master.", seen.Status.KeptRequests, nil)
		s.gauge("saltweir_kept_bytes", "Bytes of kept requests.", int(seen.Status.KeptBytes), nil)
		kept, cut := w.history.totals()
		for _, pool := range seen.Status.Pools {
			s.ofVerdict(pool.Name, seen.shown().of(pool).Verdict())
			s.ofMasters(pool)
			s.ofLosses(pool.Name, kept, cut)
		}
	})
}

func (h *history) totals() (kept, cut map[tallyKey]int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.keptTotals), maps.Clone(h.cutTotals)
}

type samples chan<- prometheus.Metric

func (s samples) gauge(name, help string, value int, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
}

func (s samples) counter(name, help string, value int, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.CounterValue, float64(value))
}

func (s samples) ofVerdict(pool string, v Verdict) {
	labels := prometheus.Labels{"pool": pool}
	s.gauge("saltweir_pool_verdict", "The pool's verdict: 0 safe, 1 at risk, 2 down.", slices.Index([]Word{Safe, AtRisk, Down}, v.Word), labels)
	s.gauge("saltweir_minions_served", "Subscribers with nothing known between them and their master.", v.Fleet[0].Served, labels)
	s.gauge("saltweir_minions_expected", "Minions that the pool should be serving.", v.Fleet[0].Expected, labels)
}

func (s samples) ofMasters(pool report.PoolStatus) {
	for _, m := range pool.Masters {
		s.gauge("saltweir_master_kept_requests", "Requests that are kept for the master.", m.Kept, prometheus.Labels{"pool": pool.Name, "master": m.Address})
		for _, fault := range []report.Fault{report.FaultAuthWorkers, report.FaultBadLoad, report.FaultSlowRequests} {
			has := 0
			if m.Fault == fault {
				has = 1
			}
			s.gauge("saltweir_master_fault", "Whether the master has this fault.", has, prometheus.Labels{"pool": pool.Name, "master": m.Address, "fault": string(fault)})
		}
	}
}

func (s samples) ofLosses(pool string, kept, cut map[tallyKey]int) {
	for _, outcome := range []report.KeptOutcome{
		report.KeptStored, report.KeptUnwritable, report.KeptDelivered, report.KeptRepeat,
		report.KeptRefused, report.KeptTooOld, report.KeptNoRoom, report.KeptUnknownMinion,
	} {
		s.counter("saltweir_kept_outcomes_total", "What happened to requests whose minion gave up.",
			kept[tallyKey{pool, string(outcome)}], prometheus.Labels{"pool": pool, "outcome": string(outcome)})
	}
	for _, direction := range []string{upload, download} {
		s.counter("saltweir_transfers_cut_total", "File transfers that the loss of a master interrupted.",
			cut[tallyKey{pool, direction}], prometheus.Labels{"pool": pool, "direction": direction})
	}
}
