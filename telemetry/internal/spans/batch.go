package spans

import (
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/saltweir/saltweir/report"
)

// fullBytes is the size at which a message takes no more spans. A gRPC server
// refuses one over 4 MiB by default, and one span is far smaller than the rest.
const fullBytes = 3 << 20

const module = "github.com/saltweir/saltweir/telemetry"

// batch builds one OTLP message after another in the same memory. Allocating
// three objects for each attribute would cost more than encoding it.
type batch struct {
	root   []*tracepb.ResourceSpans
	scope  *tracepb.ScopeSpans
	drafts []*draft // the first len(scope.Spans) are in use
	bytes  int
	limits limits
	pools  []report.PoolStatus // for their addresses
	host   string
}

func newBatch(version string, s settings) *batch {
	host, _ := os.Hostname() // left out if unknown
	resource := map[string]string{
		"service.name": "saltweir", "service.version": version, "service.instance.id": uuid.NewString(), "host.name": host,
		// The name "opentelemetry" is reserved for spans that its own SDK has built.
		"telemetry.sdk.name": module, "telemetry.sdk.language": "go", "telemetry.sdk.version": version,
	}
	maps.Copy(resource, s.resource)
	var d draft
	for _, key := range slices.Sorted(maps.Keys(resource)) {
		d.text(key, resource[key])
	}
	scope := &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: module, Version: version}}
	return &batch{limits: s.limits, host: host, scope: scope, root: []*tracepb.ResourceSpans{{
		Resource:   &resourcepb.Resource{Attributes: d.span.Attributes},
		ScopeSpans: []*tracepb.ScopeSpans{scope},
	}}}
}

func (b *batch) reset() { b.scope.Spans, b.bytes = b.scope.Spans[:0], 0 }

func (b *batch) full() bool { return b.bytes >= fullBytes }

// message is valid until the next reset.
func (b *batch) message() []*tracepb.ResourceSpans { return b.root }

func (b *batch) add(q queued) {
	if len(b.scope.Spans) == len(b.drafts) {
		b.drafts = append(b.drafts, &draft{})
	}
	d := b.drafts[len(b.scope.Spans)]
	d.trace, d.id, d.parent = q.trace, newSpanID(), q.parent
	d.span = tracepb.Span{
		TraceId:    d.trace[:],
		SpanId:     d.id[:],
		Flags:      uint32(trace.FlagsSampled) | uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK),
		Attributes: d.span.Attributes[:0],
	}
	if q.parent.IsValid() {
		d.span.ParentSpanId = d.parent[:]
		d.span.Flags |= uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)
	}
	d.describe(q.event)
	switch e := q.event.(type) {
	case *report.Request:
		b.server(d, e.Pool, report.RequestPort)
	case *report.Publish:
		b.server(d, e.Pool, report.PublishPort)
	}
	d.limit(b.limits)
	b.scope.Spans = append(b.scope.Spans, &d.span)
	b.bytes += d.mostBytes()
}

// server names the side that minions connect to, which is saltweir and not the master.
func (b *batch) server(d *draft, pool string, port report.Port) {
	i := slices.IndexFunc(b.pools, func(p report.PoolStatus) bool { return p.Name == pool })
	if i < 0 {
		return
	}
	address, number := b.pools[i].Listen, b.pools[i].RetPort
	if address == "0.0.0.0" || address == "::" {
		address = b.host
	}
	if port == report.PublishPort {
		number = b.pools[i].PublishPort
	}
	d.text("server.address", address) // The pool's `listen` address, or the host's name.
	d.integer("server.port", number)  // The pool's request port or publish port.
}

// draft is a span, with the memory that it points to.
type draft struct {
	span       tracepb.Span
	status     tracepb.Status
	trace      trace.TraceID
	id, parent trace.SpanID
	slots      []*slot // the first len(span.Attributes) are in use
}

// slot is an attribute, with room for each common type of value.
type slot struct {
	pair    commonpb.KeyValue
	value   commonpb.AnyValue
	text    commonpb.AnyValue_StringValue
	integer commonpb.AnyValue_IntValue
	double  commonpb.AnyValue_DoubleValue
	boolean commonpb.AnyValue_BoolValue
}

// mostBytes is no less than the span's encoded size, and far cheaper to work out.
func (d *draft) mostBytes() int {
	const perSpan, perAttribute = 192, 20 // for ids, times, a name, a link, numbers and tags
	n := perSpan + len(d.span.Status.GetMessage())
	for _, attribute := range d.span.Attributes {
		n += perAttribute + len(attribute.Key) + len(attribute.Value.GetStringValue())
		if list := attribute.Value.GetArrayValue(); list != nil {
			n += proto.Size(list)
		}
	}
	return n
}

func (d *draft) begin(name string, kind tracepb.Span_SpanKind, start time.Time, length time.Duration) {
	d.span.Name, d.span.Kind = name, kind
	d.span.StartTimeUnixNano = uint64(start.UnixNano())
	d.span.EndTimeUnixNano = d.span.StartTimeUnixNano + uint64(max(length, 0))
}

func (d *draft) fail(errorType, message string) {
	d.text("error.type", errorType) // With an error status: the outcome, `lookup_failed` or `job_failed`.
	d.status.Code, d.status.Message = tracepb.Status_STATUS_CODE_ERROR, validUTF8(message)
	d.span.Status = &d.status
}

func (d *draft) attribute(key string) *slot {
	if len(d.span.Attributes) == len(d.slots) {
		d.slots = append(d.slots, &slot{})
	}
	s := d.slots[len(d.span.Attributes)]
	s.pair.Key, s.pair.Value = key, &s.value
	d.span.Attributes = append(d.span.Attributes, &s.pair)
	return s
}

// text adds an attribute, unless value is empty.
func (d *draft) text(key, value string) {
	if value == "" {
		return
	}
	s := d.attribute(key)
	s.text.StringValue, s.value.Value = validUTF8(value), &s.text
}

func (d *draft) integer(key string, value int) {
	s := d.attribute(key)
	s.integer.IntValue, s.value.Value = int64(value), &s.integer
}

func (d *draft) seconds(key string, value time.Duration) {
	s := d.attribute(key)
	s.double.DoubleValue, s.value.Value = value.Seconds(), &s.double
}

func (d *draft) boolean(key string, value bool) {
	s := d.attribute(key)
	s.boolean.BoolValue, s.value.Value = value, &s.boolean
}

func (d *draft) texts(key string, values []string) {
	list := &commonpb.ArrayValue{}
	for _, value := range values {
		list.Values = append(list.Values, &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: validUTF8(value)}})
	}
	d.attribute(key).value.Value = &commonpb.AnyValue_ArrayValue{ArrayValue: list}
}

// validUTF8 guards the whole batch: protobuf refuses a message with one bad string.
func validUTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
