package cli

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

// twin is a master with saltweir's own ports, at another address, as real ones are.
func (s *stage) twin(address, transport string) standIn {
	m, err := standin.Listen(standin.Config{
		Address: netip.MustParseAddr(address), Transport: transport, Key: s.key, RetPort: s.ret, PublishPort: s.publish,
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return standIn{m, m.Address().String(), s.keepRunning(m.Run)}
}

func (s *stage) initWith(typed string, wantCode int, want string, args ...string) string {
	s.t.Helper()
	cmd := command(s.t, nil, append([]string{
		"init", "--config", s.file, "--state-dir", s.stateDir(), "--listen", "127.0.0.2", "--admin", fmt.Sprint("127.0.0.2:", s.admin),
		"--publish-port", fmt.Sprint(s.publish), "--ret-port", fmt.Sprint(s.ret), "--timeout", "10s",
	}, args...)...)
	cmd.Stdin = strings.NewReader(typed)
	text, _ := cmd.CombinedOutput()
	if code := cmd.ProcessState.ExitCode(); code != wantCode || !strings.Contains(string(text), want) {
		s.t.Fatalf("init %q, told %q: exit %d, want %d and %q:\n%s", args, typed, code, wantCode, want, text)
	}
	return string(text)
}

func (s *stage) beside(name string) string {
	text, _ := os.ReadFile(filepath.Join(filepath.Dir(s.file), name)) // a missing file reads as empty
	return string(text)
}

func TestInitLeadsToALinkedSaltweirThatServes(t *testing.T) {
	s := newStage(t)
	a, b := s.twin("127.0.0.3", config.ZeroMQ), s.twin("127.0.0.4", config.ZeroMQ)
	text := s.initWith("127.0.0.3,\n127.0.0.400\n 127.0.0.4 \r\n\n", 0, "link_key_file: /etc/salt/saltweir-link.key")
	key := strings.TrimSpace(s.beside("link.key"))
	if !strings.Contains(text, "has the same key pair as "+a.name) || !strings.Contains(text, "not taken") || strings.Contains(text, key) {
		t.Errorf("init said:\n%s", text)
	}

	// The default port of the link is not this test's to take.
	port, written := s.port(), s.beside("saltweir.yaml")
	if err := os.WriteFile(s.file, []byte(strings.Replace(written, "link:\n", fmt.Sprintf("link:\n      port: %d\n", port), 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, m := range []standIn{a, b} {
		enginetest.Start(t, fmt.Sprint(m.Address().Addr(), ":", port), filepath.Join(filepath.Dir(s.file), "link.key"),
			enginetest.Script{Hello: engine.Hello{PublishPort: int(s.publish)}})
	}
	s.start()
	s.join("web", 2)
	s.awaitVerb(`"link": "up"`, "status", "--json", "--master", b.name)
	s.expect(0, a.name, "active")
	s.initWith("", 0, "the running saltweir has it", "--force", "127.0.0.3")
}

func TestInitReplacesNothingUnasked(t *testing.T) {
	s := newStage(t)
	s.initWith("", 0, "there is no standby", "--no-check", "--master", "127.0.0.3")
	first, key := s.beside("saltweir.yaml"), s.beside("link.key")
	s.initWith("y\n", 1, "is left as it is", "--no-check", "--master", "127.0.0.4")
	s.initWith("\n127.0.0.4\n", 1, "is left as it is", "--no-check")
	s.initWith("y\n", 1, "no master was named", "--no-check")
	if s.beside("saltweir.yaml") != first || s.beside("saltweir.yaml.old") != "" {
		t.Fatal("the config was touched")
	}
	s.initWith("Yes\n127.0.0.4\n", 0, "Kept the link key", "--no-check")
	s.initWith("", 0, "saltweir.yaml.old2", "--no-check", "--force", "--master", "127.0.0.5,127.0.0.6")
	if s.beside("saltweir.yaml.old") != first || s.beside("link.key") != key || !strings.Contains(s.beside("saltweir.yaml"), "- 127.0.0.6\n") {
		t.Errorf("the files are now:\n%s\n%s", s.beside("saltweir.yaml.old"), s.beside("saltweir.yaml"))
	}
}

func TestInitFindsTheTransportAndStopsAtAMasterThatFails(t *testing.T) {
	s := newStage(t)
	s.twin("127.0.0.3", config.TCP)
	s.initWith("y\n", 2, "is closed", "--transport", "tcp", "127.0.0.3", "127.0.0.4")
	s.initWith("127.0.0.4\n\n\n", 2, "Nothing was written")
	s.initWith("", 1, "a master is empty", "127.0.0.3", "")
	if entries, _ := os.ReadDir(filepath.Dir(s.file)); len(entries) > 0 {
		t.Fatalf("init left %v", entries)
	}
	text := s.initWith("127.0.0.3 127.0.0.4\n\ny\n", 0, "speaks tcp", "--no-link")
	if written := s.beside("saltweir.yaml"); !strings.Contains(written, "transport: tcp") || strings.Contains(written+text, "link") || s.beside("link.key") != "" {
		t.Errorf("init said:\n%s\nand wrote:\n%s", text, written)
	}
}
