//go:build deploy

package install

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// beforeHandovers is the first release, which can only be restarted.
const beforeHandovers = "9027605"

// debOf builds the package of a commit, by that commit's own Makefile.
func debOf(t *testing.T, commit, version string) string {
	t.Helper()
	tree := t.TempDir()
	if output, ok := try(t, top, "git", "archive", "--output", tree+"/tree.tar", commit); !ok {
		t.Fatalf("%s; this test needs the project's history, so run `git fetch --unshallow`", output)
	}
	run(t, tree, "tar", "-xf", "tree.tar")
	out := filepath.Join(distDir, version)
	run(t, tree, "make", "dist", "VERSION="+version, "DIST="+out, "ARCHES="+runtime.GOARCH, "FORMATS=deb")
	return fmt.Sprintf("%s/saltweir_%s-1_%s.deb", out, version, runtime.GOARCH)
}

func TestUpgradeFromEarlierCommits(t *testing.T) {
	const firstVersion, lastVersion = "0.1.0", "1.8.0"
	first, last, current := debOf(t, beforeHandovers, firstVersion), debOf(t, "HEAD~1", lastVersion), deb(t, oldVersion)
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	master, address := l.Master("a"), l.Address()
	minion := l.Minion("web", address)
	l.Start(master)
	h := boot(t)
	h.run(t, "dpkg --install "+first)
	write(t, h.path(configFile), siteConfig(l, address, master.Addr))
	write(t, h.path("/etc/systemd/system/saltweir.service.d/quick.conf"), "[Service]\nWatchdogSec=8s\n")
	h.run(t, "systemctl daemon-reload; systemctl enable --now saltweir")
	l.Start(minion)
	master.Reach(minion)

	// unnoticed checks that the unit was not started again, and that the minion did not sign in.
	unnoticed := func(t *testing.T, change func()) {
		t.Helper()
		invocation, auths := h.service(t, "InvocationID"), len(master.Events("salt/auth"))
		change()
		master.Ping(minion)
		equal(t, "the service", h.service(t, "SubState")+" "+h.service(t, "InvocationID"), "running "+invocation)
		equal(t, "the number of auths", len(master.Events("salt/auth")), auths)
	}

	l.Step("a release that cannot hand over is restarted", func(t *testing.T) {
		contains(t, h.run(t, "dpkg --install "+current), "restarting, so minions connect again")
		equal(t, "the running version", h.runningVersion(t), oldVersion)
	})

	l.Step("the commit before hands over", func(t *testing.T) {
		h.run(t, "systemctl stop saltweir; dpkg --install "+last+"; systemctl start saltweir")
		master.Reach(minion)
		master.Ping(minion)
		old := h.service(t, "MainPID")
		unnoticed(t, func() {
			contains(t, h.run(t, "dpkg --install "+current), "Upgraded from "+lastVersion+" to "+oldVersion)
		})
		equal(t, "the running version", h.runningVersion(t), oldVersion)
		await(t, "the old process to exit", func() bool { _, ok := h.try(t, "test ! -e /proc/"+old); return ok })
	})

	l.Step("the new process feeds the watchdog, and is reloaded", func(t *testing.T) {
		unnoticed(t, func() {
			for range 2 {
				fed := h.service(t, "WatchdogTimestampMonotonic")
				await(t, "the watchdog to be fed", func() bool { return h.service(t, "WatchdogTimestampMonotonic") != fed })
			}
			h.run(t, "systemctl reload saltweir")
		})
	})

	l.Step("a binary that is too old is refused", func(t *testing.T) {
		unnoticed(t, func() {
			h.run(t, "mv /usr/bin/saltweir /usr/bin/good; dpkg-deb --fsys-tarfile "+first+" | tar -xC / ./usr/bin/saltweir")
			contains(t, h.fail(t, "good upgrade"), "too old to take over", "serves on")
			h.run(t, "mv /usr/bin/good /usr/bin/saltweir")
		})
	})

	l.Step("a crash of the new process is noticed, and a stop ends it", func(t *testing.T) {
		upgraded := h.service(t, "MainPID")
		h.run(t, "kill -KILL "+upgraded)
		await(t, "a new process", func() bool { return h.service(t, "MainPID") != upgraded && h.service(t, "SubState") == "running" })
		h.run(t, "saltweir upgrade; systemctl stop saltweir; test ! -e /var/lib/saltweir/control.sock")
		equal(t, "the service", h.service(t, "ActiveState")+" "+h.service(t, "Result"), "inactive success")
	})
}

func TestUpgradeAsProcessOne(t *testing.T) {
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ}) // for its addresses
	binary, dir := fmt.Sprintf("%s/saltweir_%s_linux_%s", dist(t, oldVersion), oldVersion, runtime.GOARCH), t.TempDir()
	config := write(t, dir+"/saltweir.yaml", siteConfig(l, l.Address(), l.Address())+"state_dir: "+dir+"\n")
	container := exec.Command("unshare", "--pid", "--kill-child", "--mount-proc", binary, "run", "--config", config)
	check(t, container.Start())
	t.Cleanup(func() { _ = container.Process.Kill() })
	await(t, "saltweir to start", func() bool { _, ok := try(t, dir, binary, "events", "--state-dir", dir); return ok })
	for range 3 {
		run(t, dir, binary, "upgrade", "--state-dir", dir)
	}
	one, err := strconv.Atoi(strings.TrimSpace(run(t, dir, "ps", "-o", "pid=", "--ppid", fmt.Sprint(container.Process.Pid))))
	check(t, err)
	await(t, "all but the last to be reaped", func() bool {
		return len(strings.Fields(run(t, dir, "ps", "-o", "pid=", "--ppid", fmt.Sprint(one)))) == 1
	})
	check(t, syscall.Kill(one, syscall.SIGTERM))
	check(t, container.Wait())
	run(t, dir, "test", "!", "-e", "control.sock") // so it stopped in good order
}
