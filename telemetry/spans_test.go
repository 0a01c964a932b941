package telemetry_test

import (
	"bytes"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/telemetry"
	"github.com/saltweir/saltweir/test/otlp"
)

func TestSpansSayWhatHappened(t *testing.T) {
	want := []otlp.Span{
		{Name: "saltweir.auth", Kind: "server", Status: "error", End: epoch().Add(2250 * time.Millisecond), Attributes: map[string]any{
			"salt.req.minion_id": "web1", "salt.req.cmd": "_auth", "salt.transport": "zeromq",
			"client.address": "198.51.100.7", "client.port": int64(40001), "server.address": "192.0.2.10", "server.port": int64(4506),
			"saltweir.pool": "default", "saltweir.master": master, "saltweir.kind": "auth", "saltweir.outcome": "rejected",
			"saltweir.verified": false, "saltweir.protocol_version": int64(3), "saltweir.sends": int64(1),
			"saltweir.request_bytes": int64(700), "saltweir.reply_bytes": int64(90),
			"saltweir.queue_seconds": 0.25, "saltweir.master_seconds": 2.0,
			"saltweir.key.fingerprint": "aa:bb", "saltweir.key.pem_fingerprint": "cc:dd", "error.type": "rejected",
		}},
		{Name: "saltweir.publish", Kind: "producer", Status: "unset", End: epoch().Add(time.Millisecond), Attributes: map[string]any{
			"salt.transport": "zeromq", "saltweir.pool": "default", "saltweir.master": master, "server.address": "192.0.2.10", "server.port": int64(4505),
			"saltweir.outcome": "delivered", "saltweir.publish.bytes": int64(300),
			"saltweir.publish.subscribers": int64(5), "saltweir.publish.paced": int64(2),
		}},
		{Name: "saltweir.dns", Kind: "client", Status: "error", StatusMessage: "timed out", End: epoch().Add(3 * time.Millisecond), Attributes: map[string]any{
			"saltweir.pool": "default", "dns.question.name": "salt.example.org", "dns.answers": []any{"192.0.2.12", "192.0.2.13:4606"},
			"saltweir.dns.changed": false, "saltweir.dns.ttl_seconds": 30.0, "error.type": "lookup_failed",
		}},
		{Name: "saltweir.failover", Kind: "internal", Status: "unset", End: epoch().Add(2 * time.Second), Attributes: map[string]any{
			"saltweir.pool": "default", "saltweir.failover.from": master, "saltweir.failover.to": standby,
			"saltweir.failover.planned": false, "saltweir.failover.reason": "silent for 2s",
		}},
		{Name: "saltweir.request", Kind: "server", Status: "error", StatusMessage: "the minion left", End: epoch(), Attributes: map[string]any{
			"saltweir.pool": "default", "saltweir.kind": "encrypted", "saltweir.outcome": "abandoned", "saltweir.verified": false,
			"server.address": "192.0.2.10", "server.port": int64(4506),
			"saltweir.sends": int64(0), "saltweir.request_bytes": int64(0), "saltweir.reply_bytes": int64(0),
			"saltweir.queue_seconds": 0.0, "saltweir.master_seconds": 0.0, "error.type": "abandoned",
		}},
	}
	eachProtocol(t, func(t *testing.T, protocol string) {
		receiver := collect(t, protocol)
		// Every span is then built in the memory of the one before, and must inherit nothing.
		t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
		unsent := &report.Request{Pool: "default", Kind: report.KindEncrypted, Outcome: report.Abandoned, Detail: "the minion left", Received: epoch()}
		r := newRig(t).play(signIn(report.Rejected), publish(report.Delivered), lookup(false, "timed out"), &report.Health{}, move(), unsent)

		got := receiver.Spans()
		if len(got) != len(want) {
			t.Fatalf("got %d spans, want %d", len(got), len(want))
		}
		ids := map[string]bool{}
		for i, span := range got {
			ids[span.TraceID], ids[span.SpanID] = true, true
			expected := want[i]
			expected.Start, expected.TraceID, expected.SpanID, expected.Resource = epoch(), span.TraceID, span.SpanID, span.Resource
			if !reflect.DeepEqual(span, expected) {
				t.Errorf("got  %+v\nwant %+v", span, expected)
			}
		}
		if len(ids) != 2*len(got) {
			t.Errorf("ids repeat: %v", ids)
		}
		if resource := got[0].Resource; resource["service.name"] != "saltweir" || resource["service.version"] != "1.2.3" {
			t.Errorf("resource = %v", resource)
		}
		r.wantMetrics(map[string]float64{"saltweir_spans_exported_total": 5, "saltweir_spans_dropped_total": 0})
	})
}

func TestAPoolOnEveryAddressIsNamedByItsHost(t *testing.T) {
	receiver := collect(t, "http/protobuf")
	r := newRig(t)
	r.status.Load().Pools[0].Listen = "0.0.0.0"
	r.play(request())
	if spans := receiver.Spans(); len(spans) != 1 || spans[0].Attributes["server.address"] != spans[0].Resource["host.name"] {
		t.Errorf("got %+v", spans)
	}
}

func TestStandardVariablesReachTheCollector(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		receiver, toReceiver := startReceiver(t, protocol)
		r := newParallelRig(t, toReceiver, variables{
			"OTEL_EXPORTER_OTLP_HEADERS":     "authorization=Bearer%20abcdef",
			"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
			"OTEL_SERVICE_NAME":              "edge",
			"OTEL_RESOURCE_ATTRIBUTES":       "service.name=loses, site=a%2Cb",
		}).run()
		r.Report(request())

		eventually(t, "the span, with no shutdown to flush it", func() bool { return receiver.Count() == 1 })
		if resource := receiver.Spans()[0].Resource; resource["service.name"] != "edge" || resource["site"] != "a,b" {
			t.Errorf("resource = %v", resource)
		}
		if got := receiver.Header("Authorization"); got != "Bearer abcdef" {
			t.Errorf("Authorization = %q", got)
		}
	})
}

func TestTraceparentAndSampling(t *testing.T) {
	const (
		low, high, parent = "0af7651916cd43dd0448eb211c80319c", "0af7651916cd43ddf448eb211c80319c", "b7ad6b7169203331"
		sampled           = "00-" + low + "-" + parent + "-01"
		unsampled         = "00-" + low + "-" + parent + "-00"
	)
	for _, c := range []struct{ name, sampler, arg, traceparent, want string }{
		{"sampled parent", "", "", sampled, "child"},
		{"unsampled parent", "", "", unsampled, "child"},
		{"garbage", "", "", "00-\xff-nonsense", "root"},
		{"zero trace id", "", "", "00-" + strings.Repeat("0", 32) + "-" + parent + "-01", "root"},
		{"off", "always_off", "", sampled, "none"},
		{"parent says no", "parentbased_always_on", "", unsampled, "none"},
		{"parent says yes", "parentbased_always_off", "", sampled, "child"},
		{"no parent to ask", "parentbased_always_on", "", "", "root"},
		{"within the ratio", "traceidratio", "0.5", unsampled, "child"},
		{"beyond the ratio", "traceidratio", "0.5", "00-" + high + "-" + parent + "-01", "none"},
		{"ratio of nothing", "parentbased_traceidratio", "0", "", "none"},
	} {
		t.Run(c.name, func(t *testing.T) {
			receiver := collect(t, "http/protobuf")
			t.Setenv("OTEL_TRACES_SAMPLER", c.sampler)
			t.Setenv("OTEL_TRACES_SAMPLER_ARG", c.arg)
			e := signIn(report.Accepted)
			e.Traceparent = c.traceparent
			r := newRig(t).play(e)

			got := "none"
			for _, span := range receiver.Spans() {
				got = "stray"
				if span.TraceID == low && span.ParentID == parent {
					got = "child"
				} else if span.ParentID == "" && strings.Trim(span.TraceID, "0") != "" {
					got = "root"
				}
			}
			if got != c.want || r.SpansDropped() != 0 {
				t.Errorf("got %s with %d dropped, want %s", got, r.SpansDropped(), c.want)
			}
			if exemplar := strings.Contains(r.scrape(), "trace_id"); exemplar != (c.want != "none") {
				t.Errorf("exemplar present: %v", exemplar)
			}
		})
	}
}

func TestPeersTextIsEscapedAndSignInsStayHere(t *testing.T) {
	const hostile, escaped = "a\n\x1b[2J\xff\u202e", `a\n\x1b[2J\xff\u202e`
	receiver := collect(t, "http/protobuf")
	e := signIn(report.Error)
	e.MinionID, e.Command, e.Detail = hostile, hostile, hostile
	refused := refusal("198.51.100.7", report.CauseCommand)
	refused.MinionID, refused.Detail = hostile, escaped
	r := newRig(t, func(o *telemetry.Options) { o.LogLevel = slog.LevelDebug }).
		play(e, refused, &report.Admitted{Pool: "default", Master: master, SignIn: []byte("secret-token")})

	spans := receiver.Spans()
	if len(spans) != 1 {
		t.Fatalf("got %d spans", len(spans))
	}
	requested, turnedAway := r.lines("request")[0], r.lines("refused")[0]
	for i, got := range []any{
		spans[0].Attributes["salt.req.minion_id"], spans[0].Attributes["salt.req.cmd"], spans[0].StatusMessage,
		requested["minion"], requested["command"], requested["detail"], turnedAway["minion"], turnedAway["detail"],
	} {
		if got != escaped {
			t.Errorf("text %d = %q, want %q", i, got, escaped)
		}
	}
	if bytes.Contains(receiver.Raw(), []byte("secret-token")) || strings.Contains(r.log.String()+r.scrape(), "secret-token") {
		t.Error("a sign-in's payload was exported")
	}
	if metrics := r.scrape(); strings.Contains(metrics, "[2J") || strings.Contains(metrics, "198.51.100.7") {
		t.Error("a peer chose a label's value")
	}
}

func TestBurstIsKeptWhole(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		receiver := collect(t, protocol)
		r := newRig(t)
		for range 20_000 {
			r.Report(request())
		}
		r.run()
		eventually(t, "the burst", func() bool { return receiver.Count()+int(r.SpansDropped()) == 20_000 })
		if r.SpansDropped() != 0 {
			t.Errorf("dropped %d", r.SpansDropped())
		}
	})
}
