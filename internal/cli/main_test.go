package cli

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/internal/ha/handover/handovertest"
)

// beSaltweir makes the test binary act as saltweir, so that tests meet real
// signals, pipes and exit codes.
const beSaltweir = "SALTWEIR_TEST_MAIN"

func TestMain(m *testing.M) {
	handovertest.Misbehave()
	if os.Getenv(beSaltweir) != "" {
		os.Exit(Main("1.2.3"))
	}
	_ = flag.Set("test.parallel", "16") // these tests wait rather than work, so the number of cores is too low a default
	goleak.VerifyTestMain(m)
}

// command returns a saltweir that is killed if it hangs, or outlives the test. One that serves
// must outlast all the waits of its test, on a busy machine too.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "OTEL_") })
	// The race detector would otherwise sleep for a second at the exit of every verb.
	cmd.Env = slices.Concat(inherited, env, []string{beSaltweir + "=1", "GORACE=atexit_sleep_ms=0"})
	return cmd
}

func output(t *testing.T, env []string, args ...string) (stdout, stderr string, code int) {
	var out, errOut bytes.Buffer
	cmd := command(t, env, args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

// occupy listens on a loopback port, and accepts nothing.
func occupy(t *testing.T) (listener net.Listener, port int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// site is a config whose ports are all on loopback, with a master that never answers. saltweir
// listens on 127.0.0.2, and its ports are held on 127.0.0.1 so that no other test is given them.
type site struct {
	admin, publish, ret      int
	masterHost               string
	masterRet, masterPublish int
}

func newSite(t *testing.T) site {
	s := site{masterHost: "127.0.0.1"}
	for _, port := range []*int{&s.admin, &s.publish, &s.ret, &s.masterRet, &s.masterPublish} {
		_, *port = occupy(t)
	}
	return s
}

func (s site) write(t *testing.T, extra string) string {
	dir := t.TempDir()
	text := fmt.Sprintf(`admin: 127.0.0.2:%d
state_dir: %s
pools:
  - name: default
    listen: 127.0.0.2
    publish_port: %d
    ret_port: %d
    masters: [{address: %s, ret_port: %d, publish_port: %d}]
%s`, s.admin, dir, s.publish, s.ret, s.masterHost, s.masterRet, s.masterPublish, extra)
	file := filepath.Join(dir, "saltweir.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func (s site) get(t *testing.T, path string) (code int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get(fmt.Sprintf("http://127.0.0.2:%d%s", s.admin, path))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// process is a running saltweir.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr io.Closer
	lines  *bufio.Scanner
}

// start returns once saltweir says that it is running.
func start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	p := launch(t, env, args...)
	p.awaitLine("saltweir is running")
	return p
}

// launch is start, but has read nothing of the log.
func launch(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	cmd := command(t, env, args...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &process{t: t, cmd: cmd, stderr: stderr, lines: bufio.NewScanner(stderr)}
	t.Cleanup(func() { p.exitCode() })
	return p
}

func (p *process) awaitLine(text string) string {
	p.t.Helper()
	var seen []string
	for p.lines.Scan() {
		if strings.Contains(p.lines.Text(), text) {
			return p.lines.Text()
		}
		seen = append(seen, p.lines.Text())
	}
	p.t.Fatalf("the log ended without %q:\n%s", text, strings.Join(seen, "\n"))
	return ""
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

// exitCode waits for the process, and returns -1 if a signal killed it.
func (p *process) exitCode() int {
	_ = p.cmd.Wait() // the code says it all
	return p.cmd.ProcessState.ExitCode()
}

func TestVersion(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		if stdout, _, code := output(t, nil, arg); stdout != "saltweir 1.2.3\n" || code != 0 {
			t.Errorf("%s: exit %d, %q", arg, code, stdout)
		}
	}
}

func TestEveryVerbHasHelpWithAnExample(t *testing.T) {
	for _, verb := range NewCommand("").Commands() {
		stdout, _, code := output(t, nil, verb.Name(), "--help")
		if _, examples, _ := strings.Cut(stdout, "Examples:\n"); code != 0 || !strings.Contains(examples, "saltweir "+verb.Name()) {
			t.Errorf("%s --help: exit %d\n%s", verb.Name(), code, stdout)
		}
	}
}
