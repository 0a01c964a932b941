package telemetry_test

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/telemetry"
)

// wantWarning checks that the log and CheckVariables have the one same warning.
func (r *rig) wantWarning(name string, texts ...string) {
	r.t.Helper()
	faults, lines := telemetry.CheckVariables(), r.lines("a telemetry variable is bad")
	if len(faults) != 1 || len(lines) != 1 || lines[0]["problem"] != faults[0].Error() || strings.Contains(r.log.String(), "hunter2") {
		r.t.Fatalf("faults %v, log %s; want one warning and no secret", faults, r.log.String())
	}
	for _, text := range append(texts, name+" ") {
		if !strings.Contains(faults[0].Error(), text) {
			r.t.Errorf("%q lacks %q", faults[0], text)
		}
	}
}

func TestABadVariableGivesWayToItsDefault(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"OTEL_SDK_DISABLED", "yes", `is "yes"; use one of: false, true`},
		{"OTEL_TRACES_EXPORTER", "zipkin", "use one of: otlp, none"},
		{"OTEL_PROPAGATORS", "tracecontext,w3c", `the entry "w3c"`},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "http", "use one of: http/protobuf, http/json, grpc"},
		{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "udp", `is "udp"`},
		{"OTEL_EXPORTER_OTLP_HEADERS", "a=b,Authorization: hunter2", "bad entry, number 2"},
		{"OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2==", "no header may hold"},
		{"OTEL_EXPORTER_OTLP_HEADERS", "a=hunter2%0A", "no header may hold"},
		{"OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "without a unit"},
		{"OTEL_EXPORTER_OTLP_COMPRESSION", "zstd", "use one of: gzip, none"},
		{"OTEL_RESOURCE_ATTRIBUTES", "service.name=other,site=%ff", "bad entry, number 2"},
		{"OTEL_TRACES_SAMPLER", "bogus", "always_on"},
		{"OTEL_TRACES_SAMPLER_ARG", "NaN", "from 0 to 1"},
		{"OTEL_TRACES_SAMPLER_ARG", "10", "from 0 to 1"},
		{"OTEL_BSP_MAX_QUEUE_SIZE", "0", "from 1 to"},
		{"OTEL_BSP_SCHEDULE_DELAY", "-1", "from 0 to"},
		{"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "-1", "from 0 to"},
	} {
		t.Run(c.name, func(t *testing.T) {
			receiver := collect(t, "http/protobuf")
			t.Setenv("OTEL_TRACES_SAMPLER", "traceidratio")
			t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
			t.Setenv(c.name, c.value)
			r := newRig(t).run()
			r.Report(request())
			eventually(t, "the span", func() bool { return receiver.Count() == 1 })
			r.stop()
			r.wantWarning(c.name, c.want, "It is ignored")
			if span := receiver.Spans()[0]; span.Resource["service.name"] != "saltweir" || span.Attributes["saltweir.pool"] != "default" {
				t.Errorf("got %+v", span)
			}
		})
	}
}

func TestABadEndpointOrCertificateTurnsExportOff(t *testing.T) {
	for _, c := range []struct{ name, value, want string }{
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:1", "begins with http:// or https://"},
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:1", "begins with http:// or https://"},
		{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:99999", "bad port"},
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://me:hunter2@127.0.0.1:1", "put credentials in"},
		{"OTEL_EXPORTER_OTLP_CERTIFICATE", filepath.Join(t.TempDir(), "absent"), "no such file"},
		{"OTEL_EXPORTER_OTLP_CERTIFICATE", "main_test.go", "holds no certificate"},
		{"OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "main_test.go", "OTEL_EXPORTER_OTLP_CLIENT_KEY"},
	} {
		t.Run(c.name, func(t *testing.T) {
			collect(t, "http/protobuf")
			t.Setenv("OTEL_TRACES_EXPORTER", "otlp")
			t.Setenv(c.name, c.value)
			r := newRig(t)
			// Only a queued span leaves an exemplar. Stopping here keeps a
			// faulty build from dialling a default address.
			if r.Report(request()); strings.Contains(r.scrape(), "trace_id") {
				t.Fatal("a span was queued")
			}
			r.play().wantWarning(c.name, c.want, "No spans are exported")
		})
	}
}

func TestABadValueForTracesGivesWayToThatForAllSignals(t *testing.T) {
	receiver, toReceiver := startReceiver(t, "grpc")
	newParallelRig(t, toReceiver, variables{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "udp"}).run().Report(request())
	eventually(t, "the span, over gRPC", func() bool { return receiver.Count() == 1 })
}

func TestLimitsCutSpansAndNotTheResource(t *testing.T) {
	receiver, toReceiver := startReceiver(t, "http/protobuf")
	r := newParallelRig(t, toReceiver, variables{
		"OTEL_ATTRIBUTE_COUNT_LIMIT":        "1",
		"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT":   "3",
		"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "4",
		"OTEL_SPAN_LINK_COUNT_LIMIT":        "0",
	})
	named := lookup(true, "")
	named.Pool = "großer"
	part := &report.JobPart{Job: &report.Job{JID: "1"}, Place: report.Place{Job: &report.JobTrace{}}, Number: 2}
	r.run().reportAll(named, part)
	eventually(t, "the spans", func() bool { return receiver.Count() == 2 })

	span := receiver.Spans()[0]
	want := map[string]any{"saltweir.pool": "groß", "dns.question.name": "salt", "dns.answers": []any{"192.", "192."}}
	if !reflect.DeepEqual(span.Attributes, want) || span.DroppedAttributes != 2 || span.Resource["service.name"] != "saltweir" {
		t.Errorf("got %+v", span)
	}
	if span := receiver.Spans()[1]; span.DroppedLinks != 1 {
		t.Errorf("got %+v, want its link dropped", span)
	}
}

func TestOnlyTheTraceContextPropagatorJoinsSaltsTrace(t *testing.T) {
	for propagators, joins := range map[string]bool{"": true, "b3, TraceContext": true, "bogus": true, "none": false, "b3,baggage": false} {
		t.Run(propagators, func(t *testing.T) {
			receiver := collect(t, "http/protobuf")
			t.Setenv("OTEL_PROPAGATORS", propagators)
			e := signIn(report.Accepted)
			e.Traceparent = "00-0af7651916cd43dd0448eb211c80319c-b7ad6b7169203331-01"
			r := newRig(t).play(e)
			if spans := receiver.Spans(); len(spans) != 1 || (spans[0].ParentID != "") != joins || r.JoinsTraces() != joins {
				t.Errorf("got %+v, and JoinsTraces is %v", spans, r.JoinsTraces())
			}
		})
	}
}

func TestResourceNamesTheProcessAndItsSDK(t *testing.T) {
	receiver := collect(t, "http/protobuf")
	newRig(t).play(request())
	newRig(t).play(request())
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "service.instance.id=weir1")
	newRig(t).play(request())
	var ids []string
	for _, span := range receiver.Spans() {
		r := span.Resource
		ids = append(ids, fmt.Sprint(r["service.instance.id"]))
		if r["telemetry.sdk.name"] != "github.com/saltweir/saltweir/telemetry" || r["telemetry.sdk.language"] != "go" || r["telemetry.sdk.version"] != "1.2.3" {
			t.Errorf("resource = %v", r)
		}
	}
	if len(ids) != 3 || len(ids[0]) != 36 || ids[0] == ids[1] || ids[2] != "weir1" {
		t.Errorf("the instances are %q, want two UUIDs and weir1", ids)
	}
}
