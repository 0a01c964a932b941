package cli

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/test/otlp"
)

func TestStartUpErrorsAreOneLine(t *testing.T) {
	_, taken := occupy(t)
	takenAddress := fmt.Sprint("127.0.0.2:", taken)
	taker, err := net.Listen("tcp", takenAddress)
	if err != nil {
		t.Fatal(err)
	}
	defer taker.Close()
	adminTaken, retTaken := newSite(t), newSite(t)
	adminTaken.admin, retTaken.ret = taken, taken
	good := newSite(t).write(t, "")

	for _, c := range []struct {
		name      string
		env, args []string
		want      string
	}{
		{"misspelled verb", nil, []string{"rnu"}, `unknown command "rnu"; did you mean "run"?`},
		{"unknown flag", nil, []string{"run", "--mastr", "x"}, "unknown flag: --mastr; see `saltweir run --help`"},
		{"stray argument", nil, []string{"run", "saltweir.yaml"}, `unexpected argument "saltweir.yaml"`},
		{"no master", nil, []string{"run"}, "--master: no master is given"},
		{"empty file name", nil, []string{"run", "--config", ""}, "--config: "},
		{"absent file", nil, []string{"run", "--config", good + ".absent"}, good + ".absent"},
		{"unknown key", nil, []string{"run", "--config", newSite(t).write(t, "admn: x\n")}, "saltweir.yaml:9"},
		{"pool flag with a file", nil, []string{"run", "--config", good, "--master", "127.0.0.2"}, "--master: cannot be used with --config"},
		{"bad level", nil, []string{"run", "--config", good, "--log-level", "loud"}, "--log-level: "},
		{"admin port of the file", nil, []string{"run", "--config", adminTaken.write(t, "")}, "saltweir.yaml:1: admin address " + takenAddress + " is already in use"},
		{"admin port of the flag", nil, []string{"run", "--config", good, "--admin", takenAddress}, "--admin: admin address " + takenAddress},
		{"pool's port", nil, []string{"run", "--config", retTaken.write(t, "")}, fmt.Sprint(taken)},
	} {
		t.Run(c.name, func(t *testing.T) {
			stdout, stderr, code := output(t, c.env, c.args...)
			if code != 1 || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, c.want) {
				t.Errorf("exit %d, stdout %q, stderr %q; want 1 and one line with %q", code, stdout, stderr, c.want)
			}
		})
	}
}

func TestServesItsRoutesAndStopsCleanly(t *testing.T) {
	for _, stop := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(stop.String(), func(t *testing.T) {
			s := newSite(t)
			p := start(t, nil, "run", "--config", s.write(t, ""), "--log-format", "json")

			dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
			peer, err := dialer.Dial("tcp", fmt.Sprint("127.0.0.2:", s.ret))
			if err != nil {
				t.Fatal(err)
			}
			defer peer.Close()
			fmt.Fprint(peer, strings.Repeat("GET / HTTP/1.0\r\n", 8))
			if line := p.awaitLine(`"msg":"refused"`); !json.Valid([]byte(line)) || !strings.Contains(line, peer.LocalAddr().String()) {
				t.Errorf("refusal: %s", line)
			}

			for path, want := range map[string]string{
				"/healthz":          "200 ok",
				"/readyz":           `503 pool "default" has no live master`,
				"/metrics":          fmt.Sprintf(`saltweir_master_up{master="127.0.0.1:%d",pool="default"} 0`, s.masterRet),
				"/api/v1/status":    `"version": "1.2.3"`,
				"/api/v1/offenders": `"address": "127.0.0.1"`,
			} {
				if code, body := s.get(t, path); !strings.Contains(fmt.Sprint(code, " ", body), want) {
					t.Errorf("%s: %d %s", path, code, body)
				}
			}
			p.signal(stop)
			p.awaitLine("saltweir has stopped")
			if code := p.exitCode(); code != 0 {
				t.Errorf("exit %d", code)
			}
		})
	}
}

func TestSurvivesHangupAndALostLog(t *testing.T) {
	p := start(t, nil, "run", "--config", newSite(t).write(t, ""))
	p.signal(syscall.SIGHUP)
	p.awaitLine("operator.reload")
	// The lines that stopping logs now meet a broken pipe.
	p.stderr.Close()
	p.signal(syscall.SIGTERM)
	if code := p.exitCode(); code != 0 {
		t.Errorf("ended with %v", p.cmd.ProcessState)
	}
}

// startWithASpan starts a saltweir whose queue holds a span that only shutdown
// will flush: that of a lookup which the hosts file answers.
func startWithASpan(t *testing.T, collector string) *process {
	s := newSite(t)
	s.masterHost = "localhost"
	env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector, "OTEL_BSP_SCHEDULE_DELAY=3600000"}
	p := start(t, env, "run", "--config", s.write(t, ""), "--dns-server", fmt.Sprint("127.0.0.1:", s.masterRet))
	p.awaitLine("name=localhost")
	return p
}

func TestLastSpansGoOut(t *testing.T) {
	receiver := otlp.Start(t)
	p := startWithASpan(t, receiver.HTTPEndpoint())
	p.signal(syscall.SIGTERM)
	code := p.exitCode()
	if code != 0 || !slices.ContainsFunc(receiver.Spans(), func(s otlp.Span) bool { return s.Name == "saltweir.dns" }) {
		t.Errorf("exit %d, with spans %v", code, receiver.Spans())
	}
}

func TestSecondSignalStopsAtOnce(t *testing.T) {
	// A mute collector keeps the graceful stop busy. The signals differ, or the
	// kernel might merge them.
	mute, _ := occupy(t)
	p := startWithASpan(t, "http://"+mute.Addr().String())
	p.signal(syscall.SIGINT)
	p.signal(syscall.SIGTERM)
	if code := p.exitCode(); code != 130 && code != 143 {
		t.Errorf("ended with %v", p.cmd.ProcessState)
	}
}

func TestBadTelemetryVariablesAreWarnedOfAndStopNothing(t *testing.T) {
	file := newSite(t).write(t, "")
	env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + otlp.Start(t).HTTPEndpoint(), "OTEL_TRACES_SAMPLER=bogus", "OTEL_EXPORTER_OTLP_TIMEOUT=10s"}
	for _, args := range [][]string{{"check", file}, {"check", "--json", file}} {
		stdout, stderr, code := output(t, env, args...)
		if code != 0 || !strings.Contains(stdout, "OTEL_TRACES_SAMPLER is") || !strings.Contains(stdout, "OTEL_EXPORTER_OTLP_TIMEOUT is") {
			t.Errorf("%v: exit %d: %s%s", args, code, stdout, stderr)
		}
	}
	p := launch(t, env, "run", "--config", file)
	if first := p.awaitLine("OTEL_"); !strings.Contains(first, "level=WARN") {
		t.Errorf("the first word of a variable is not saltweir's warning: %s", first)
	}
	p.awaitLine("saltweir is running")
	p.signal(syscall.SIGTERM)
	if code := p.exitCode(); code != 0 {
		t.Errorf("ended with %v", p.cmd.ProcessState)
	}
}
