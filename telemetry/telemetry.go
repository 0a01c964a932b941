// Package telemetry turns the data path's reports into spans, metrics and log
// lines. docs/reference.md lists them all.
package telemetry

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/telemetry/internal/logs"
	"github.com/saltweir/saltweir/telemetry/internal/metrics"
	"github.com/saltweir/saltweir/telemetry/internal/spans"
)

// Options are the settings that do not come from OTEL_* variables.
type Options struct {
	Version   string
	LogOutput io.Writer    // nil logs nothing
	LogLevel  slog.Leveler // a *slog.LevelVar may be changed at any time; nil is info
	LogJSON   bool
	// Status is called for each scrape, and now and then by Run. Neither New
	// nor Report calls it, so its source may be built after the Telemetry. It may be nil.
	Status func() report.Status
}

// Telemetry reads reports. Its methods may be called from any goroutine.
type Telemetry struct {
	output  *logs.Output
	events  *logs.Events
	tracer  *spans.Tracer
	metrics *metrics.Metrics
}

// New reads the OTEL_* variables. A bad one is no error: it is logged, as
// CheckVariables words it. Spans and log lines are queued until Run is called.
func New(opts Options) (*Telemetry, error) {
	if opts.LogOutput == nil {
		opts.LogOutput = io.Discard
	}
	if opts.Status == nil {
		opts.Status = func() report.Status { return report.Status{} }
	}
	output := logs.NewOutput(opts.LogOutput, opts.LogLevel, opts.LogJSON)
	tracer := spans.New(opts.Version, output.Logger(), opts.Status)
	return &Telemetry{
		output: output,
		events: logs.NewEvents(output.Logger()),
		tracer: tracer,
		metrics: metrics.New(metrics.Sources{
			Version:         opts.Version,
			Status:          opts.Status,
			SpansExported:   tracer.Exported,
			SpansDropped:    tracer.Dropped,
			LogLinesDropped: output.Dropped,
		}),
	}, nil
}

// CheckVariables returns an error for each bad OTEL_* variable, which says what
// New does instead. It contacts nothing, and quotes no secret.
func CheckVariables() []error { return spans.Faults() }

// CheckCollector sends an empty export to the collector that the OTEL_* variables
// name. The name is empty if they name none, or if one of them is bad.
func CheckCollector(ctx context.Context) (name string, err error) { return spans.Check(ctx) }

// Report is a report.Sink. It waits for neither the collector nor the log.
func (t *Telemetry) Report(e report.Event) {
	t.metrics.Record(e, t.tracer.Record(e))
	t.events.Record(e)
}

// Run exports spans and writes the log until ctx ends, then flushes both. It
// gives up on a collector or a log that takes nothing for a second.
func (t *Telemetry) Run(ctx context.Context) error {
	// The log outlives the rest, which have last words for it.
	logCtx, stopLog := context.WithCancel(context.WithoutCancel(ctx))
	var log, rest sync.WaitGroup
	log.Go(func() { t.output.Run(logCtx) })
	rest.Go(func() { t.tracer.Run(ctx) })
	rest.Go(func() { t.metrics.Run(ctx) })
	rest.Go(func() { t.events.Run(ctx) })
	rest.Wait()
	stopLog()
	log.Wait()
	return nil
}

// Tracing reports whether spans are exported.
func (t *Telemetry) Tracing() bool { return t.tracer.On() }

// JoinsTraces reports whether OTEL_PROPAGATORS lets spans join Salt's own traces.
func (t *Telemetry) JoinsTraces() bool { return t.tracer.Joins() }

// Logger returns the process's logger. It drops a line rather than wait.
func (t *Telemetry) Logger() *slog.Logger { return t.output.Logger() }

// Metrics returns the handler for /metrics.
func (t *Telemetry) Metrics() http.Handler { return t.metrics.Handler(t.Logger()) }

// Register adds another package's metrics to those that Metrics serves.
func (t *Telemetry) Register(c prometheus.Collector) error { return t.metrics.Register(c) }

// SpansDropped counts the spans that were meant for the collector and did not reach it.
func (t *Telemetry) SpansDropped() uint64 { return t.tracer.Dropped() }
