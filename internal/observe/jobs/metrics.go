package jobs

import (
	"github.com/prometheus/client_golang/prometheus"
)

// A function becomes a label's value while there is room. Masters and minions
// have room of their own, and no one minion can take all of the latter.
const (
	maxPublishedFunctions = 100
	maxReturnedFunctions  = 100
	maxFunctionsPerMinion = 25
	otherFunctions        = "other"
)

// These have series from the start, so that increase() sees their first job.
var commonFunctions = []string{otherFunctions, "state.apply", "state.highstate", "state.sls", "test.ping", "cmd.run"}

type metrics struct {
	jobs, returns, repeats *prometheus.CounterVec
	duration               *prometheus.HistogramVec

	functions           map[string]bool
	published, returned int            // functions that each has brought
	byMinion            map[string]int // the same, by sender
	known               map[[2]string]*series
}

// series are those of one function in one pool.
type series struct {
	jobs, successes, failures, repeats prometheus.Counter
	duration                           prometheus.Observer
}

func newMetrics(pools []string) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		jobs:    counter("saltweir_jobs_total", "Jobs, each counted once.", "pool", "function"),
		returns: counter("saltweir_job_returns_total", "Returns that a master has taken.", "pool", "function", "result"),
		repeats: counter("saltweir_job_repeated_returns_total", "Further returns of a job by the same minion.", "pool"),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "saltweir_job_return_duration_seconds", Help: "From a job's publish until a minion's return arrives.",
			Buckets: []float64{.05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600},
		}, []string{"pool", "function"}),
		functions: map[string]bool{}, byMinion: map[string]int{}, known: map[[2]string]*series{},
	}
	for _, function := range commonFunctions {
		m.functions[function] = true
		for _, pool := range pools {
			m.lookUp(pool, function)
		}
	}
	return m
}

// Metrics returns the collector of the metrics by function.
func (t *Table) Metrics() prometheus.Collector {
	m := t.metrics
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, c := range []prometheus.Collector{m.jobs, m.returns, m.repeats, m.duration} {
			c.Collect(out)
		}
	})
}

// publishedSeries is for a function that a master has named.
func (m *metrics) publishedSeries(pool, function string) *series {
	if !m.functions[function] && m.published < maxPublishedFunctions {
		m.functions[function] = true
		m.published++
	}
	return m.lookUp(pool, function)
}

// series is for a function that a minion has named.
func (m *metrics) series(pool, function, minion string) *series {
	if !m.functions[function] && m.returned < maxReturnedFunctions && m.byMinion[minion] < maxFunctionsPerMinion {
		m.functions[function] = true
		m.returned++
		m.byMinion[minion]++
	}
	return m.lookUp(pool, function)
}

func (m *metrics) lookUp(pool, function string) *series {
	if !m.functions[function] {
		function = otherFunctions
	}
	s := m.known[[2]string{pool, function}]
	if s == nil {
		s = &series{
			jobs:      m.jobs.WithLabelValues(pool, function),
			successes: m.returns.WithLabelValues(pool, function, "success"),
			failures:  m.returns.WithLabelValues(pool, function, "failure"),
			repeats:   m.repeats.WithLabelValues(pool),
			duration:  m.duration.WithLabelValues(pool, function),
		}
		m.known[[2]string{pool, function}] = s
	}
	return s
}

func (s *series) count(success bool) {
	if success {
		s.successes.Inc()
	} else {
		s.failures.Inc()
	}
}
