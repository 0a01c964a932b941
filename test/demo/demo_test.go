//go:build integration

package demo

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const pageLine = `status page: +http://(127\.0\.0\.1:\d+)/`

func checkPage(t *testing.T, admin string) {
	t.Helper()
	response, err := http.Get("http://" + admin + "/")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if kind := response.Header.Get("Content-Type"); response.StatusCode != 200 || !strings.HasPrefix(kind, "text/html") {
		t.Errorf("the page: %s, %s", response.Status, kind)
	}
}

func TestSimulatedDemo(t *testing.T) {
	binary := build(t, "../../cmd/saltweir")

	t.Run("until Ctrl-C", func(t *testing.T) {
		s := start(t, binary, "demo", "--pause", "0s")
		s.read(`^SIMULATED`)
		admin := s.read(pageLine)
		checkPage(t, admin)
		// A simulated minion raises this when it writes to a connection that has closed.
		if err := s.cmd.Process.Signal(syscall.SIGPIPE); err != nil {
			t.Fatal(err)
		}
		a, b := s.readFailover(300)
		s.read(`had to reconnect: 0 of 300`)
		s.read(`KILLING master %s`, b)
		s.interrupt()
		s.awaitEnd(admin, a, b)
	})

	t.Run("once", func(t *testing.T) {
		s := start(t, binary, "demo", "--once", "--pause", "0s")
		admin := s.read(pageLine)
		s.readFailover(300)
		s.awaitEnd(admin)
	})

	t.Run("until nobody reads", func(t *testing.T) {
		s := start(t, binary, "demo", "--pause", "0s")
		admin := s.read(pageLine)
		s.output.Close()
		s.awaitExit(admin)
	})

	t.Run("Ctrl-C while it starts", func(t *testing.T) {
		s := start(t, binary, "demo")
		s.read(`^SIMULATED`)
		s.interrupt()
		s.awaitEnd()
	})
}

func TestSaltDemo(t *testing.T) {
	s := start(t, build(t, "./salt"), "-pause", "0s")
	admin := s.read(pageLine)
	checkPage(t, admin)
	a, b := s.readFailover(3,
		`mine.get .*: \{"web1":\{"db1":"db1.example.com:5432"\}\}$`,
		`role:web .*: \["web1","web2"\]$`,
		`jobs.lookup_jid \d+: \{"db1":"deployed","web1":"deployed","web2":"deployed"\}$`)

	salt := filepath.Join(s.read(`export PATH='(.+)':`), "salt")
	output, err := exec.CommandContext(t.Context(), salt, "--timeout", "60", "--out", "txt", "web1", "test.echo", "two words").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "web1: two words") {
		t.Errorf("the salt that it leaves: %v\n%s", err, output)
	}
	s.interrupt()
	s.awaitEnd(admin, a, b)
}
