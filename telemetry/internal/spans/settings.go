package spans

import (
	"cmp"
	"crypto/tls"
	"math"
	"net/url"
	"slices"
	"time"
)

const (
	protocolProtobuf = "http/protobuf"
	protocolJSON     = "http/json"
	protocolGRPC     = "grpc"
)

// settings are what the OTEL_* variables say. The OTLP clients read their share
// of the variables again, but they pass over a bad value and send to a default
// address instead, so every value is checked here first.
type settings struct {
	enabled  bool
	protocol string
	endpoint *url.URL // nil for the standard default
	tls      *tls.Config
	headers  map[string]string
	resource map[string]string
	sampler  sampler
	limits   limits
	// joins says that a traceparent from Salt makes a span part of that trace.
	joins bool

	queueSize int
	batchSize int
	delay     time.Duration
	timeout   time.Duration
}

// readSettings always returns settings that can be used. Each fault names a bad
// variable, and says what is done instead.
func readSettings() (s settings, faults []error) {
	var env environment
	if env.choice("OTEL_SDK_DISABLED", "false", "true") == "true" {
		return settings{joins: true}, nil
	}
	exporters := env.list("OTEL_TRACES_EXPORTER", "otlp", "none")
	if slices.Contains(exporters, "none") {
		return settings{joins: true}, env.faults
	}

	propagators := env.list("OTEL_PROPAGATORS", "tracecontext", "baggage", "b3", "b3multi", "jaeger", "xray", "ottrace", "none")
	s = settings{
		protocol:  cmp.Or(env.otlpChoice("PROTOCOL", protocolProtobuf, protocolJSON, protocolGRPC), protocolProtobuf),
		resource:  env.resource(),
		sampler:   env.sampler(),
		limits:    env.limits(),
		joins:     len(propagators) == 0 || slices.Contains(propagators, "tracecontext"),
		tls:       env.tls(),
		headers:   env.headers(),
		queueSize: env.number("OTEL_BSP_MAX_QUEUE_SIZE", 25_000, 1, 1<<22),
		batchSize: env.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512, 1, 1<<22),
		delay:     max(env.millis("OTEL_BSP_SCHEDULE_DELAY", time.Second), time.Millisecond),
	}
	s.batchSize = min(s.batchSize, s.queueSize)
	s.endpoint = env.endpoint(s.protocol)

	// A timeout of 0 means none, for which a day will do.
	s.timeout = min(
		cmp.Or(env.millis("OTEL_BSP_EXPORT_TIMEOUT", 30*time.Second), longestTime),
		cmp.Or(env.millis(otlpTraces+"TIMEOUT", env.millis(otlpAll+"TIMEOUT", 10*time.Second)), longestTime))
	env.otlpChoice("COMPRESSION", "gzip", "none")
	env.otlpChoice("INSECURE", "false", "true")
	if s.tls != nil && !env.unsafe && (s.endpoint == nil || s.endpoint.Scheme != "https") {
		env.refuse(otlpName("ENDPOINT"), "must begin with https:// when a certificate is set for the collector")
	}
	s.enabled = !env.unsafe && (s.endpoint != nil || len(exporters) > 0)
	return s, env.faults
}

// Faults returns what is wrong with the OTEL_* variables.
func Faults() []error {
	_, faults := readSettings()
	return faults
}

func (e *environment) limits() limits {
	limit := func(name string, fallback int) int { return e.number(name, fallback, 0, math.MaxInt32) }
	return limits{
		attributes: limit("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", limit("OTEL_ATTRIBUTE_COUNT_LIMIT", 128)),
		characters: limit("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", limit("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", math.MaxInt32)),
		links:      limit("OTEL_SPAN_LINK_COUNT_LIMIT", 128),
	}
}
