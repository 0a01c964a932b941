//go:build deploy

package install

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

func TestDemoFromThePackage(t *testing.T) {
	file := deb(t, oldVersion)
	h := bootIn(t, lab.NamespacesOnly(t).Namespace("laptop"))
	h.run(t, "dpkg --install "+file+"; mount -t tmpfs empty "+top)
	contains(t, h.run(t, "runuser -u nobody -- saltweir demo --once --pause 0s"), demoEnd)
}

// What `saltweir init` tells its user to do.
var (
	toCopy       = regexp.MustCompile(`(?m)^ +(/\S+)  to  (/\S+)$`)
	toPaste      = regexp.MustCompile(`(?s)Put this in (\S+\.conf).*?\n\n(.*?\n)\n`)
	runOnMasters = regexp.MustCompile(`(?s)Then run:\n(.*?)\n\n`)
	runOnHost    = regexp.MustCompile(`(?s)On this host[^\n]*\n(.*?)\n\n`)
)

// TestFromAPackageToAWarmStandby does as a new user is told, on three hosts with the default ports and paths.
// It logs how long that takes.
func TestFromAPackageToAWarmStandby(t *testing.T) {
	file := deb(t, oldVersion)
	network := lab.NamespacesOnly(t)
	weir := bootIn(t, network.Namespace("weir"))
	weir.run(t, "ip link add br0 type bridge; ip address add "+hostAddress+"/24 dev br0; ip link set br0 up")
	var masters []host
	for _, address := range []string{masterA, masterB} {
		m := bootIn(t, network.Namespace(address))
		weir.network.Shell(`ip link add name "$1" type veth peer name eth0 netns "$2"; ip link set dev "$1" master br0 up`, address, m.network.ID())
		m.run(t, "ip address add "+address+"/24 dev eth0; ip link set eth0 up")
		masters = append(masters, m)
	}

	l := lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	salt, key, web := l.Python()+" "+top+"/test/lab/python/launch.py ", l.NewKey(), l.Minion("web", hostAddress)
	web.Namespace = weir.network
	for _, m := range masters {
		write(t, m.path("/etc/salt/master"), "{worker_threads: 2, enable_fqdns_grains: false}")
		write(t, m.path("/etc/salt/pki/master/master.pem"), key.Private)
		write(t, m.path("/etc/salt/pki/master/master.pub"), key.Public)
		write(t, m.path("/etc/systemd/system/salt-master.service"), "[Service]\nExecStart="+salt+"salt-master\n")
	}
	// Only the first master knows the minion.
	write(t, masters[0].path("/etc/salt/pki/master/minions/web"), web.Key.Public)
	for _, m := range masters {
		m.run(t, "chmod -R go= /etc/salt/pki; systemctl daemon-reload; systemctl start salt-master")
	}
	await(t, "the masters to serve", func() bool {
		_, ok := weir.try(t, dist(t, oldVersion)+"/saltweir_*_linux_* doctor --state-dir /run --master "+masterA+" --master "+masterB)
		return ok
	})

	began := time.Now()
	lap := func(what string) { t.Logf("%5.1f s: %s", time.Since(began).Seconds(), what) }
	contains(t, weir.run(t, "dpkg --install "+file), "saltweir init")
	said := weir.run(t, `printf '`+masterA+`\n`+masterB+`\n\n' | saltweir init`)
	lap("installed, and init has said:\n" + said)
	told := func(pattern *regexp.Regexp) []string {
		t.Helper()
		match := pattern.FindStringSubmatch(said)
		if match == nil {
			t.Fatalf("init said nothing like %s", pattern)
		}
		return match[1:]
	}

	for _, m := range []host{masters[1], masters[0]} {
		for _, paths := range toCopy.FindAllStringSubmatch(said, -1) {
			run(t, "/", "sh", "-ec", `mkdir -p "${2%/*}"; cp -R "$1" "$2"`, "copy", weir.path(paths[1]), m.path(paths[2]))
		}
		write(t, m.path(told(toPaste)[0]), told(toPaste)[1])
		m.run(t, told(runOnMasters)[0])
	}
	lap("the masters are restarted")
	var seen string
	defer func() { t.Log(seen) }()
	// doctor and status are tried again while the masters start.
	for line := range strings.Lines(told(runOnHost)[0]) {
		await(t, line, func() (ok bool) { seen, ok = weir.try(t, line); return ok })
	}
	l.Start(web)
	await(t, "a warm standby", func() (ok bool) {
		seen, ok = weir.try(t, "saltweir status --strict")
		_, known := masters[1].try(t, "test -e /etc/salt/pki/master/minions/web")
		return ok && known && strings.Contains(seen, "up, caught up") && strings.Contains(seen, masterA+":4506 serves 1 minion")
	})
	lap("the minion is served, and the standby is warm")

	masters[0].run(t, "systemctl kill --signal SIGKILL salt-master")
	await(t, "the standby to reach the minion by a grain", func() bool {
		output, ok := masters[1].try(t, salt+"salt --grain id:web test.ping")
		return ok && strings.Contains(output, "True")
	})
}
