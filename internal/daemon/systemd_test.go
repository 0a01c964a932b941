package daemon

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

// notifySocket stands in for systemd.
type notifySocket struct {
	t    *testing.T
	path string
	conn *net.UnixConn
}

func newNotifySocket(t *testing.T) notifySocket {
	dir, err := os.MkdirTemp("", "notify") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	path := filepath.Join(dir, "socket")
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path, Net: "unixgram"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return notifySocket{t, path, conn}
}

// next returns the lines of the next message, or none if nothing comes in time.
func (n notifySocket) next(patience time.Duration) []string {
	_ = n.conn.SetReadDeadline(time.Now().Add(patience))
	message := make([]byte, 4096)
	size, err := n.conn.Read(message)
	if err != nil {
		return nil
	}
	return strings.Split(string(message[:size]), "\n")
}

func (n notifySocket) await(line string) []string {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if lines := n.next(time.Until(deadline)); slices.Contains(lines, line) {
			return lines
		}
	}
	n.t.Fatalf("systemd was never told %s", line)
	return nil
}

// fakeProxy has a lock, and a loop that goes round at each look unless it is stalled.
type fakeProxy struct {
	mu      sync.Mutex
	pool    report.PoolStatus
	rounds  uint64
	stalled atomic.Bool
}

func (p *fakeProxy) manage(t *testing.T, patience time.Duration) notifySocket {
	socket := newNotifySocket(t)
	t.Setenv("NOTIFY_SOCKET", socket.path)
	t.Setenv("WATCHDOG_USEC", "20000")
	t.Setenv("WATCHDOG_PID", "")
	manager := serviceManager{patience: patience, log: slog.New(slog.DiscardHandler)}
	manager.status = func() report.Status {
		p.mu.Lock()
		defer p.mu.Unlock()
		return report.Status{Pools: []report.PoolStatus{p.pool}}
	}
	manager.ticks = func() uint64 {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.stalled.Load() {
			p.rounds++
		}
		return p.rounds
	}
	stop := backgroundUntil(context.Background(), manager.log, manager.run)
	t.Cleanup(func() {
		socket.conn.Close() // a full socket would hold the sender
		stop()
	})
	return socket
}

func poolOf(ready bool, states ...report.State) report.PoolStatus {
	pool := report.PoolStatus{Name: "default", Ready: ready}
	for _, state := range states {
		pool.Masters = append(pool.Masters, report.MasterStatus{State: state})
	}
	return pool
}

func TestSystemdWaitsForFirstVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		pool report.PoolStatus
		want bool
	}{
		"not started":          {poolOf(false), false},
		"one master unjudged":  {poolOf(true, report.Up, report.Unknown), false},
		"live, not yet served": {poolOf(false, report.Up), false},
		"serving":              {poolOf(true, report.Down, report.Up), true},
		"all dead":             {poolOf(false, report.Down, report.Down), true},
		"all drained":          {report.PoolStatus{Masters: []report.MasterStatus{{State: report.Up, Drained: true}}}, true},
		"resolving":            {report.PoolStatus{Names: []report.NameStatus{{Name: "salt"}}}, false},
		"unresolvable":         {report.PoolStatus{Names: []report.NameStatus{{Name: "salt", Error: "no such host"}}}, true},
	} {
		if got := judged(report.Status{Pools: []report.PoolStatus{poolOf(true, report.Up), c.pool}}); got != c.want {
			t.Errorf("%s: judged is %v", name, got)
		}
	}

	p := &fakeProxy{pool: poolOf(false, report.Unknown)}
	socket := p.manage(t, time.Hour)
	if early := socket.next(200 * time.Millisecond); early != nil {
		t.Fatalf("before any verdict: %q", early)
	}
	p.mu.Lock()
	p.pool = poolOf(true, report.Up)
	p.mu.Unlock()
	if lines := socket.await("READY=1"); !slices.Contains(lines, "STATUS=default: serving, masters live: 1 of 1, subscribers: 0") {
		t.Errorf("READY came with %q", lines)
	}
}

func TestSystemdIsReadyEvenIfNoVerdictComes(t *testing.T) {
	p := &fakeProxy{pool: poolOf(false, report.Unknown)}
	p.manage(t, 50*time.Millisecond).await("READY=1")
}

func TestSystemdWatchdogStarves(t *testing.T) {
	p := &fakeProxy{pool: poolOf(true, report.Up)}
	socket := p.manage(t, time.Hour)
	for name, fault := range map[string]struct{ begin, end func() }{
		"the loop has stopped": {func() { p.stalled.Store(true) }, func() { p.stalled.Store(false) }},
		"the lock is held":     {p.mu.Lock, p.mu.Unlock},
	} {
		socket.await("WATCHDOG=1")
		fault.begin()
		// What was sent before the fault may still be queued, so look for a long run without a ping.
		quiet := 0
		for deadline := time.Now().Add(30 * time.Second); quiet < 20 && time.Now().Before(deadline); quiet++ {
			if slices.Contains(socket.next(20*time.Millisecond), "WATCHDOG=1") {
				quiet = 0
			}
		}
		fault.end()
		if quiet < 20 {
			t.Errorf("the watchdog is still fed though %s", name)
		}
	}
	socket.await("WATCHDOG=1")
}
