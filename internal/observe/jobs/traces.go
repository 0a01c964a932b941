package jobs

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/saltweir/saltweir/report"
)

// Backends cut or refuse a large trace. A job's own has room for so many spans
// of each class, so that a crowd of quick successes cannot hide the rest.
const (
	anyReturns = iota
	failures
	stragglers
	publishSpans
	requestSpans
	classes

	partSpans = 1000
	// A return that follows this much silence is a straggler's.
	stragglerGap = time.Second
)

var room = [classes]int{anyReturns: 1000, failures: 500, stragglers: 500, publishSpans: 100, requestSpans: 2000}

// traces deals out the places of one job's spans.
type traces struct {
	job        *report.JobTrace
	used       [classes]int
	lastReturn time.Time

	parts  int          // with the job's own trace
	part   report.Place // the root of the last
	inPart int
}

// newTraces joins Salt's trace if there is one. Otherwise the id follows from
// the jid, so that it is the same after a restart and in another saltweir.
func newTraces(jid, traceparent string) *traces {
	job := &report.JobTrace{Root: newSpanID()}
	carrier := propagation.MapCarrier{"traceparent": traceparent}
	if salt := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier)); salt.IsValid() {
		job.ID, job.Salt, job.Sampled = salt.TraceID(), salt.SpanID(), salt.IsSampled()
	} else {
		digest := sha256.Sum256([]byte(jid))
		copy(job.ID[:], digest[:])
	}
	return &traces{job: job, parts: 1}
}

func (t *traces) root() report.Place {
	return report.Place{Job: t.job, Trace: t.job.ID, Span: t.job.Root, Parent: t.job.Salt}
}

func (t *traces) classify(success bool, received time.Time) int {
	straggler := received.Sub(t.lastReturn) >= stragglerGap
	if received.After(t.lastReturn) {
		t.lastReturn = received
	}
	switch {
	case !success && t.used[failures] < room[failures]:
		return failures
	case straggler && t.used[anyReturns] == room[anyReturns]:
		return stragglers
	default:
		return anyReturns
	}
}

// next returns the place of one more span, and whether that opens a new part.
func (t *traces) next(class int) (at report.Place, opened bool) {
	if t.used[class] < room[class] {
		t.used[class]++
		return childOf(t.root()), false
	}
	if opened = t.inPart%partSpans == 0; opened {
		t.parts++
		t.part = report.Place{Job: t.job, Trace: newTraceID(), Span: newSpanID()}
	}
	t.inPart++
	return childOf(t.part), opened
}

func childOf(parent report.Place) report.Place {
	return report.Place{Job: parent.Job, Trace: parent.Trace, Span: newSpanID(), Parent: parent.Span}
}

// lonePlace is for a span that belongs in no job's trace.
func lonePlace() report.Place {
	job := &report.JobTrace{ID: newTraceID(), Root: newSpanID()}
	return report.Place{Job: job, Trace: job.ID, Span: job.Root}
}

func newTraceID() (id [16]byte) {
	high, low := newSpanID(), newSpanID()
	copy(id[:8], high[:])
	copy(id[8:], low[:])
	return id
}

func newSpanID() (id [8]byte) {
	binary.BigEndian.PutUint64(id[:], max(rand.Uint64(), 1))
	return id
}
