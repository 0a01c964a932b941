package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
)

func TestAReloadTurnsTheLinkOnWithANewKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	file := s.write(t, "")
	p := start(t, nil, "run", "--config", file)
	p.awaitLine("pool is listening")
	shows := func(link string) bool {
		_, body := s.get(t, "/api/v1/status")
		return strings.Contains(strings.ReplaceAll(body, " ", ""), `"link":"`+link+`"`)
	}
	key, _, _ := output(t, nil, "link-key")
	if another, _, _ := output(t, nil, "link-key"); another == key || shows("up") || shows("down") {
		t.Errorf("the same key twice, or a link that nobody asked for")
	}

	keyFile := filepath.Join(filepath.Dir(file), "link.key")
	e := enginetest.Start(t, "127.0.0.1:0", keyFile, enginetest.Script{})
	text, _ := os.ReadFile(file)
	if err := os.WriteFile(file, fmt.Appendf(text, "    link: {port: %d, key_file: link.key}\n", e.Address.Port()), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, stderr, code := output(t, nil, "check", file); code != 1 || !strings.Contains(stderr, "cannot read the link key file") {
		t.Errorf("with no key file: exit %d: %s", code, stderr)
	}
	if err := os.WriteFile(keyFile, []byte(key), 0o600); err != nil {
		t.Fatal(err)
	}
	p.signal(syscall.SIGHUP)
	if p.awaitLine("link is up"); !shows("up") {
		t.Error("the status does not say that the link is up")
	}
	e.Stop()
	if p.awaitLine("link is down"); !shows("down") {
		t.Error("the status does not say that the link is down")
	}
}
