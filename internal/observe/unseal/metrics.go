package unseal

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
)

// result is what came of a message that there might be a key for.
type result uint8

const (
	opened result = iota
	skipped
	noKey
	wrongKey
	badLoad // its master could not open it either
	malformed
	results
)

var resultNames = [results]string{"opened", "skipped", "no_key", "wrong_key", "bad_load", "malformed"}

type metrics struct {
	decryptions, commands *prometheus.CounterVec
	duration              *prometheus.HistogramVec
	requests, publishes   [results]prometheus.Counter
	known                 map[commandKey]commandSeries // only the worker uses it
}

type commandKey struct {
	pool, command string
	outcome       report.Outcome
}

type commandSeries struct {
	count    prometheus.Counter
	duration prometheus.Observer
}

func newMetrics(pools []string) *metrics {
	m := &metrics{
		decryptions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "saltweir_decryptions_total", Help: "Encrypted messages of a kind that saltweir has keys for.",
		}, []string{"message", "result"}),
		commands: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "saltweir_commands_total", Help: "Encrypted requests that have ended and were opened.",
		}, []string{"pool", "command", "outcome"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "saltweir_command_duration_seconds", Help: "From an opened request's arrival to its end.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"pool", "command"}),
		known: map[commandKey]commandSeries{},
	}
	for result, name := range resultNames {
		m.requests[result] = m.decryptions.WithLabelValues("request", name)
		m.publishes[result] = m.decryptions.WithLabelValues("publish", name)
	}
	for _, pool := range pools {
		for _, command := range []string{"_return", "_pillar", "_serve_file"} {
			m.series(commandKey{pool, command, report.OK})
		}
	}
	return m
}

// Metrics returns the collector of the metrics by command and by function. It
// has none of the former without keys, and none of the latter without keys or a link.
func (r *Reader) Metrics() prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		if m := r.metrics; r.HasKeys() {
			for _, c := range []prometheus.Collector{m.decryptions, m.commands, m.duration} {
				c.Collect(out)
			}
		}
		if r.Jobs.Keys() != (jobs.Keys{}) {
			r.Jobs.Metrics().Collect(out)
		}
	})
}

func (m *metrics) decrypted(e report.Event, why result) {
	if _, ok := e.(*report.Publish); ok {
		m.publishes[why].Inc()
	} else {
		m.requests[why].Inc()
	}
}

func (m *metrics) command(r *report.Request) {
	s := m.series(commandKey{r.Pool, r.Command, r.Outcome})
	s.count.Inc()
	s.duration.Observe((r.QueueTime + r.MasterTime).Seconds())
}

func (m *metrics) series(key commandKey) commandSeries {
	s, ok := m.known[key]
	if !ok {
		s = commandSeries{m.commands.WithLabelValues(key.pool, key.command, string(key.outcome)), m.duration.WithLabelValues(key.pool, key.command)}
		m.known[key] = s
	}
	return s
}
