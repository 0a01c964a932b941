package telemetry_test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// busyCollector turns the first export away, and notes when each came.
type busyCollector struct {
	collectorpb.UnimplementedTraceServiceServer
	mu    sync.Mutex
	times []time.Time
}

const pause = 4 * time.Second

func (c *busyCollector) first() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.times = append(c.times, time.Now())
	return len(c.times) == 1
}

func (c *busyCollector) exports() []time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.times
}

func (c *busyCollector) Export(context.Context, *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	if !c.first() {
		return &collectorpb.ExportTraceServiceResponse{}, nil
	}
	busy, err := status.New(codes.ResourceExhausted, "busy").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(pause)})
	if err != nil {
		return nil, err
	}
	return nil, busy.Err()
}

func (c *busyCollector) serveHTTP(t *testing.T, retryAfter func() string) variables {
	return startHandler(t, func(w http.ResponseWriter, _ *http.Request) {
		if c.first() {
			w.Header().Set("Retry-After", retryAfter())
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
}

func (c *busyCollector) serveGRPC(t *testing.T) variables {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return exportTo("grpc", "http://"+listener.Addr().String())
}

func TestALongPauseIsObeyedAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, serve := range map[string]func(*busyCollector, *testing.T) variables{
		"seconds": func(c *busyCollector, t *testing.T) variables {
			return c.serveHTTP(t, func() string { return "4" })
		},
		"date": func(c *busyCollector, t *testing.T) variables {
			return c.serveHTTP(t, func() string { return time.Now().Add(pause + time.Second).UTC().Format(http.TimeFormat) })
		},
		"grpc": (*busyCollector).serveGRPC,
	} {
		t.Run(name, func(t *testing.T) {
			var collector busyCollector
			r := newParallelRig(t, serve(&collector, t), variables{"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1"}).run()
			r.reportAll(request(), request())
			eventually(t, "both spans to be settled", func() bool { return len(collector.exports())+int(r.SpansDropped()) >= 3 })
			r.stop()
			if times := collector.exports(); times[1].Sub(times[0]) < pause {
				t.Errorf("the next export came after %v", times[1].Sub(times[0]))
			}
			r.wantMetrics(map[string]float64{"saltweir_spans_dropped_total": 0, "saltweir_spans_exported_total": 2})
		})
	}
}

func TestAPauseDoesNotHoldUpTheShutdown(t *testing.T) {
	var collector busyCollector
	r := newParallelRig(t, collector.serveHTTP(t, func() string { return "99999999999999" })).run()
	r.Report(request())
	eventually(t, "the warning", func() bool { return len(r.lines("the collector asks for a pause")) == 1 })
	if r.stop(); len(collector.exports()) != 1 || r.SpansDropped() != 1 {
		t.Errorf("%d exports and %d dropped, want 1 and 1", len(collector.exports()), r.SpansDropped())
	}
}

// The receiver has gRPC's default limit of 4 MiB.
func TestNoBatchIsTooLargeForGRPC(t *testing.T) {
	const spans = 5000
	receiver := collect(t, "grpc")
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "5000")
	r, e := newRig(t), request()
	e.MinionID = strings.Repeat("\x00", 255)
	r.reportAll(repeat(spans, e)...)
	r.run()
	eventually(t, "every span", func() bool { return receiver.Count()+int(r.SpansDropped()) == spans })
	if size := len(receiver.Raw()); r.SpansDropped() != 0 || size <= 4<<20 {
		t.Errorf("dropped %d and sent %d bytes, want none and over 4 MiB", r.SpansDropped(), size)
	}
}
