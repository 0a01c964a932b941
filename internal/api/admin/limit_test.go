package admin_test

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/report"
)

func TestIdleConnectionsMakeRoomForAHealthCheck(t *testing.T) {
	var original syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &original); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &original) }()
	for _, c := range []struct {
		name, sent  string
		descriptors uint64
		places      int
	}{
		{"silent", "", 2048, 64},
		{"half a request", "GET /healthz HTTP/1.1\r\n", 2048, 64},
		{"kept alive", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", 2048, 64},
		{"few descriptors", "", 256, 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: c.descriptors, Max: original.Max}); err != nil {
				t.Fatal(err)
			}
			server, err := admin.Listen("127.0.0.1:0", "")
			if err != nil {
				t.Fatal(err)
			}
			var log strings.Builder
			done := make(chan error)
			go func() {
				done <- server.Run(t.Context(), sources(report.Status{}), slog.New(slog.NewTextHandler(&log, nil)))
			}()
			t.Cleanup(func() {
				if err := <-done; err != nil || strings.Count(log.String(), "the admin port is full") != 1 {
					t.Errorf("%v, and the log says %q", err, log.String())
				}
			})
			closed := make(chan bool, c.places)
			for range c.places {
				conn, err := net.Dial("tcp", server.Addr().String())
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				_, _ = io.WriteString(conn, c.sent)
				go func() { _, _ = io.Copy(io.Discard, conn); closed <- true }()
			}
			if response, _ := call(t, http.MethodGet, server.Addr().String(), "/healthz"); response.StatusCode != http.StatusOK {
				t.Errorf("/healthz: %s", response.Status)
			}
			// Had the check waited for their timeout, they would all be closed by now.
			<-closed
			if time.Sleep(50 * time.Millisecond); len(closed) > 0 {
				t.Errorf("%d more connections were closed than the one that was needed", len(closed))
			}
		})
	}
}
