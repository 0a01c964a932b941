//go:build deploy

package monitoring

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/cli/demo"
	"github.com/saltweir/saltweir/test/lab"
)

const collectorSettings = `
receivers:
  otlp: {protocols: {grpc: {endpoint: "127.0.0.1:%[1]d"}, http: {endpoint: "127.0.0.1:%[2]d"}}}
  otlp/tls:
    protocols:
      grpc: {endpoint: "127.0.0.1:%[3]d", tls: &tls {cert_file: %[5]s/collector.crt, key_file: %[5]s/collector.key, client_ca_file: %[5]s/ca.crt}}
      http: {endpoint: "127.0.0.1:%[4]d", tls: *tls}
exporters: {debug: {verbosity: detailed, sampling_initial: 100000}}
service:
  pipelines: {traces: {receivers: [otlp, otlp/tls], exporters: [debug]}}
  telemetry: {metrics: {level: none}}
`

// spansOf returns the debug exporter's text of each span that a service has sent.
func spansOf(collector *lab.Process, service string) (spans []string) {
	for resource := range strings.SplitSeq(collector.Log(), "ResourceSpans #") {
		if strings.Contains(resource, "service.name: Str("+service+")") {
			spans = append(spans, strings.Split(resource, "\nSpan #")[1:]...)
		}
	}
	return spans
}

var spanIDs = regexp.MustCompile(`Trace ID +: [0-9a-f]{32}\n.*\n +ID +: [0-9a-f]{16}\n`)

func awaitSpan(l *lab.Lab, collector *lab.Process, service string, parts ...string) {
	l.Eventually(fmt.Sprintf("the collector to have a span with its ids and %q", parts), func() bool {
		return slices.ContainsFunc(spansOf(collector, service), func(span string) bool {
			return spanIDs.MatchString(span) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(span, part) })
		})
	})
}

func TestCollectorTakesSpansByEveryProtocol(t *testing.T) {
	program := buildBackend(t, "./collector")
	l := lab.NamespacesOnly(t)
	ca := l.Authority()
	ca.Issue("collector", time.Hour, "127.0.0.1")
	ca.Issue("saltweir", time.Hour)
	port, err := demo.FreePorts(4)
	if err != nil {
		t.Fatal(err)
	}
	settings := write(t, filepath.Join(l.Dir, "collector.yaml"), fmt.Sprintf(collectorSettings, port, port+1, port+2, port+3, ca.Dir))
	collector := l.Other("collector", program, "--config", "file:"+settings)
	collector.AwaitLog("Everything is ready")

	const otlp = " OTEL_EXPORTER_OTLP_"
	secured := otlp + "COMPRESSION=gzip" + otlp + "CERTIFICATE=ca.crt" + otlp + "CLIENT_CERTIFICATE=saltweir.crt" + otlp + "CLIENT_KEY=saltweir.key"
	for _, way := range []struct {
		name, protocol, scheme string
		port                   uint16
		more                   string
	}{
		{"grpc", "grpc", "http", port, ""},
		{"protobuf", "http/protobuf", "http", port + 1, ""},
		{"json", "http/json", "http", port + 1, ""},
		{"grpc with gzip and mutual TLS", "grpc", "https", port + 2, secured},
		{"protobuf with gzip and mutual TLS", "http/protobuf", "https", port + 3, secured},
	} {
		l.Step(way.name, func(t *testing.T) {
			// A simulation gives saltweir no environment.
			script := fmt.Sprintf("#!/bin/sh\ncd '%s'\nOTEL_SERVICE_NAME='%s'"+otlp+"PROTOCOL=%s"+otlp+"ENDPOINT=%s://127.0.0.1:%d%s exec '%s' \"$@\"\n",
				ca.Dir, way.name, way.protocol, way.scheme, way.port, way.more, l.Binary())
			binary := filepath.Join(t.TempDir(), "saltweir")
			if err := os.WriteFile(binary, []byte(script), 0o755); err != nil {
				t.Fatal(err)
			}
			err := demo.Simulate(t.Context(), binary, []demo.Group{{Name: "web", Size: 1}}, func(context.Context, *demo.Simulation) error {
				awaitSpan(l, collector, way.name, ": saltweir.auth\n", "salt.req.minion_id: Str(web-", "saltweir.outcome: Str(accepted)")
				awaitSpan(l, collector, way.name, ": saltweir.request\n", "Kind           : Server")
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
		})
	}
	if complaints := slices.Concat(collector.Logged("\twarn\t"), collector.Logged("\terror\t")); len(complaints) > 0 {
		t.Errorf("the collector complains: %s", complaints)
	}
}
