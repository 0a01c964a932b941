package telemetry_test

import (
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestTracingIsOffUnlessAskedFor(t *testing.T) {
	for name, value := range map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "", "OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none"} {
		t.Run(name, func(t *testing.T) {
			collectWith(t, func(http.ResponseWriter, *http.Request) { t.Error("a span was sent") })
			t.Setenv(name, value)
			r, e := newRig(t), request()
			r.Report(e)
			// Only a queued span leaves an exemplar. Stopping here keeps a
			// faulty build from dialling a default address.
			if strings.Contains(r.scrape(), "trace_id") {
				t.Fatal("a span was queued")
			}
			if r.play(); r.log.String() != "" {
				t.Errorf("logged %s", r.log.String())
			}
		})
	}
}

func TestLostCollectorDelaysNothingAndLosesNoCount(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		t.Parallel()
		for _, state := range []string{"mute", "dead"} {
			t.Run(state, func(t *testing.T) {
				// The kernel completes connections to a listener that never accepts.
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				if err != nil {
					t.Fatal(err)
				}
				defer listener.Close()
				address := listener.Addr().String()
				if state == "dead" {
					// A port that is bound on one address stays closed on another, and no other test is given it.
					address = strings.Replace(address, "127.0.0.1", "127.0.0.2", 1)
				}
				// With no timeouts, only giving up lets Run return.
				noTimeouts := variables{"OTEL_EXPORTER_OTLP_TIMEOUT": "0", "OTEL_BSP_EXPORT_TIMEOUT": "0"}
				r := newParallelRig(t, exportTo(protocol, "http://"+address), noTimeouts).run()
				for range 30_000 {
					r.Report(request())
				}
				r.stop()
				r.wantMetrics(map[string]float64{
					"saltweir_spans_dropped_total": 30_000, "saltweir_spans_exported_total": 0,
					`saltweir_requests_total{kind="encrypted",outcome="ok",pool="default"}`: 30_000,
				})
				if n := len(r.lines("span export is failing")); n != 1 {
					t.Errorf("%d warnings in %s", n, r.log.String())
				}
			})
		}
	})
}

func TestFailureAndRecoveryAreLoggedOnceWithoutSecrets(t *testing.T) {
	var healthy atomic.Bool
	collectWith(t, func(w http.ResponseWriter, r *http.Request) {
		if !healthy.Load() {
			quoted := strings.ReplaceAll(r.Header.Get("Authorization"), "/", `\/`)
			http.Error(w, "who is "+quoted+strings.Repeat("?", 5000), http.StatusUnauthorized)
		}
	})
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20hunter2/swordfish")
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
	r := newRig(t).run()
	for range 3 {
		r.Report(request())
	}
	eventually(t, "three failed exports", func() bool { return r.SpansDropped() == 3 })
	healthy.Store(true)
	r.Report(request())
	r.Report(request())
	r.stop()

	failed, recovered := r.lines("span export is failing"), r.lines("span export works again")
	if len(failed) != 1 || len(recovered) != 1 || recovered[0]["dropped"] != 3.0 {
		t.Fatalf("log: %s", r.log.String())
	}
	if reason := failed[0]["error"].(string); !strings.Contains(reason, "401") || len(reason) > 500 {
		t.Errorf("reason = %s", reason)
	}
	if log := r.log.String(); strings.Contains(log, "hunter2") || strings.Contains(log, "swordfish") {
		t.Errorf("a secret is in the log: %s", log)
	}
}

func TestBriefOutageLosesNothing(t *testing.T) {
	var calls atomic.Int32
	collectWith(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
	r := newRig(t).run()
	r.Report(request())
	eventually(t, "a second try", func() bool { return calls.Load() == 2 })
	r.stop()
	r.wantMetrics(map[string]float64{"saltweir_spans_dropped_total": 0, "saltweir_spans_exported_total": 1})
}

func TestOnlyRejectedSpansCountAsDropped(t *testing.T) {
	for _, rejected := range []int64{0, 2} {
		collectWith(t, func(w http.ResponseWriter, _ *http.Request) {
			body, _ := proto.Marshal(&collectorpb.ExportTraceServiceResponse{
				PartialSuccess: &collectorpb.ExportTracePartialSuccess{RejectedSpans: rejected, ErrorMessage: "some are old"},
			})
			w.Header().Set("Content-Type", "application/x-protobuf")
			_, _ = w.Write(body)
		})
		newRig(t).play(repeat(5, request())...).wantMetrics(map[string]float64{
			"saltweir_spans_dropped_total": float64(rejected), "saltweir_spans_exported_total": float64(5 - rejected),
		})
	}
}

func TestFullQueueIsCountedAndLogged(t *testing.T) {
	receiver := collect(t, "http/protobuf")
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "10")
	r := newRig(t).play(repeat(25, request())...)
	if got := receiver.Count(); got != 10 || r.SpansDropped() != 15 {
		t.Errorf("exported %d and dropped %d, want 10 and 15", got, r.SpansDropped())
	}
	if lines := r.lines("spans come faster"); len(lines) != 1 || lines[0]["dropped"] != 15.0 {
		t.Errorf("log: %s", r.log.String())
	}
}

func TestJSONOverTLSToTheTracesEndpoint(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen <- r.URL.Path + " " + r.Header.Get("Content-Type")
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newParallelRig(t, variables{
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": server.URL + "/ingest",
		"OTEL_EXPORTER_OTLP_CERTIFICATE":     ca,
		"OTEL_EXPORTER_OTLP_PROTOCOL":        "http/json",
	}).run()
	r.Report(request())
	eventually(t, "an export", func() bool { return len(seen) > 0 || r.SpansDropped() > 0 })
	if r.stop(); len(seen) == 0 {
		t.Fatalf("log: %s", r.log.String())
	}
	if got := <-seen; got != "/ingest application/json" {
		t.Errorf("got %s", got)
	}
}
