// Package spans exports reports as OpenTelemetry spans.
//
// A report arrives when its span is already over, so nothing here needs the
// SDK's live spans. The caller only picks a trace id and queues a pointer; one
// goroutine builds OTLP messages from the reports and hands them to
// OpenTelemetry's own OTLP client.
package spans

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/saltweir/saltweir/report"
)

const (
	// At shutdown, the collector has flushPatience to take each batch, and
	// flushLimit to take them all.
	flushPatience = time.Second
	flushLimit    = 5 * time.Second
	// noticeInterval is the least time between warnings of a full queue, or of a pause.
	noticeInterval = time.Minute
	// maxPauses is how often one batch waits for a collector that asks for a
	// pause. One that is over a backend's burst limit would be put off for ever.
	maxPauses = 5
)

// queued is a span that waits for export.
type queued struct {
	event  report.Event
	trace  trace.TraceID
	parent trace.SpanID
}

// Tracer queues spans and exports them.
type Tracer struct {
	settings settings
	log      *slog.Logger
	status   func() report.Status
	queue    chan queued // nil while tracing is off
	// Run waits on batchReady and never on queue, so that the data path pays
	// for waking it once a batch and not once a span.
	batchReady chan struct{}

	exported, overflowed, failed atomic.Uint64

	// The rest belongs to Run.
	batch          *batch
	statusAt       time.Time
	pauseAt        time.Time // when one was last logged
	collector      *collector
	failing        bool
	droppedBefore  uint64 // as of the last export that worked
	overflowLogged uint64
	overflowAt     time.Time
}

// New returns a Tracer as the OTEL_* variables describe it. If they name no
// collector, it does nothing. Only Run calls status.
func New(version string, log *slog.Logger, status func() report.Status) *Tracer {
	s, faults := readSettings()
	for _, fault := range faults {
		log.Warn("a telemetry variable is bad; traffic is not affected", "problem", fault.Error())
	}
	t := &Tracer{settings: s, log: log, status: status}
	if s.enabled {
		t.queue = make(chan queued, s.queueSize)
		t.batchReady = make(chan struct{}, 1)
		t.batch = newBatch(version, s)
		t.collector = newCollector(s)
	}
	return t
}

// On reports whether spans are exported.
func (t *Tracer) On() bool { return t.queue != nil }

// Joins reports whether spans may join the trace that Salt names in a traceparent.
func (t *Tracer) Joins() bool { return t.settings.joins }

// Record queues the span of e, if it has one, and returns its trace id. The id
// is zero when no span will be exported.
func (t *Tracer) Record(e report.Event) trace.TraceID {
	if t.queue == nil {
		return trace.TraceID{}
	}
	if at := placeOf(e); at != nil {
		if !t.settings.sampler.keepsJob(at.Job) {
			return trace.TraceID{}
		}
		return t.enqueue(queued{event: e, trace: at.Trace, parent: at.Parent})
	}
	var parent trace.SpanContext
	switch e := e.(type) {
	case *report.Request:
		if t.settings.joins {
			parent = parentOf(e.Traceparent)
		}
	case *report.Publish, *report.Move, *report.Lookup:
	default:
		return trace.TraceID{}
	}
	span := queued{event: e, trace: parent.TraceID(), parent: parent.SpanID()}
	if !parent.IsValid() {
		span.trace = newTraceID()
	}
	if !t.settings.sampler.keeps(span.trace, parent) {
		return trace.TraceID{}
	}
	return t.enqueue(span)
}

func (t *Tracer) enqueue(span queued) trace.TraceID {
	select {
	case t.queue <- span:
	default:
		t.overflowed.Add(1)
		return trace.TraceID{}
	}
	if len(t.queue) >= t.settings.batchSize {
		select {
		case t.batchReady <- struct{}{}:
		default:
		}
	}
	return span.trace
}

// Exported counts the spans that the collector took.
func (t *Tracer) Exported() uint64 { return t.exported.Load() }

// Dropped counts the spans that met a full queue or a failed export.
func (t *Tracer) Dropped() uint64 { return t.overflowed.Load() + t.failed.Load() }

// Run exports spans until ctx ends, and then flushes the queue.
func (t *Tracer) Run(ctx context.Context) {
	if t.queue == nil {
		return
	}
	t.log.Info("exporting spans", "collector", t.collector.name, "protocol", t.settings.protocol)

	// Exports outlive ctx: one that is cut off might be lost, or sent twice.
	exportCtx, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	progress, done := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(done)
		t.exportUntil(exportCtx, ctx.Done(), progress)
	}()

	<-ctx.Done()
	limit := time.After(flushLimit)
	for waiting := true; waiting; {
		select {
		case <-progress:
		case <-done:
			waiting = false
		case <-time.After(flushPatience):
			waiting = false
		case <-limit:
			waiting = false
		}
	}
	giveUp()
	<-done
}

// exportUntil exports until stop is closed and the queue is empty, or ctx ends.
func (t *Tracer) exportUntil(ctx context.Context, stop <-chan struct{}, progress chan<- struct{}) {
	t.collector.start(ctx)
	defer t.collector.stop(ctx)
	ticker := time.NewTicker(t.settings.delay)
	defer ticker.Stop()

	for stopping := false; !stopping; {
		least := 1
		select {
		case <-t.batchReady:
			least = t.settings.batchSize
		case <-ticker.C:
		case <-stop:
			stopping = true
		}
		// What arrives meanwhile waits for the next round, or steady traffic
		// would be sent in tiny batches.
		for left := len(t.queue); left >= least && ctx.Err() == nil; {
			n := t.fill(min(left, t.settings.batchSize))
			left -= n
			if t.export(ctx, n) {
				select {
				case progress <- struct{}{}:
				default:
				}
			}
		}
	}
	if left := len(t.queue); left > 0 {
		t.failed.Add(uint64(left))
		t.log.Warn("stopping without exporting the last spans", "collector", t.collector.name, "dropped", left)
	}
}

// fill makes a batch of the next spans, and returns how many it has room for.
func (t *Tracer) fill(most int) (n int) {
	if t.status != nil && time.Since(t.statusAt) > time.Second {
		t.batch.pools, t.statusAt = t.status().Pools, time.Now()
	}
	for t.batch.reset(); n < most && !t.batch.full(); n++ {
		t.batch.add(<-t.queue)
	}
	return n
}

// upload sends the batch, but never during a pause that the collector has asked for.
func (t *Tracer) upload(ctx context.Context, n int) (lost int, err error) {
	for range 1 + maxPauses {
		if pause := t.collector.throttle.left(); pause > 0 {
			t.notePause(pause)
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return n, errors.New("saltweir stopped during a pause that the collector had asked for")
			}
		}
		if lost, err = t.collector.upload(ctx, t.batch.message(), n); err == nil || t.collector.throttle.left() == 0 {
			break
		}
	}
	return lost, err
}

func (t *Tracer) notePause(pause time.Duration) {
	if time.Since(t.pauseAt) >= noticeInterval {
		t.log.Warn("the collector asks for a pause; spans wait while the queue has room", "collector", t.collector.name, "seconds", pause.Round(time.Second).Seconds())
		t.pauseAt = time.Now()
	}
}

// export sends the batch of n spans, and reports whether the collector took any.
func (t *Tracer) export(ctx context.Context, n int) bool {
	lost, err := t.upload(ctx, n)
	t.exported.Add(uint64(n - lost))
	t.failed.Add(uint64(lost))

	switch {
	case err != nil && !t.failing:
		t.log.Warn("span export is failing, so spans are being dropped; traffic is not affected",
			"collector", t.collector.name, "error", err.Error())
	case err == nil && t.failing:
		t.log.Info("span export works again", "collector", t.collector.name, "dropped", t.Dropped()-t.droppedBefore)
		t.overflowLogged = t.overflowed.Load()
	case err == nil:
		t.noteOverflow()
	}
	t.failing = err != nil
	if !t.failing {
		t.droppedBefore = t.Dropped()
	}
	return lost < n
}

func (t *Tracer) noteOverflow() {
	overflowed := t.overflowed.Load()
	if overflowed == t.overflowLogged || time.Since(t.overflowAt) < noticeInterval {
		return
	}
	t.log.Warn("spans come faster than the collector takes them; raise OTEL_BSP_MAX_QUEUE_SIZE or OTEL_BSP_MAX_EXPORT_BATCH_SIZE, or set OTEL_TRACES_SAMPLER",
		"collector", t.collector.name, "dropped", overflowed-t.overflowLogged)
	t.overflowLogged, t.overflowAt = overflowed, time.Now()
}
