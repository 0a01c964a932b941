//go:build integration

package demo

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// session is a demo in a terminal of its own.
type session struct {
	t      *testing.T
	cmd    *exec.Cmd
	tmp    string
	output *os.File
	lines  *bufio.Scanner
	seen   strings.Builder
}

func build(t *testing.T, pkg string) string {
	binary := filepath.Join(t.TempDir(), "demo")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, pkg).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, output)
	}
	return binary
}

func start(t *testing.T, binary string, args ...string) *session {
	// Sockets will lie in here, and t.TempDir is too long for a socket's path.
	tmp, err := os.MkdirTemp("", "d")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(tmp) })
	output, terminal, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+tmp)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = terminal, terminal, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Wait(), output.Close() })
	return &session{t: t, cmd: cmd, tmp: tmp, output: output, lines: bufio.NewScanner(output)}
}

// read waits for a line that matches a pattern, and returns its last group.
func (s *session) read(pattern string, args ...any) string {
	s.t.Helper()
	expression := regexp.MustCompile(fmt.Sprintf(pattern, args...))
	for patience := lab.Patience; ; {
		_ = s.output.SetReadDeadline(time.Now().Add(patience)) // a pipe has deadlines
		if !s.lines.Scan() {
			s.t.Fatalf("no line matches %s (%v) in:\n%s", expression, s.lines.Err(), &s.seen)
		}
		line := s.lines.Text()
		fmt.Fprintln(&s.seen, line)
		if match := expression.FindStringSubmatch(line); match != nil {
			return match[len(match)-1]
		}
		if patience = lab.Patience; strings.HasPrefix(line, "lab: ") {
			patience = time.Hour // it installs Salt, or waits for its turn
		}
	}
}

// readFailover follows one round of the story, and returns the masters' addresses.
// Lines that match warm must come while the old master is dead.
func (s *session) readFailover(minions int, warm ...string) (victim, heir string) {
	s.t.Helper()
	victim = s.read(`test.ping on (\S+): %[1]d of %[1]d minions answered`, minions)
	s.read(`KILLING master %s`, victim)
	s.read(`saltweir says that it is down: \w+`)
	if heir = s.read(`FAILED OVER to (\S+),`); heir == victim {
		s.t.Fatalf("it failed over to the dead master:\n%s", &s.seen)
	}
	s.read(`test.ping on %s: %[2]d of %[2]d minions answered`, heir, minions)
	for _, pattern := range warm {
		s.read(`%s`, pattern)
	}
	s.read(`It is up again, as the standby`)
	return victim, heir
}

// interrupt is Ctrl-C, which goes to the whole process group.
func (s *session) interrupt() {
	if err := syscall.Kill(-s.cmd.Process.Pid, syscall.SIGINT); err != nil {
		s.t.Fatal(err)
	}
}

// awaitEnd wants a clean exit, with no file left and nothing listening at the addresses.
func (s *session) awaitEnd(addresses ...string) {
	s.t.Helper()
	s.read(`The demo has stopped`)
	if _, err := io.Copy(io.Discard, s.output); err != nil {
		s.t.Fatal(err)
	}
	s.awaitExit(addresses...)
}

func (s *session) awaitExit(addresses ...string) {
	s.t.Helper()
	if err := s.cmd.Wait(); err != nil {
		s.t.Errorf("%v after:\n%s", err, &s.seen)
	}
	// The lab's janitor may outlive the demo by a moment.
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(lab.Patience); ; {
		left, err := os.ReadDir(s.tmp)
		if err == nil && len(left) == 0 {
			break
		}
		if now := <-poll.C; now.After(deadline) {
			s.t.Fatalf("left behind: %v (%v)", left, err)
		}
	}
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			s.t.Fatalf("something is left running: %v", err)
		}
		listener.Close()
	}
}
