package otlp

import (
	"encoding/hex"
	"strings"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
)

// Span is a received span. Ids are in lower-case hex, as in a traceparent.
type Span struct {
	Name          string
	TraceID       string
	SpanID        string
	ParentID      string // empty for a root
	Kind          string // "server", "client", "producer", "consumer" or "internal"
	Start, End    time.Time
	Status        string // "unset", "ok" or "error"
	StatusMessage string
	// Attributes and Resource hold string, int64, float64, bool and []any values.
	Attributes map[string]any
	Resource   map[string]any

	DroppedAttributes, DroppedLinks uint32
}

func flatten(export *collectorpb.ExportTraceServiceRequest) []Span {
	var spans []Span
	for _, byResource := range export.GetResourceSpans() {
		resource := attributes(byResource.GetResource().GetAttributes())
		for _, byScope := range byResource.GetScopeSpans() {
			for _, s := range byScope.GetSpans() {
				spans = append(spans, Span{
					Name:          s.GetName(),
					TraceID:       hex.EncodeToString(s.GetTraceId()),
					SpanID:        hex.EncodeToString(s.GetSpanId()),
					ParentID:      hex.EncodeToString(s.GetParentSpanId()),
					Kind:          strings.ToLower(strings.TrimPrefix(s.GetKind().String(), "SPAN_KIND_")),
					Start:         time.Unix(0, int64(s.GetStartTimeUnixNano())),
					End:           time.Unix(0, int64(s.GetEndTimeUnixNano())),
					Status:        strings.ToLower(strings.TrimPrefix(s.GetStatus().GetCode().String(), "STATUS_CODE_")),
					StatusMessage: s.GetStatus().GetMessage(),
					Attributes:    attributes(s.GetAttributes()),
					Resource:      resource,

					DroppedAttributes: s.GetDroppedAttributesCount(),
					DroppedLinks:      s.GetDroppedLinksCount(),
				})
			}
		}
	}
	return spans
}

func attributes(pairs []*commonpb.KeyValue) map[string]any {
	byKey := make(map[string]any, len(pairs))
	for _, pair := range pairs {
		byKey[pair.GetKey()] = value(pair.GetValue())
	}
	return byKey
}

func value(v *commonpb.AnyValue) any {
	switch v := v.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return v.StringValue
	case *commonpb.AnyValue_IntValue:
		return v.IntValue
	case *commonpb.AnyValue_DoubleValue:
		return v.DoubleValue
	case *commonpb.AnyValue_BoolValue:
		return v.BoolValue
	case *commonpb.AnyValue_ArrayValue:
		list := []any{}
		for _, item := range v.ArrayValue.GetValues() {
			list = append(list, value(item))
		}
		return list
	default:
		return v
	}
}
