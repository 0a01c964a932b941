//go:build deploy

package install

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// demoEnd is what `saltweir demo` says once its failover has gone well.
const demoEnd = "Minions that had to reconnect: 0 of 300."

func TestGoInstallFromAClone(t *testing.T) {
	clone, bin := filepath.Join(t.TempDir(), "clone"), t.TempDir()
	run(t, "/", "git", "clone", "--quiet", "file://"+top, clone)
	// These two settings only let it share the compiler's cache with `make dist`.
	run(t, clone, "env", "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-trimpath", "./cmd/saltweir")
	check(t, os.RemoveAll(clone))
	contains(t, run(t, t.TempDir(), "env", "-i", bin+"/saltweir", "demo", "--once", "--pause", "0s"), demoEnd)

	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	master, address := l.Master("a"), l.Address()
	minion := l.Minion("web", address)
	l.Start(master)
	proxy := exec.CommandContext(t.Context(), bin+"/saltweir", "run", "--listen", address, "--admin", address+":4580",
		"--master", master.Addr, "--dns-server", l.DNS().Address, "--state-dir", t.TempDir())
	proxy.Env, proxy.SysProcAttr = []string{}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Wait() })
	l.Start(minion)
	master.Reach(minion)

	page, err := http.Get("http://" + address + ":4580/")
	check(t, err)
	defer page.Body.Close()
	equal(t, "the status page's code", page.StatusCode, http.StatusOK)
}
