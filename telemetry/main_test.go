package telemetry_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/telemetry"
	"github.com/saltweir/saltweir/test/otlp"
)

func TestMain(m *testing.M) {
	// The developer's own collector must get nothing from these tests.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	_ = flag.Set("test.parallel", "16") // these tests wait rather than work, so the number of cores is too low a default
	goleak.VerifyTestMain(m)
}

const (
	master  = "192.0.2.12:4506"
	standby = "192.0.2.13:4506"
)

// rig is a Telemetry with a JSON log and a status that the test sets.
type rig struct {
	*telemetry.Telemetry
	t      testing.TB
	log    lockedBuffer
	status atomic.Pointer[report.Status]
	stop   func() // returns when Run has
}

func newRig(t testing.TB, adjust ...func(*telemetry.Options)) *rig {
	t.Helper()
	r := &rig{t: t}
	r.setMasters(master)
	opts := telemetry.Options{
		Version: "1.2.3", LogOutput: &r.log, LogLevel: slog.LevelInfo, LogJSON: true,
		Status: func() report.Status { return *r.status.Load() },
	}
	for _, f := range adjust {
		f(&opts)
	}
	var err error
	if r.Telemetry, err = telemetry.New(opts); err != nil {
		t.Fatal(err)
	}
	return r
}

// variables are OTEL_* variables, by name.
type variables map[string]string

var environment sync.Mutex // held by a parallel test while its variables are set

// newParallelRig is for a test that waits long, and which t.Setenv would keep from being parallel.
// New alone reads the variables, so they are set only around it. The test must make no other rig.
// A test that exports much stays serial, since among the others an export might time out.
func newParallelRig(t *testing.T, sets ...variables) *rig {
	t.Helper()
	t.Parallel()
	environment.Lock()
	defer environment.Unlock()
	for _, set := range sets {
		for name, value := range set {
			os.Setenv(name, value)
			defer os.Unsetenv(name)
		}
	}
	return newRig(t)
}

func (r *rig) run() *rig {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		select {
		case err := <-done:
			if err != nil {
				r.t.Error(err)
			}
		case <-time.After(time.Minute):
			r.t.Fatal("Run did not return")
		}
	})
	r.t.Cleanup(r.stop)
	return r
}

func (r *rig) reportAll(events ...report.Event) {
	for _, e := range events {
		r.Report(e)
	}
}

// play reports events, and runs until they have all been flushed.
func (r *rig) play(events ...report.Event) *rig {
	r.reportAll(events...)
	r.run().stop()
	return r
}

func (r *rig) setMasters(addresses ...string) {
	pool := report.PoolStatus{Name: "default", Listen: "192.0.2.10", PublishPort: 4505, RetPort: 4506}
	for _, address := range addresses {
		pool.Masters = append(pool.Masters, report.MasterStatus{Address: address, State: report.Up})
	}
	r.status.Store(&report.Status{Pools: []report.PoolStatus{pool}})
}

func (r *rig) scrape() string { return r.scrapeAs("application/openmetrics-text; version=1.0.0") }

func (r *rig) scrapeAs(format string) string {
	request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
	request.Header.Set("Accept", format)
	response := httptest.NewRecorder()
	r.Metrics().ServeHTTP(response, request)
	return response.Body.String()
}

// wantMetrics checks series, written as a scrape shows them.
func (r *rig) wantMetrics(want map[string]float64) {
	r.t.Helper()
	got := map[string]float64{}
	for line := range strings.Lines(r.scrape()) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] != "#" {
			got[fields[0]], _ = strconv.ParseFloat(fields[1], 64)
		}
	}
	for series, value := range want {
		if have, ok := got[series]; !ok || have != value {
			r.t.Errorf("%s = %v (present: %v), want %v", series, have, ok, value)
		}
	}
}

// lines returns the log lines whose message begins with prefix.
func (r *rig) lines(prefix string) []map[string]any {
	r.t.Helper()
	var found []map[string]any
	for text := range strings.Lines(r.log.String()) {
		var line map[string]any
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			r.t.Fatalf("log line %q: %v", text, err)
		}
		if strings.HasPrefix(line["msg"].(string), prefix) {
			found = append(found, line)
		}
	}
	return found
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.After(time.Minute); !holds(); {
		select {
		case <-ticker.C:
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func exportTo(protocol, endpoint string) variables {
	return variables{"OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
}

func (v variables) set(t testing.TB) {
	for name, value := range v {
		t.Setenv(name, value)
	}
}

// startReceiver returns a new receiver, and the variables that lead to it.
func startReceiver(t *testing.T, protocol string) (*otlp.Receiver, variables) {
	receiver := otlp.Start(t)
	if protocol == "grpc" {
		return receiver, exportTo(protocol, receiver.GRPCEndpoint())
	}
	return receiver, exportTo(protocol, receiver.HTTPEndpoint())
}

// startHandler returns the variables that lead to a handler.
func startHandler(t testing.TB, handler http.HandlerFunc) variables {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return variables{"OTEL_EXPORTER_OTLP_ENDPOINT": server.URL}
}

// collect points the exporter at a new receiver.
func collect(t *testing.T, protocol string) *otlp.Receiver {
	receiver, toReceiver := startReceiver(t, protocol)
	toReceiver.set(t)
	return receiver
}

// collectWith points the exporter at a handler.
func collectWith(t testing.TB, handler http.HandlerFunc) { startHandler(t, handler).set(t) }

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

func epoch() time.Time { return time.Unix(1_700_000_000, 0) }

func request() *report.Request {
	return &report.Request{
		Pool: "default", Transport: "zeromq", Master: master, Peer: netip.MustParseAddrPort("198.51.100.7:40001"),
		MinionID: "web1", Version: 3, Kind: report.KindEncrypted, Outcome: report.OK, Verified: true,
		Received: epoch(), QueueTime: 250 * time.Millisecond, MasterTime: 2 * time.Second,
		Sends: 1, RequestBytes: 700, ReplyBytes: 90,
	}
}

func signIn(outcome report.Outcome) *report.Request {
	r := request()
	r.Kind, r.Command, r.Outcome, r.Verified = report.KindSignIn, "_auth", outcome, outcome == report.Accepted
	r.Fingerprint = report.Fingerprint{Body: "aa:bb", PEM: "cc:dd"}
	return r
}

func publish(outcome report.PublishOutcome) *report.Publish {
	return &report.Publish{
		Pool: "default", Transport: "zeromq", Master: master, Received: epoch(), Duration: time.Millisecond,
		Bytes: 300, Subscribers: 5, Paced: 2, Outcome: outcome,
	}
}

func move() *report.Move {
	return &report.Move{Since: epoch(), Time: epoch().Add(2 * time.Second), Pool: "default", From: master, To: standby, Reason: "silent for 2s"}
}

func lookup(changed bool, failure string) *report.Lookup {
	return &report.Lookup{
		Start: epoch(), Duration: 3 * time.Millisecond, Pool: "default", Name: "salt.example.org", TTL: 30 * time.Second,
		Addresses: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.12:0"), netip.MustParseAddrPort("192.0.2.13:4606")},
		Changed:   changed, Error: failure,
	}
}

func refusal(peer string, cause report.Cause) *report.Refusal {
	return &report.Refusal{
		Pool: "default", Port: report.RequestPort, Peer: netip.AddrPortFrom(netip.MustParseAddr(peer), 40001),
		Cause: cause, Detail: "too big; raise limits.message_size",
	}
}

func repeat(n int, e report.Event) []report.Event {
	events := make([]report.Event, n)
	for i := range events {
		events[i] = e
	}
	return events
}
