package spans

import commonpb "go.opentelemetry.io/proto/otlp/common/v1"

// limits bound one span. As in OpenTelemetry's SDKs, the resource is exempt.
type limits struct {
	attributes, links int
	characters        int // of a text
}

// limit keeps the first attributes and links, and counts the others as dropped.
func (d *draft) limit(l limits) {
	span := &d.span
	if extra := len(span.Attributes) - l.attributes; extra > 0 {
		span.Attributes, span.DroppedAttributesCount = span.Attributes[:l.attributes], uint32(extra)
	}
	if extra := len(span.Links) - l.links; extra > 0 {
		span.Links, span.DroppedLinksCount = span.Links[:l.links], uint32(extra)
	}
	for _, attribute := range span.Attributes {
		shorten(attribute.Value, l.characters)
	}
}

func shorten(value *commonpb.AnyValue, characters int) {
	switch v := value.Value.(type) {
	case *commonpb.AnyValue_StringValue:
		if len(v.StringValue) > characters {
			runes := []rune(v.StringValue)
			v.StringValue = string(runes[:min(characters, len(runes))])
		}
	case *commonpb.AnyValue_ArrayValue:
		for _, item := range v.ArrayValue.Values {
			shorten(item, characters)
		}
	}
}
