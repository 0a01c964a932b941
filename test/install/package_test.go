//go:build deploy

package install

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

const configFile = "/etc/saltweir/saltweir.yaml"

// siteConfig is a config that stays within a lab.
func siteConfig(l *lab.Lab, address string, masters ...string) string {
	return fmt.Sprintf("admin: %s:4580\ndns: {servers: [%q]}\npools: [{listen: %[1]s, masters: [%[3]s]}]\n",
		address, l.DNS().Address, strings.Join(masters, ", "))
}

func (h host) runningVersion(t *testing.T) string {
	t.Helper()
	return strings.TrimPrefix(h.run(t, "/proc/"+h.service(t, "MainPID")+"/exe version"), "saltweir ")
}

// TestPackage follows the deb through its life, under a real systemd and with a real minion.
func TestPackage(t *testing.T) {
	oldDeb, newDeb := deb(t, oldVersion), deb(t, newVersion)
	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	master, dead, address := l.Master("a"), l.Address(), l.Address()
	minion, own := l.Minion("web", address), l.Minion("weir", address)
	config := siteConfig(l, address, master.Addr, dead)
	master.Launch()
	h := boot(t)
	configure := func(t *testing.T, text string) { write(t, h.path(configFile), text) }
	keeps := func(t *testing.T, change func()) {
		t.Helper()
		before := h.service(t, "MainPID")
		change()
		equal(t, "the service's process", h.service(t, "MainPID"), before)
		master.Ping(minion)
	}

	l.Step("an install starts nothing", func(t *testing.T) {
		contains(t, h.run(t, "dpkg --install "+oldDeb), "systemctl enable --now saltweir")
		equal(t, "the service", h.service(t, "ActiveState")+" "+h.service(t, "UnitFileState"), "inactive disabled")
		equal(t, "the config's mode", h.run(t, "stat -c '%U:%G %a' "+configFile), "root:saltweir 640")
		contains(t, h.run(t, "runuser -u saltweir -- saltweir check "+configFile), "is valid")
	})

	l.Step("the units are sound and tight", func(t *testing.T) {
		equal(t, "what verify says", h.run(t, "systemd-analyze verify saltweir.service saltweir-pair.service"), "")
		h.run(t, "systemd-analyze security --offline=yes --threshold=20 saltweir.service")
	})

	l.Step("it starts with no live master", func(t *testing.T) {
		configure(t, siteConfig(l, address, dead))
		h.run(t, "systemctl enable --now saltweir")
		contains(t, h.service(t, "StatusText"), "NOT serving, masters live: 0 of 1")
	})

	l.Step("it carries a minion as its own user", func(t *testing.T) {
		master.AwaitReady()
		configure(t, config)
		h.run(t, "systemctl restart saltweir")
		l.Start(minion)
		master.Reach(minion)
		process := "/proc/" + h.service(t, "MainPID")
		equal(t, "its user", h.run(t, "stat -c %U "+process), "saltweir")
		contains(t, h.run(t, "cat "+process+"/status"), "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	})

	l.Step("a reload reports failure", func(t *testing.T) {
		keeps(t, func() {
			configure(t, config+"polcy: x\n")
			h.fail(t, "systemctl reload saltweir")
			configure(t, config+"log: {format: json}\n") // it needs a restart
			h.fail(t, "systemctl reload saltweir")
			configure(t, config)
			h.run(t, "systemctl reload saltweir")
		})
	})

	l.Step("an upgrade does not restart into a config that it refuses", func(t *testing.T) {
		keeps(t, func() {
			configure(t, config+"polcy: x\n")
			contains(t, h.fail(t, "dpkg --install "+newDeb), `unknown key "polcy"`, "left running")
			configure(t, config)
			h.run(t, "chmod g-r "+configFile)
			contains(t, h.fail(t, "dpkg --configure saltweir"), "permission denied")
			h.run(t, "chmod g+r "+configFile)
		})
	})

	l.Step("nor if it is told not to", func(t *testing.T) {
		keeps(t, func() {
			h.run(t, "sed -i 's/^#RESTART_ON_UPGRADE=yes/RESTART_ON_UPGRADE=no/' /etc/saltweir/environment")
			h.run(t, "dpkg --install "+oldDeb)
			h.run(t, "sed -i /RESTART_ON_UPGRADE/d /etc/saltweir/environment")
		})
	})

	l.Step("an upgrade keeps config and state, and the next job", func(t *testing.T) {
		h.run(t, "saltweir drain "+dead)
		equal(t, "the running version", h.runningVersion(t), oldVersion)
		invocation := h.service(t, "InvocationID")
		h.run(t, "dpkg --install "+newDeb)
		master.Ping(minion)
		equal(t, "the unit's run", h.service(t, "InvocationID"), invocation)
		equal(t, "the running version", h.runningVersion(t), newVersion)
		equal(t, "the config", read(t, h.path(configFile)), config)
		equal(t, "the service", h.service(t, "UnitFileState"), "enabled")
		status, _ := h.try(t, "saltweir status --json")
		contains(t, strings.ReplaceAll(status, " ", ""), `"drained":true`)
	})

	l.Step("the drop-ins give it keys, and nothing else", func(t *testing.T) {
		const sessions = "/var/cache/salt/master/sessions"
		sessionKey := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{1}, 56))
		write(t, h.path("/etc/salt/pki/minion/minion.pem"), own.Key.Private)
		write(t, h.path("/etc/salt/pki/minion/minion_master.pub"), master.Key.Public)
		write(t, h.path("/etc/salt/pki/master/master.pem"), "the master's key")
		write(t, h.path(sessions+"/web"), sessionKey)
		h.run(t, `chmod -R go= /etc/salt /var/cache/salt
			mkdir /etc/systemd/system/saltweir.service.d
			cp /usr/share/saltweir/systemd/*.conf /etc/systemd/system/saltweir.service.d`)
		configure(t, config+"identity: {id: weir, key: $CREDENTIALS_DIRECTORY/minion.pem}\nsession_keys: "+sessions+"\n")
		h.run(t, "systemctl daemon-reload; systemctl restart saltweir; systemctl reload saltweir")
		await(t, "the master to accept the identity", func() bool {
			status, _ := h.try(t, "saltweir status --json")
			return strings.Contains(status, `"accepted"`)
		})

		process := "/proc/" + h.service(t, "MainPID")
		contains(t, h.run(t, "cat "+process+"/status"), "CapEff:\t0000000000000004") // CAP_DAC_READ_SEARCH
		equal(t, "the session key", h.run(t, "cat "+process+"/root"+sessions+"/web"), sessionKey)
		h.fail(t, "touch "+process+"/root"+sessions+"/new")
		h.fail(t, "touch "+process+"/root/run/saltweir-root/new")
		for _, secret := range []string{"/etc/salt", "/etc/shadow", "/var/lib/dpkg", "/usr/lib"} {
			h.run(t, "test -e "+secret+"; test ! -e "+process+"/root"+secret)
		}

		// The new process has to find the credentials too, and to be seen from within that root folder.
		invocation := h.service(t, "InvocationID")
		h.run(t, "dpkg --install "+oldDeb)
		equal(t, "the running version", h.runningVersion(t), oldVersion)
		equal(t, "the unit's run", h.service(t, "InvocationID"), invocation)
		h.run(t, "rm -r /etc/systemd/system/saltweir.service.d")
		configure(t, config)
	})

	l.Step("the watchdog restarts a frozen process", func(t *testing.T) {
		// Without a signal that acts on a stopped process, the test would wait for systemd to follow up with one.
		write(t, h.path("/etc/systemd/system/saltweir.service.d/quick.conf"), "[Service]\nWatchdogSec=3s\nWatchdogSignal=SIGKILL\n")
		h.run(t, "systemctl daemon-reload; systemctl restart saltweir")
		first := h.service(t, "WatchdogTimestampMonotonic")
		await(t, "the watchdog to be fed", func() bool { return h.service(t, "WatchdogTimestampMonotonic") != first })
		frozen := h.service(t, "MainPID")
		h.run(t, "systemctl kill --signal SIGSTOP saltweir")
		await(t, "a new process", func() bool { return h.service(t, "MainPID") != frozen && h.service(t, "SubState") == "running" })
	})

	l.Step("a removal stops it, and keeps config and state", func(t *testing.T) {
		h.run(t, "dpkg --remove saltweir")
		equal(t, "the service", h.service(t, "ActiveState"), "inactive")
		equal(t, "the config", read(t, h.path(configFile)), config)
		h.run(t, "test -s /var/lib/saltweir/state.db; test ! -L /etc/systemd/system/multi-user.target.wants/saltweir.service")
	})

	l.Step("a purge leaves nothing", func(t *testing.T) {
		h.run(t, "dpkg --purge saltweir")
		for _, folder := range []string{"/etc/saltweir", "/var/lib/saltweir", "/usr/share/saltweir", "/usr/share/doc/saltweir"} {
			if _, err := os.Stat(h.path(folder)); err == nil {
				t.Errorf("%s is still there", folder)
			}
		}
	})
}

func TestRPM(t *testing.T) {
	folder := dist(t, newVersion)
	h := bootIn(t, lab.NamespacesOnly(t).Namespace("host"))
	// On Debian, rpm knows of no installed package, so it cannot see that the dependencies are met.
	const rpm = "rpm --dbpath /var/lib/rpm-test --nodeps "
	file := folder + "/saltweir-*.$(uname -m).rpm"
	h.run(t, rpm+"--install "+file)
	config := "dns: {servers: [127.0.0.1]}\npools: [{listen: 127.0.0.1, masters: [127.0.0.2]}]\n"
	write(t, h.path(configFile), config)
	h.run(t, "systemctl enable --now saltweir")

	before := h.service(t, "MainPID")
	contains(t, h.run(t, rpm+"--reinstall "+file), "Upgraded from") // its scripts see an upgrade
	if after := h.service(t, "MainPID"); after == before || after == "0" {
		t.Errorf("the service's process was %s, and is %s after an upgrade", before, after)
	}
	equal(t, "the service", h.service(t, "UnitFileState"), "enabled")

	h.run(t, `mv /usr/bin/saltweir /tmp; printf '#!/bin/sh\necho no good >&2; exit 1' | install /dev/stdin /usr/bin/saltweir`)
	contains(t, h.fail(t, "/tmp/saltweir upgrade --config "+configFile), "/usr/bin/saltweir ended before it answered", "it said: no good")
	h.run(t, "mv /tmp/saltweir /usr/bin")

	// systemd would wait for the old process, and so give the new one time by chance.
	await(t, "the old process to exit", func() bool { _, there := h.try(t, "test -e /proc/"+before); return !there })
	h.run(t, rpm+"--erase saltweir")
	contains(t, read(t, h.path("/run/services.log")), "saltweir has stopped")
	equal(t, "the service", h.service(t, "ActiveState"), "inactive")
	equal(t, "the config", read(t, h.path(configFile)), config)
}
