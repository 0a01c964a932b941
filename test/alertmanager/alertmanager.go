// Package alertmanager runs a real Alertmanager for a test, on loopback and with
// no gossip, and keeps the notifications that it sends.
package alertmanager

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

const patience = 90 * time.Second

// Each alert is a group of its own, and is passed on at once.
const settings = `
route: {receiver: test, group_by: ["..."], group_wait: 0s, group_interval: 1s, repeat_interval: 1h}
receivers: [{name: test, webhook_configs: [{url: %q, send_resolved: true}]}]
`

var listening = regexp.MustCompile(`msg="Listening on" address=(127\.0\.0\.1:\d+)\s`)

// Alert is one alert of a notification.
type Alert struct {
	Status       string            `json:"status"` // "firing" or "resolved"
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL"`
	Received     time.Time         `json:"-"`
}

// Server is a running Alertmanager, with a receiver behind it.
type Server struct {
	Addr string // HOST:PORT
	URL  string

	log    string
	mu     sync.Mutex // guards alerts
	alerts []Alert
}

// Start starts a Server, which stops when the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	program, err := exec.LookPath("prometheus-alertmanager")
	if err != nil {
		t.Fatalf("%v; run `apt-get install prometheus-alertmanager`", err)
	}
	dir := t.TempDir()
	s := &Server{log: filepath.Join(dir, "log")}
	receiver := httptest.NewServer(http.HandlerFunc(s.receive))
	t.Cleanup(receiver.Close)
	file := filepath.Join(dir, "alertmanager.yml")
	if err := os.WriteFile(file, fmt.Appendf(nil, settings, receiver.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(s.log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()

	cmd := exec.CommandContext(t.Context(), program, "--config.file="+file, "--storage.path="+filepath.Join(dir, "data"),
		"--web.listen-address=127.0.0.1:0", "--web.external-url=http://127.0.0.1", "--cluster.listen-address=")
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	s.until(t, "Alertmanager to listen", func() bool {
		found := listening.FindStringSubmatch(s.logged())
		if found != nil {
			s.Addr, s.URL = found[1], "http://"+found[1]
		}
		return found != nil
	})
	return s
}

func (s *Server) receive(w http.ResponseWriter, req *http.Request) {
	var notification struct{ Alerts []Alert }
	if err := json.NewDecoder(req.Body).Decode(&notification); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, alert := range notification.Alerts {
		alert.Received = time.Now()
		s.alerts = append(s.alerts, alert)
	}
}

// Received returns the alerts so far that have a status and all of labels, oldest first.
func (s *Server) Received(status string, labels map[string]string) []Alert {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.alerts), func(alert Alert) bool {
		for name, value := range labels {
			if alert.Labels[name] != value {
				return true
			}
		}
		return alert.Status != status
	})
}

// Await waits until Received finds an alert, and returns the first.
func (s *Server) Await(t testing.TB, status string, labels map[string]string) Alert {
	t.Helper()
	s.until(t, fmt.Sprintf("a %s alert with %v", status, labels), func() bool { return len(s.Received(status, labels)) > 0 })
	return s.Received(status, labels)[0]
}

func (s *Server) until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s\nfiring: %+v\nresolved: %+v\nits log:\n%s",
				what, s.Received("firing", nil), s.Received("resolved", nil), s.logged())
		}
	}
}

func (s *Server) logged() string {
	text, _ := os.ReadFile(s.log) // Start has made it
	return string(text)
}
