//go:build deploy

package pair

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/ha/pair"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// As the shipped files have them.
const (
	shippedAddress = "192.0.2.10"
	leftAddress    = "192.0.2.21"
	rightAddress   = "192.0.2.22"
)

// site is a bridge with two saltweir hosts on it.
type site struct {
	t        testing.TB
	lab      *lab.Lab
	bridge   *lab.Namespace
	shared   string
	dialled  int
	settings string // more for saltweir.yaml, with HOST for the name
	linked   string // what gives its pool a link, if it is to have one
	// takeover swaps these two.
	holder, passive *host
}

// host has saltweir installed as the package would, on mounts that only it sees.
type host struct {
	*lab.Namespace
	site                           *site
	name, admin                    string
	saltweir, follower, keepalived *lab.Program
}

func newSite(t testing.TB, l *lab.Lab, shared string) *site {
	t.Helper()
	for program, pkg := range map[string]string{"keepalived": "keepalived", "nft": "nftables", "setpriv": "util-linux"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%v; install %s", err, pkg)
		}
	}
	s := &site{t: t, lab: l, bridge: l.Namespace("bridge"), shared: shared}
	s.bridge.Shell("ip link add name br0 type bridge mcast_snooping 0; ip link set br0 up")
	// Between equals VRRP prefers the higher address, so a first holder on the right is the harder case.
	s.holder, s.passive = s.newHost("right", rightAddress, leftAddress), s.newHost("left", leftAddress, rightAddress)
	return s
}

// plug returns a new namespace whose eth0 is on the bridge. Each IPv4 address
// comes with an IPv6 one that ends in the same digits, as does the link-local
// address by which VRRP ranks IPv6 hosts.
func (s *site) plug(name string, addresses ...string) *lab.Namespace {
	n := s.lab.Namespace(name)
	s.bridge.Shell(`ip link add name "$1" type veth peer name eth0 netns "$2"; ip link set dev "$1" master br0 up`, name, n.ID())
	n.Shell(`
		echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
		for a; do ip address add "$a/24" dev eth0; ip address add "2001:db8::${a##*.}/64" dev eth0; done
		ip link set eth0 address "02:00:00:00:00:${1##*.}" up`, addresses...)
	return n
}

const installScript = `
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /var/lib
for dir in /etc /usr/bin; do
	mkdir -p /run/upper$dir /run/work$dir
	mount -t overlay -o lowerdir=$dir,upperdir=/run/upper$dir,workdir=/run/work$dir none $dir
done
install -m 755 "$1" /usr/bin/saltweir
id saltweir || useradd --system --user-group --no-log-init saltweir
rm -rf /etc/saltweir
mkdir -p -m 755 /etc/saltweir /etc/keepalived
install -d -m 700 -o saltweir -g saltweir /var/lib/saltweir
`

func (s *site) newHost(name, own, peer string) *host {
	h := &host{Namespace: s.plug(name, own), site: s, name: name, admin: own + ":4580"}
	h.Shell(installScript, s.lab.Binary())
	addresses := strings.NewReplacer(shippedAddress, s.shared, leftAddress, own, rightAddress, peer)
	h.write("/etc/keepalived/keepalived.conf", addresses.Replace(s.shipped("keepalived.conf")))
	h.write("/etc/saltweir/pair.yaml", addresses.Replace(s.shipped("pair.yaml")))
	h.write("/run/sysctl.conf", s.shipped("60-saltweir-pair.conf"))
	h.Shell("sysctl -p /run/sysctl.conf")

	// There is no systemd here, so setpriv gives the follower what its unit says.
	unit := func(key string) string {
		return regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(s.shipped("saltweir-pair.service"))[1]
	}
	as := func(user, capabilities, command string) []string {
		return strings.Fields(fmt.Sprintf("setpriv --reuid %s --regid %[1]s --clear-groups --no-new-privs "+
			"--bounding-set %[2]s --inh-caps %[2]s --ambient-caps %[2]s %s", user, capabilities, command))
	}
	granted := "-all,+" + strings.ToLower(strings.TrimPrefix(unit("AmbientCapabilities"), "CAP_"))
	h.follower = h.Program("follower "+name, as(unit("User"), granted, unit("ExecStart")+" --verbose")...)
	h.saltweir = h.Program("saltweir "+name, as("saltweir", "-all", "/usr/bin/saltweir run --config /etc/saltweir/saltweir.yaml")...)
	h.keepalived = h.Program("keepalived "+name, "keepalived", "--dont-fork", "--log-console", "--no-syslog")
	return h
}

func (s *site) shipped(name string) string {
	text, err := os.ReadFile("../../deploy/keepalived/" + name)
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

func (h *host) write(path, text string) {
	h.Shell(`printf %s "$2" >"$1"; chmod 644 "$1"`, path, text)
}

// start returns once s.holder holds the address and s.passive stands by.
func (s *site) start(transport string, masters ...string) {
	for _, h := range []*host{s.holder, s.passive} {
		h.write("/etc/saltweir/saltweir.yaml", fmt.Sprintf(
			"admin: %s\ndns: {servers: ['127.0.0.1:53']}\npools:\n- {listen: '%s', transport: %s, masters: [%s]%s}\n%s",
			h.admin, s.shared, transport, strings.Join(masters, ", "), s.linked, strings.ReplaceAll(s.settings, "HOST", h.name)))
		h.saltweir.Launch()
		h.follower.Launch()
	}
	for _, h := range []*host{s.holder, s.passive} {
		h.awaitServing(true)
	}
	s.holder.keepalived.Launch()
	s.lab.Eventually(s.holder.name+" to take the address", s.holder.holds)
	// keepalived runs on despite a line that it refuses, and --config-test is broken in 2.2.7.
	if refused := s.holder.keepalived.Logged("keepalived.conf: Line"); len(refused) > 0 {
		s.t.Fatal(refused)
	}
	s.passive.keepalived.Launch()
	s.awaitStandby()
}

func (h *host) holds() (held bool) {
	h.Do(func() {
		addresses, _ := net.InterfaceAddrs()
		held = slices.ContainsFunc(addresses, func(a net.Addr) bool { return netip.MustParsePrefix(a.String()).Addr().String() == h.site.shared })
	})
	return held
}

var stateLine = regexp.MustCompile(`Entering (\w+) STATE`)

// states returns the VRRP states that the host has entered.
func (h *host) states() (states []string) {
	for _, match := range stateLine.FindAllStringSubmatch(h.keepalived.Log(), -1) {
		states = append(states, match[1])
	}
	return states
}

func (h *host) awaitState(state string) {
	h.site.lab.Eventually(h.name+" to be in the state "+state, func() bool {
		states := h.states()
		return len(states) > 0 && states[len(states)-1] == state
	})
}

// get reads a route of the admin port, and reports whether saltweir answered.
func (h *host) get(route string, into any) bool {
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		h.Do(func() { conn, err = net.Dial(network, address) })
		return conn, err
	}
	client := http.Client{Timeout: lab.Patience, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get("http://" + h.admin + "/api/v1/" + route)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(into); err != nil {
		h.site.t.Fatal(err)
	}
	return true
}

// pool returns the zero value while saltweir does not answer.
func (h *host) pool() report.PoolStatus {
	var status report.Status
	if !h.get("status", &status) {
		return report.PoolStatus{}
	}
	return status.Pools[0]
}

func (h *host) awaitServing(serving bool) {
	h.site.lab.Eventually(fmt.Sprintf("%s to be serving: %v", h.name, serving), func() bool {
		pool := h.pool()
		return pool.Name != "" && pool.Ready == serving
	})
}

// awaitPolls waits for the host's follower to read its peer's connections n more times.
func (h *host) awaitPolls(n int) {
	polls := func() int { return len(h.follower.Logged("msg=\"read the peer's connections")) }
	n += polls()
	h.site.lab.Eventually(h.name+" to poll its peer", func() bool { return polls() >= n })
}

// awaitStandby waits until the passive host could take over, with all of the holder's connections.
func (s *site) awaitStandby() {
	s.passive.awaitState("BACKUP")
	s.passive.awaitPolls(2) // the first may have been under way
	s.lab.Eventually(s.passive.name+" to be passive, and fit", func() bool {
		var state pair.State
		return s.passive.get("pair", &state) && state.Role == findings.Passive && state.Managed
	})
}

// takeover waits until the passive host has the address.
func (s *site) takeover() {
	s.lab.Eventually(s.passive.name+" to take the address", s.passive.holds)
	s.holder, s.passive = s.passive, s.holder
}

// stayPut fails if the address moves, or is dropped, in about so many seconds.
func (s *site) stayPut(seconds int) {
	s.t.Helper()
	before := len(s.holder.states())
	s.holder.awaitPolls(seconds)
	if states := s.holder.states(); len(states) != before || !s.holder.holds() || s.passive.holds() {
		s.t.Fatalf("the address has not stayed with %s, whose states were %v; those of %s were %v",
			s.holder.name, states, s.passive.name, s.passive.states())
	}
}

// writeKey gives the host a key file that only saltweir can read.
func (h *host) writeKey(path, key string) {
	h.write(path, key)
	h.Shell(`chgrp saltweir "$1"; chmod 640 "$1"`, path)
}

func (h *host) move() { h.Shell("saltweir pair move") }

// cut stops all of a host's traffic. Its carrier stays, so it is not told, and keeps the address.
func (h *host) cut()  { h.site.bridge.Shell(`ip link set dev "$1" nomaster`, h.name) }
func (h *host) heal() { h.site.bridge.Shell(`ip link set dev "$1" master br0`, h.name) }

// unplug takes a host's carrier away.
func (h *host) unplug() { h.site.bridge.Shell(`ip link set dev "$1" down`, h.name) }
func (h *host) replug() { h.site.bridge.Shell(`ip link set dev "$1" up`, h.name) }

// firewall tracks connections and drops what is invalid, as firewalld and ufw do.
func firewall(n *lab.Namespace) {
	n.Shell(`nft 'add table inet filter
		add chain inet filter input { type filter hook input priority 0; }
		add rule inet filter input ct state invalid drop'`)
}
