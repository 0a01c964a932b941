package notify

import "github.com/prometheus/client_golang/prometheus"

type metrics struct{ sent, failed, dropped *prometheus.CounterVec }

func newMetrics() metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return metrics{
		sent:    counter("saltweir_alerts_sent_total", "Alerts that a receiver took, repeats to Alertmanager included.", "route"),
		failed:  counter("saltweir_alert_failures_total", "Requests to a receiver of alerts that failed.", "route"),
		dropped: counter("saltweir_alerts_dropped_total", "Alerts that were given up.", "route"),
	}
}

// begin gives a route its series, so that its first failure shows as an increase.
func (m metrics) begin(route string) {
	m.sent.WithLabelValues(route)
	m.failed.WithLabelValues(route)
	m.dropped.WithLabelValues(route)
}

// Metrics returns the collector of the routes' counters.
func (n *Notifier) Metrics() prometheus.Collector { return n.metrics }

func (m metrics) Describe(out chan<- *prometheus.Desc) {
	m.sent.Describe(out)
	m.failed.Describe(out)
	m.dropped.Describe(out)
}

func (m metrics) Collect(out chan<- prometheus.Metric) {
	m.sent.Collect(out)
	m.failed.Collect(out)
	m.dropped.Collect(out)
}
