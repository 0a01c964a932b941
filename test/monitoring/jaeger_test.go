//go:build deploy

package monitoring

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// buildJaeger takes minutes the first time, so call it before taking the lab's lock.
func buildJaeger(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	module, err := os.ReadFile("jaeger/go.mod")
	version := regexp.MustCompile(`github.com/jaegertracing/jaeger (v\S+)`).FindSubmatch(module)
	if version == nil {
		t.Fatalf("jaeger/go.mod names no version of Jaeger (%v)", err)
	}
	program := filepath.Join(cache, "saltweir", "jaeger-"+string(version[1]), "jaeger")
	if _, err := os.Stat(program); err == nil {
		return program
	}
	// Under another name until it is whole.
	partial := fmt.Sprint(program, ".", os.Getpid())
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", partial, "github.com/jaegertracing/jaeger/cmd/jaeger")
	build.Dir, build.Env = "jaeger", append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", build, err, output)
	}
	if err := os.Rename(partial, program); err != nil {
		t.Fatal(err)
	}
	return program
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
