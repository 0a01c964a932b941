//go:build deploy

package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// The addresses of a containerHost's network. Containers reach them through their gateway.
const (
	hostAddress      = "192.0.2.10"
	masterA, masterB = "192.0.2.11", "192.0.2.12"
)

// containerHost is a host with podman, saltweir's image, and a network that leads nowhere else.
type containerHost struct{ host }

const image = "localhost/saltweir:1.2.3"

// The host has no cgroup controller and no journal, and root may not be allowed to raise a limit.
const containersConf = `[containers]
cgroups = "disabled"
log_driver = "k8s-file"
default_ulimits = ["nofile=%[1]s:%[1]s", "nproc=4096:4096"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
`

// No registry is asked for the builder's image. An empty one takes its name, and is lent this machine's Go.
// Its steps run in a chroot, which needs no right to raise limits.
const builder = `mkdir -p /run/builder/etc/ssl/certs /run/builder/usr/share /run/builder/tmp; cd /run/builder
	cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs; cp -R /usr/share/zoneinfo usr/share; ln -s usr/bin usr/lib usr/lib64 .
	tar -c . | podman import --quiet --change 'ENV PATH=/go/root/bin:/usr/bin' --change 'ENV GOCACHE=/go/cache' \
		--change 'ENV GOMODCACHE=/go/modules' --change 'ENV GOPROXY=off' - "$(grep -o 'golang:[0-9.]*' %[1]s/deploy/container/Dockerfile)"
	cd %[1]s
	podman build --pull=never --isolation chroot --file deploy/container/Dockerfile --build-arg VERSION=1.2.3 --tag %[2]s \
		$(for dir in /usr/bin /usr/lib /usr/lib64; do [ ! -e $dir ] || echo --volume $dir:$dir:ro; done) \
		--volume %[3]s:/go/root:ro --volume %[4]s:/go/modules --volume %[5]s:/go/cache .`

func bootContainerHost(t *testing.T) containerHost {
	t.Helper()
	// The packages are installed only in the host, since they bring services.
	install := fetch(t, "podman crun netavark aardvark-dns iptables")
	run(t, top, "go", "mod", "download")

	h := containerHost{bootIn(t, lab.NamespacesOnly(t).Namespace("site"))}
	h.run(t, install)
	for _, address := range []string{hostAddress, masterA, masterB} {
		h.run(t, "ip address add "+address+" dev lo")
	}
	// The settings in /proc/sys/net are those of the host's own network.
	h.run(t, "mount --bind /proc/sys/net /proc/sys/net; mount -o remount,bind,rw /proc/sys/net; echo 'nameserver 127.0.0.1' >/run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf")
	write(t, h.path("/etc/containers/containers.conf"), fmt.Sprintf(containersConf, h.run(t, "ulimit -Hn")))
	write(t, h.path("/etc/containers/storage.conf"), "[storage]\ndriver = 'overlay'\ngraphroot = '/run/images'\nrunroot = '/run/containers/storage'\n")
	goDirs := strings.Split(run(t, top, "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"), "\n")
	h.run(t, fmt.Sprintf(builder, top, image, goDirs[0], goDirs[1], goDirs[2]))
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := h.try(t, "podman ps --all; for id in $(podman ps --all --quiet); do podman logs --tail 20 $id; done")
			t.Log(logs)
		}
	})
	return h
}

// salt describes two masters and a minion in the host's network.
func (h containerHost) salt(t *testing.T, minionsMaster string, more ...string) (l *lab.Lab, a, b *lab.Master, web *lab.Minion) {
	t.Helper()
	l = lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	a, b, web = l.Master("a"), l.Master("b"), l.Minion("web", minionsMaster, more...)
	a.Addr, b.Addr = masterA, masterB
	a.Namespace, b.Namespace, web.Namespace = h.network, h.network, h.network
	return l, a, b, web
}
