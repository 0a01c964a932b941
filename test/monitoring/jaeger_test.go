//go:build deploy

package monitoring

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

func buildJaeger(t *testing.T) string {
	t.Helper()
	return buildBackend(t, "github.com/jaegertracing/jaeger/cmd/jaeger")
}

const jaegerSettings = `
receivers: {otlp: {protocols: {http: {endpoint: "%[1]s:4318"}}}}
exporters: {jaeger_storage_exporter: {trace_storage: memory}}
extensions:
  jaeger_storage: {backends: {memory: {memory: {max_traces: 100000}}}}
  jaeger_query: {storage: {traces: memory}, http: {endpoint: "%[1]s:16686"}, grpc: {endpoint: "%[1]s:16685"}}
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines: {traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}}
  telemetry: {metrics: {level: none}}
`

type jaeger struct{ collector, api string }

func startJaeger(t *testing.T, l *lab.Lab, program string) *jaeger {
	t.Helper()
	addr := l.Address()
	settings := write(t, filepath.Join(l.Dir, "jaeger.yaml"), fmt.Sprintf(jaegerSettings, addr))
	// Jaeger would otherwise export spans of its own to localhost.
	l.Other("jaeger", "env", "OTEL_TRACES_SAMPLER=always_off", "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+addr+":4317",
		program, "--config", settings).AwaitLog("Everything is ready")
	return &jaeger{collector: "http://" + addr + ":4318", api: "http://" + addr + ":16686/api"}
}

type trace struct {
	TraceID string
	Spans   []span
}

type span struct {
	OperationName string
	Duration      int64 // in microseconds
	Tags          []struct {
		Key   string
		Value any
	}
}

func (s span) tag(key string) any {
	for _, tag := range s.Tags {
		if tag.Key == key {
			return tag.Value
		}
	}
	return nil
}

// search returns saltweir's traces that have a span with this name and these tags.
func (j *jaeger) search(t *testing.T, name string, tags map[string]string) (traces []trace) {
	t.Helper()
	query := url.Values{"service": {"saltweir"}, "operation": {name}}
	if len(tags) > 0 {
		text, _ := json.Marshal(tags) // strings cannot fail
		query.Set("tags", string(text))
	}
	if err := getData(j.api+"/traces", query, &traces); err != nil {
		t.Fatal(err)
	}
	return traces
}

func (j *jaeger) has(id string) bool {
	var traces []trace
	return getData(j.api+"/traces/"+id, nil, &traces) == nil && len(traces) == 1 && len(traces[0].Spans) > 0
}
