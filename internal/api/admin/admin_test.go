package admin_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/offenders"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func sources(status report.Status) admin.Sources {
	return admin.Sources{
		Version:   "1.2.3",
		Status:    func() report.Status { return status },
		Metrics:   http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "saltweir_x 1\n") }),
		Offenders: offenders.New().Top,
		Evidence:  func(status report.Status) findings.Evidence { return findings.Evidence{Status: status} },
		Minions:   roster.New(roster.Options{}, nil).List,
		Events:    newJournal().Read,
		Readiness: readiness.New(readiness.Options{}, nil).Survey,
		Traces:    traces.New().List,
		History:   traces.New().History,
	}
}

// serve returns the address of a server that runs until the test ends.
func serve(t *testing.T, from admin.Sources) string {
	server, err := admin.Listen("127.0.0.1:0", "")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- server.Run(t.Context(), from, slog.New(slog.DiscardHandler)) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return server.Addr().String()
}

func call(t *testing.T, method, address, path string) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(body)
}

func TestEveryRouteIsReadOnly(t *testing.T) {
	address := serve(t, sources(report.Status{Pools: []report.PoolStatus{{Ready: true}}}))
	for path, found := range map[string]int{
		"/metrics": 200, "/healthz": 200, "/readyz": 200, "/api/v1/status": 200, "/api/v1/offenders": 200, "/api/v1/nothing": 404,
		"/api/v1/minions": 200, "/api/v1/events": 200, "/api/v1/readiness": 200,
		"/": 200, "/api/v1/traces": 200, "/api/v1/history": 200, "/api/v1/events/latest": 200,
	} {
		for method, want := range map[string]int{"GET": found, "HEAD": found, "POST": 405, "PUT": 405, "DELETE": 405} {
			response, _ := call(t, method, address, path)
			if response.StatusCode != want || response.Header.Get("X-Content-Type-Options") != "nosniff" {
				t.Errorf("%s %s: %s %v, want %d and nosniff", method, path, response.Status, response.Header, want)
			}
		}
	}
}

func TestNotReadySaysWhyAndStaysHealthy(t *testing.T) {
	address := serve(t, sources(report.Status{Pools: []report.PoolStatus{{Name: "east", Ready: true}, {
		Name:    "west",
		Masters: []report.MasterStatus{{Address: "192.0.2.12:4506", State: report.Down, Reason: "connection refused"}},
		Names:   []report.NameStatus{{Name: "salt.example.org", Error: "no such name"}},
	}, {
		Name: "north", Masters: []report.MasterStatus{{Address: "192.0.2.13:4506", State: report.Up}},
	}}}))
	want := `pool "west" has no live master
  master 192.0.2.12:4506 is down: connection refused
  name salt.example.org does not resolve: no such name
pool "north" is not serving
  master 192.0.2.13:4506 is up
`
	if response, body := call(t, "GET", address, "/readyz"); response.StatusCode != 503 || body != want {
		t.Errorf("/readyz: %s\n%s", response.Status, body)
	}
	if response, _ := call(t, "GET", address, "/healthz"); response.StatusCode != 200 {
		t.Errorf("/healthz: %s", response.Status)
	}
}

func TestStatusHoldsThePromisedFields(t *testing.T) {
	address := serve(t, sources(report.Status{Pools: []report.PoolStatus{{
		Masters: []report.MasterStatus{{Address: "192.0.2.12:4506", State: report.Up, Active: true, Reason: "it answers"}},
	}}}))
	response, body := call(t, "GET", address, "/api/v1/status")
	var got struct {
		Version string
		Pools   []struct{ Masters []map[string]any }
	}
	if err := json.Unmarshal([]byte(body), &got); err != nil {
		t.Fatal(err)
	}
	m := got.Pools[0].Masters[0]
	if got.Version != "1.2.3" || m["address"] != "192.0.2.12:4506" || m["state"] != "up" || m["active"] != true || m["reason"] != "it answers" {
		t.Errorf("got %s", body)
	}
	if kind := response.Header.Get("Content-Type"); kind != "application/json" {
		t.Errorf("Content-Type = %s", kind)
	}
}

func TestListsAreNeverNull(t *testing.T) {
	for _, status := range []report.Status{{}, {Pools: []report.PoolStatus{{}, {Masters: []report.MasterStatus{{}}, Names: []report.NameStatus{{}}}}}} {
		address := serve(t, sources(status))
		for _, path := range []string{"/api/v1/status", "/api/v1/offenders"} {
			if _, body := call(t, "GET", address, path); strings.Contains(body, "null") || !strings.Contains(body, "[]") {
				t.Errorf("%s: %s", path, body)
			}
		}
	}
}

func TestPortInUseNamesOriginAndRemedy(t *testing.T) {
	address := serve(t, sources(report.Status{}))
	_, err := admin.Listen(address, "saltweir.yaml:3")
	want := "saltweir.yaml:3: admin address " + address + " is already in use; stop what listens there (another saltweir?), or choose another port with --admin or the admin key"
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestEndlessResponseDoesNotHoldUpShutdown(t *testing.T) {
	server, err := admin.Listen("127.0.0.1:0", "")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	from := sources(report.Status{})
	from.Metrics = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		stop()
		<-r.Context().Done()
	})
	conn, err := net.Dial("tcp", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "GET /metrics HTTP/1.0\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	if err := server.Run(ctx, from, slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	if reply, _ := io.ReadAll(conn); len(reply) != 0 {
		t.Errorf("the client was not cut off: %q", reply)
	}
}
