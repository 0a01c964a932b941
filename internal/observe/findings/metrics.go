package findings

import "github.com/prometheus/client_golang/prometheus"

// Metrics returns the collector of saltweir_findings. Every code has a series
// from the start, so that an alert can tell "none" from "not scraped".
func (w *Watcher) Metrics() prometheus.Collector {
	desc := prometheus.NewDesc("saltweir_findings", "Problems that hold now.", []string{"code", "severity"}, nil)
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		counts := map[Code]float64{}
		for _, f := range *w.open.Load() {
			if !f.hidden || !f.Planned {
				counts[f.Code]++
			}
		}
		for _, code := range Codes() {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, counts[code], string(code), string(code.Severity()))
		}
	})
}
