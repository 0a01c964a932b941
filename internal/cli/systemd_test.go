package cli

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

// fakeSystemd returns the environment of a unit, and a function that returns all that systemd is told up to a line.
func fakeSystemd(t *testing.T) (env []string, await func(line string) string) {
	name := fmt.Sprint("@saltweir-", t.Name(), os.Getpid())
	socket, err := net.ListenPacket("unixgram", name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return []string{"NOTIFY_SOCKET=" + name, "WATCHDOG_PID="}, func(line string) (told string) {
		_ = socket.SetReadDeadline(time.Now().Add(time.Minute))
		for message := make([]byte, 4096); ; {
			size, _, err := socket.ReadFrom(message)
			if err != nil {
				t.Fatalf("systemd was never told %s: %v", line, err)
			}
			if told += string(message[:size]) + "\n"; strings.Contains(told, line) {
				return told
			}
		}
	}
}

func TestSystemdHearsTheRealProxy(t *testing.T) {
	t.Parallel()
	env, await := fakeSystemd(t)
	p := start(t, append(env, "WATCHDOG_USEC=400000"), "run", "--config", newSite(t).write(t, ""))
	if text := await("READY=1"); !strings.Contains(text, "STATUS=default: NOT serving, masters live: 0 of 1, subscribers: 0\n") {
		t.Errorf("READY came with %q", text)
	}
	for range 3 {
		await("WATCHDOG=1")
	}
	p.signal(syscall.SIGTERM)
	await("STOPPING=1")
	if code := p.exitCode(); code != 0 {
		t.Errorf("exit %d", code)
	}
}
