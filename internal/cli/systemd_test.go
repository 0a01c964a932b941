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

func TestSystemdHearsTheRealProxy(t *testing.T) {
	name := fmt.Sprint("@saltweir-test-", os.Getpid())
	socket, err := net.ListenPacket("unixgram", name)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	_ = socket.SetReadDeadline(time.Now().Add(time.Minute))
	await := func(line string) string {
		for message := make([]byte, 4096); ; {
			size, _, err := socket.ReadFrom(message)
			if err != nil {
				t.Fatalf("systemd was never told %s: %v", line, err)
			}
			if text := string(message[:size]); strings.Contains(text, line) {
				return text
			}
		}
	}
	p := start(t, []string{"NOTIFY_SOCKET=" + name, "WATCHDOG_USEC=400000", "WATCHDOG_PID="}, "run", "--config", newSite(t).write(t, ""))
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
