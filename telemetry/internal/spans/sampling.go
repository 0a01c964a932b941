package spans

import (
	"context"
	"encoding/binary"
	"math/rand/v2"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// sampler decides as OpenTelemetry's built-in samplers do, so that saltweir
// and Salt keep the same traces when they are given the same ratio.
type sampler struct {
	parentBased bool
	bound       uint64 // of 1<<63
}

func (s sampler) keeps(id trace.TraceID, parent trace.SpanContext) bool {
	if s.parentBased && parent.IsValid() {
		return parent.IsSampled()
	}
	return binary.BigEndian.Uint64(id[8:])>>1 < s.bound
}

// parentOf returns an invalid context unless traceparent is a valid W3C header.
func parentOf(traceparent string) trace.SpanContext {
	if traceparent == "" {
		return trace.SpanContext{}
	}
	carrier := propagation.MapCarrier{"traceparent": traceparent}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

func newTraceID() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:8], nonZero())
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

func newSpanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], nonZero())
	return id
}

func nonZero() uint64 { return max(rand.Uint64(), 1) }
