// Package metrics keeps saltweir's Prometheus metrics. Their names and labels
// are promises, and no label's value is ever a peer's to choose.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/saltweir/saltweir/report"
)

// pruneInterval bounds the series of departed masters when nobody scrapes.
const pruneInterval = time.Minute

// Sources are what Metrics reads when it is scraped.
type Sources struct {
	Version                                      string
	Status                                       func() report.Status
	SpansExported, SpansDropped, LogLinesDropped func() uint64
}

// Metrics is a registry, and the metrics that derive from reports and the status.
type Metrics struct {
	registry *prometheus.Registry
	status   func() report.Status
	counters *counters
	gauges   *gauges

	refreshing sync.Mutex // keeps an old status from overtaking a newer one
}

// New returns Metrics with a registry of their own.
func New(from Sources) *Metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	m := &Metrics{registry: registry, status: from.Status, counters: newCounters(factory), gauges: newGauges()}
	registry.MustRegister(m.gauges, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	factory.NewGauge(prometheus.GaugeOpts{
		Name:        "saltweir_build_info",
		Help:        "Always 1; the labels name the build.",
		ConstLabels: prometheus.Labels{"version": from.Version, "goversion": runtime.Version()},
	}).Set(1)
	counter := func(name, help string, read func() uint64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	counter("saltweir_spans_exported_total", "Spans that the collector took.", from.SpansExported)
	counter("saltweir_spans_dropped_total", "Spans lost to a full queue or a failed export.", from.SpansDropped)
	counter("saltweir_log_lines_dropped_total", "Log lines lost because the log's reader stalled or left.", from.LogLinesDropped)
	return m
}

// Register adds a collector to the registry.
func (m *Metrics) Register(c prometheus.Collector) error { return m.registry.Register(c) }

// Handler serves the metrics, with exemplars if OpenMetrics is asked for.
func (m *Metrics) Handler(log *slog.Logger) http.Handler {
	gather := func() ([]*dto.MetricFamily, error) {
		m.refresh()
		return m.registry.Gather()
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{
		EnableOpenMetrics:   true,
		MaxRequestsInFlight: 16,
		// One faulty collector must not blind every alert.
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	})
}

// Run removes the series of departed masters until ctx ends.
func (m *Metrics) Run(ctx context.Context) {
	ticker := time.NewTicker(pruneInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.refresh()
		case <-ctx.Done():
			return
		}
	}
}

// refresh brings the set of series into line with the status.
func (m *Metrics) refresh() {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	// Listed before the status is read, so that a master that arrives in
	// between is not taken for one that has left.
	departed := m.counters.knownMasters()
	status := m.status()
	for _, pool := range status.Pools {
		m.counters.startPool(pool.Name)
		for _, master := range pool.Masters {
			key := masterKey{pool.Name, master.Address}
			m.counters.startMaster(key)
			delete(departed, key)
		}
	}
	for key := range departed {
		m.counters.forgetMaster(key)
	}
	m.gauges.status.Store(&status)
}
