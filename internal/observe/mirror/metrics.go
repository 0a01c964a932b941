package mirror

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/report"
)

// Metrics returns the collector of the link's state. A pool without a link has no series.
func (t *Tracker) Metrics(status func() report.Status) prometheus.Collector {
	var (
		up       = prometheus.NewDesc("saltweir_link_up", "Whether the master's engine is linked.", []string{"pool", "master"}, nil)
		caughtUp = prometheus.NewDesc("saltweir_mirror_caught_up", "Whether the master has caught up with those that serve.", []string{"pool", "master"}, nil)
		behind   = prometheus.NewDesc("saltweir_mirror_behind_seconds", "How far the master is behind those that serve.", []string{"pool", "master"}, nil)
		keysHeld = prometheus.NewDesc("saltweir_shared_keys_held", "Whether the master holds the keys that its pool's minions have.", []string{"pool", "master"}, nil)
		disputes = prometheus.NewDesc("saltweir_key_disputes", "Keys that wait for an operator to settle them.", []string{"pool"}, nil)
		drift    = prometheus.NewDesc("saltweir_drift_differences", "Things in which two masters differ.", []string{"pool", "master", "peer"}, nil)
	)
	return unchecked(func(out chan<- prometheus.Metric) {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		one, now := map[bool]float64{true: 1}, status()
		for _, pool := range t.Survey(now, time.Now()).Pools {
			gauge(disputes, float64(pool.DisputeCount), pool.Name)
			for _, m := range pool.Masters {
				gauge(up, one[m.Link == report.LinkUp], pool.Name, m.Address)
				gauge(caughtUp, one[m.CaughtUp], pool.Name, m.Address)
				if m.BehindSeconds != nil {
					gauge(behind, *m.BehindSeconds, pool.Name, m.Address)
				}
			}
		}
		for _, pool := range now.Pools {
			for _, m := range pool.Masters {
				if m.SharedKeys != "" && m.SharedKeys != report.KeysOff {
					gauge(keysHeld, one[m.SharedKeys == report.KeysHeld], pool.Name, m.Address)
				}
			}
		}
		for _, pair := range t.Drift(now).Pairs {
			if pair.Compared {
				gauge(drift, float64(pair.Count), pair.Pool, pair.Masters[0], pair.Masters[1])
			}
		}
	})
}

// unchecked describes nothing, so that registering it does not ask a proxy that is yet to be made.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)       {}
func (u unchecked) Collect(out chan<- prometheus.Metric) { u(out) }
