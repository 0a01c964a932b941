package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
	"github.com/saltweir/saltweir/test/otlp"
)

// stage is a saltweir between stand-in masters and simulated minions.
type stage struct {
	admin, publish, ret uint16

	t       *testing.T
	file    string
	key     *saltcrypt.PrivateKey // of every master and minion
	process *process
	minions *fleet.Fleet
}

// standIn is a running master.
type standIn struct {
	*standin.Master
	name string
	stop func()
}

// stageKey serves every stage, since a key takes long to make.
var stageKey = sync.OnceValues(saltcrypt.GenerateKey)

func newStage(t *testing.T) *stage {
	t.Parallel()
	key, err := stageKey()
	if err != nil {
		t.Fatal(err)
	}
	s := &stage{t: t, key: key, file: filepath.Join(t.TempDir(), "saltweir.yaml")}
	s.admin, s.publish, s.ret = s.port(), s.port(), s.port()
	return s
}

// port returns one for 127.0.0.2. It is held on 127.0.0.1 for the whole test, so
// that no other test is given it while its owner is stopped.
func (s *stage) port() uint16 {
	_, port := occupy(s.t)
	return uint16(port)
}

func (s *stage) keepRunning(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	s.t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func (s *stage) master(c standin.Config) standIn {
	c.Address, c.Key, c.AdvertisedPort = cmp.Or(c.Address, netip.MustParseAddr("127.0.0.2")), s.key, s.publish
	c.RetPort, c.PublishPort = s.port(), s.port()
	m, err := standin.Listen(c)
	if err != nil {
		s.t.Fatal(err)
	}
	return standIn{m, m.Address().String(), s.keepRunning(m.Run)}
}

// configure writes the config file. extra continues the pool's settings.
func (s *stage) configure(extra string, masters ...standIn) {
	text := fmt.Sprintf("admin: 127.0.0.2:%d\nstate_dir: state\npools:\n- listen: 127.0.0.2\n  publish_port: %d\n  ret_port: %d\n  masters:\n",
		s.admin, s.publish, s.ret)
	for _, m := range masters {
		text += fmt.Sprintf("  - {address: %s, ret_port: %d, publish_port: %d}\n", m.Address().Addr(), m.Address().Port(), m.PublishPort())
	}
	if err := os.WriteFile(s.file, []byte(text+extra), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) stateDir() string { return filepath.Join(filepath.Dir(s.file), "state") }

func (s *stage) start() {
	s.process = start(s.t, nil, "run", "--config", s.file)
	s.awaitVerb("active", "status")
}

func (s *stage) join(name string, size int) {
	var err error
	master := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), s.ret)
	if s.minions, err = fleet.New(fleet.Config{Master: master, Name: name, Size: size, Key: s.key}); err != nil {
		s.t.Fatal(err)
	}
	s.keepRunning(s.minions.Run)
	s.awaitVerb(fmt.Sprintf("; %d present", size), "minions")
}

// verb returns all that a verb prints.
func (s *stage) verb(args ...string) (string, int) {
	stdout, stderr, code := output(s.t, nil, append(args, "--state-dir", s.stateDir())...)
	return stdout + stderr, code
}

func (s *stage) expect(wantCode int, want string, args ...string) string {
	s.t.Helper()
	text, code := s.verb(args...)
	if code != wantCode || !strings.Contains(text, want) {
		s.t.Fatalf("saltweir %q: exit %d, want %d and %q:\n%s", args, code, wantCode, want, text)
	}
	return text
}

func (s *stage) awaitVerb(want string, args ...string) string {
	s.t.Helper()
	deadline := time.After(time.Minute)
	// Each look starts a process, so the looks thin out as the wait grows long.
	for pause := 100 * time.Millisecond; ; pause = min(pause*3/2, 500*time.Millisecond) {
		text, _ := s.verb(args...)
		if strings.Contains(text, want) {
			return text
		}
		select {
		case <-time.After(pause):
		case <-deadline:
			s.t.Fatalf("saltweir %q never showed %q:\n%s", args, want, text)
		}
	}
}

func (s *stage) overview() (o console.Overview) {
	s.t.Helper()
	text, _ := s.verb("status", "--json")
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		s.t.Fatalf("%v: %s", err, text)
	}
	return o
}

func TestStatusSaysWhichMasterFailedAndWhy(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{})
	s.configure("", a, b)
	s.start()
	s.join("web", 3)
	s.awaitVerb("SAFE  "+a.name+" serves 3 minions", "status")
	s.expect(0, "web-00001\n", "minions", "*1", "--ids", "--master", a.name, "--state", "present")
	s.expect(0, "0 shown, of 3 known", "minions", "--master", b.name)
	s.expect(0, "accepted", "traces", "slowest", "--minion", "web-00002")
	s.expect(0, "No request", "traces", "failed")
	s.expect(3, "too little data", "advise")
	s.expect(0, "the running saltweir has it", "doctor", "--timeout", "30s")

	a.stop()
	text := s.awaitVerb("Last failover", "status")
	if !strings.HasPrefix(text, "AT RISK  "+b.name+" serves 3 minions") || !strings.Contains(text, a.name+" is down: ") {
		t.Errorf("the failure is not explained:\n%s", text)
	}
	s.expect(0, "AT RISK", "top", "--count", "1")
	s.expect(2, "AT RISK", "status", "--strict")
	s.expect(0, "moved from "+a.name+" to "+b.name, "events", "--type", "master.changed")
	s.expect(2, "is closed", "doctor", "--timeout", "30s")

	b.stop()
	s.awaitVerb("DOWN", "status")
	if stdout, _, code := output(t, nil, "status", "--json", "--admin", fmt.Sprint("127.0.0.2:", s.admin)); code != 2 || !strings.Contains(stdout, `"verdict": "down"`) {
		t.Errorf("by the admin port: exit %d: %s", code, stdout)
	}
}

func TestAMinionsTextStaysText(t *testing.T) {
	s := newStage(t)
	s.configure("", s.master(standin.Config{}), s.master(standin.Config{Decide: func(string) standin.Decision { return standin.Pend }}))
	s.start()
	s.join("x\x1b[2J\u009b", 1)
	for _, args := range [][]string{{"minions"}, {"events"}, {"traces"}, {"readiness"}, {"status"}, {"top", "--count", "1"}} {
		text := s.awaitVerb(`x\x1b[2J\u009b-00000`, args...) + s.awaitVerb(`x\\x1b[2J\\u009b-00000`, append(args, "--json")...)
		if strings.ContainsAny(text, "\x1b\u009b") {
			t.Errorf("%s: %q", args[0], text)
		}
	}
}

func TestBadInputGetsOneHelpfulLine(t *testing.T) {
	s := newStage(t)
	a := s.master(standin.Config{})
	s.configure("", a)
	for _, args := range [][]string{{"status"}, {"minions"}, {"events", "-f"}, {"readiness"}, {"top"}, {"traces"}, {"advise"}, {"doctor"}, {"reload"}, {"drain", "x"}} {
		s.expect(1, "no saltweir is listening on "+s.stateDir()+"/control.sock; start it", args...)
	}
	if err := os.WriteFile(s.stateDir()+".master", []byte("timeout: 5\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.expect(0, `"cause": "unreached"`, "doctor", "--master-config", s.stateDir()+".master", "--json")
	s.start()
	for want, args := range map[string][]string{
		`did you mean "status"?`:         {"stauts"},
		`did you mean "` + a.name + `"?`: {"drain", a.name + "0"},
		`did you mean "default"?`:        {"enable", a.name, "--pool", "defaul"},
		`did you mean "absent"?`:         {"minions", "--state", "absnet"},
		`did you mean "slowest"?`:        {"traces", "slow"},
		`did you mean "minion.lost"?`:    {"events", "--type", "minion.last"},
		"name a master":                  {"switch"},
		"--pool is empty":                {"drain", a.name, "--pool", ""},
		`unexpected argument "b"`:        {"drain", "a", "b"},
		`"soon" is not a`:                {"drain", a.name, "--timeout", "soon"},
		"--workers: give":                {"advise", "--workers", "0"},
	} {
		if text := s.expect(1, want, args...); strings.Count(text, "\n") != 1 {
			t.Errorf("%q: %s", args, text)
		}
	}
	if stdout, _, _ := output(t, nil, "__complete", "drain", "--state-dir", s.stateDir(), ""); !strings.HasPrefix(stdout, a.name+"\n") {
		t.Errorf("completion offers %q", stdout)
	}
}

func TestEveryVerbAndFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, verb := range NewCommand("").Commands() {
		if !strings.Contains(string(page), "### saltweir "+verb.Name()+"\n") {
			t.Errorf("%s is not documented", verb.Name())
		}
		verb.Flags().VisitAll(func(f *pflag.Flag) {
			if !strings.Contains(string(page), "--"+f.Name) {
				t.Errorf("%s --%s is not documented", verb.Name(), f.Name)
			}
		})
	}
}

func TestEventsAreFollowedAcrossARestart(t *testing.T) {
	s := newStage(t)
	s.configure("", s.master(standin.Config{}))
	s.start()
	cmd := command(t, nil, "events", "--follow", "--type", "saltweir.*", "--config", s.file)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	follower := &process{t: t, cmd: cmd, lines: bufio.NewScanner(stdout)}
	follower.awaitLine("saltweir started")
	s.process.signal(syscall.SIGTERM)
	s.process.exitCode()
	s.start()
	follower.awaitLine("saltweir started")
	follower.signal(syscall.SIGINT)
	if more, code := follower.lines.Scan(), follower.exitCode(); more || code != 0 {
		t.Errorf("exit %d, after %q", code, follower.lines.Text())
	}
}

func TestDoctorTriesTheCollector(t *testing.T) {
	s := newStage(t)
	s.configure("", s.master(standin.Config{}))
	collector := otlp.Start(t)
	for _, c := range []struct {
		endpoint, protocol, want string
		code                     int
	}{
		{collector.HTTPEndpoint(), "http/protobuf", "it takes spans", 0},
		{collector.GRPCEndpoint(), "grpc", "it takes spans", 0},
		{collector.GRPCEndpoint(), "http/protobuf", "it takes no spans", 2},
		{collector.HTTPEndpoint(), "smoke", "OTEL_EXPORTER_OTLP_PROTOCOL is", 2},
	} {
		env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=" + c.protocol}
		if stdout, stderr, code := output(t, env, "doctor", "--config", s.file, "--timeout", "30s"); code != c.code || !strings.Contains(stdout, c.want) {
			t.Errorf("%v: exit %d: %s%s", env, code, stdout, stderr)
		}
	}
}
