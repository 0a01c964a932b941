//go:build deploy

package install

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// site has the hosts of the manual's examples, with their addresses and names.
type site struct {
	lab                                    *lab.Lab
	weir, other, salt1, salt2, salt3, web4 host
}

const (
	weirAddress, otherAddress = "192.0.2.21", "192.0.2.22"
	saltMaster                = "worker_threads: 2\nenable_fqdns_grains: false\n"
	linkConfig                = "/etc/salt/master.d/saltweir-link.conf"
)

// TestTheManual types the manual's commands as they are written, in the order in which a reader would meet them.
func TestTheManual(t *testing.T) {
	packages := dist(t, newVersion)
	sshd, tools := fetch(t, "openssh-server rsync"), fetch(t, "--reinstall sudo keepalived apache2-utils")
	network := lab.NamespacesOnly(t)
	bridge := network.Namespace("bridge")
	bridge.Shell("ip link add name br0 type bridge mcast_snooping 0; ip link set br0 up")
	var s site
	for address, h := range map[string]*host{
		weirAddress: &s.weir, otherAddress: &s.other, masterA: &s.salt1, masterB: &s.salt2, "192.0.2.13": &s.salt3, "192.0.2.44": &s.web4,
	} {
		*h = bootOn(t, network, bridge, address)
	}
	for _, h := range []host{s.weir, s.other} {
		h.run(t, tools+"; mkdir /srv/clone; cp -R "+packages+" /srv/clone/dist")
	}
	s.weir.run(t, "ip address add "+hostAddress+"/24 dev eth0")
	keys := t.TempDir()
	run(t, keys, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id_ed25519")
	write(t, keys+"/config", "StrictHostKeyChecking accept-new\nBatchMode yes\nLogLevel error\n")
	write(t, keys+"/sshd", "HostKey /root/.ssh/id_ed25519\nAuthorizedKeysFile .ssh/id_ed25519.pub\nSubsystem sftp internal-sftp\n")
	for _, h := range []host{s.weir, s.salt1, s.salt2, s.salt3, s.web4} {
		h.run(t, "cp "+keys+"/* /root/.ssh")
	}
	for _, h := range []host{s.weir, s.salt1} {
		h.run(t, sshd+"; mkdir -p /run/sshd; /usr/sbin/sshd -f /root/.ssh/sshd")
	}
	s.salt3.run(t, fetch(t, "rsync"))

	s.lab = lab.New(t, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	for _, h := range []host{s.weir, s.salt1, s.salt2, s.salt3, s.web4} {
		h.installSalt(t, s.lab)
	}
	for _, step := range []struct {
		name string
		do   func(*testing.T)
	}{
		{"get started", s.getStarted}, {"add a minion", s.addMinion}, {"run a job", s.runJob}, {"patch a master", s.patchMaster},
		{"monitoring", s.monitor}, {"runbook", s.lookAround}, {"add a master", s.addMaster}, {"the service", s.loosenService},
		{"security", s.secure}, {"a pair", s.pairUp}, {"revoke a minion", s.revoke},
	} {
		if !t.Run(step.name, step.do) {
			return // each step builds on the last
		}
	}
}

func (s *site) getStarted(t *testing.T) {
	key := s.lab.NewKey()
	for _, m := range []host{s.salt1, s.salt2} {
		write(t, m.path("/etc/salt/master"), saltMaster)
		write(t, m.path("/etc/salt/pki/master/master.pem"), key.Private)
		write(t, m.path("/etc/salt/pki/master/master.pub"), key.Public)
		write(t, m.path("/srv/salt/top.sls"), "base: {'*': [hello]}")
		write(t, m.path("/srv/salt/hello.sls"), "hello: test.nop")
		m.run(t, "chmod -R go= /etc/salt/pki; systemctl start salt-master")
	}
	s.salt1.run(t, "install "+dist(t, newVersion)+"/saltweir_*_linux_amd64 /usr/bin/saltweir")
	s.salt1.types(t, "saltweir doctor --master-config /etc/salt/master")

	for _, h := range []host{s.weir, s.other} {
		h.answers(t, "cd /srv/clone", "sudo apt install ./dist/saltweir_*_amd64.deb")
	}
	await(t, "the masters to serve", func() bool {
		_, ok := s.weir.try(t, "saltweir doctor --master salt1.example.org --master salt2.example.org")
		return ok
	})
	s.other.run(t, "cd /srv\ntimeout 60 "+written(t, "saltweir run --master salt1.example.org --master salt2.example.org --state-dir ./state")+` >/dev/null 2>&1 &
		until saltweir active --state-dir /srv/state; do kill -0 $!; sleep 0.1; done; kill $!; wait`)
	s.weir.answers(t, "", "sudo saltweir init", "Master 1", `salt1.example.org\n`, "Master 2", `salt2.example.org\n`, "Master 3", `\n`)
	s.other.types(t, "sudo saltweir init --master salt1.example.org --master salt2.example.org")
	for _, m := range []host{s.salt2, s.salt1} {
		s.giveLinkKey(t, m)
		m.run(t, "mkdir -p /usr/local/lib/saltweir")
		run(t, "/", "cp", "-R", s.weir.path("/usr/share/saltweir/salt"), m.path("/usr/local/lib/saltweir/salt"))
		write(t, m.path(linkConfig), example(t, "install.md", "module_dirs")+"  url: http://"+hostAddress+":4580\n")
		m.run(t, "systemctl restart salt-master")
	}
	await(t, "doctor to pass", func() bool { _, ok := s.weir.try(t, "saltweir doctor --config "+configFile); return ok })
	s.weir.types(t, "sudo saltweir doctor --config /etc/saltweir/saltweir.yaml\nsudo systemctl enable --now saltweir")
	s.weir.retypes(t, "sudo saltweir status", "up, caught up")
}

func (s *site) giveLinkKey(t *testing.T, m host) {
	run(t, "/", "install", "-m", "600", s.weir.path("/etc/saltweir/link.key"), m.path("/etc/salt/saltweir-link.key"))
}

func minionConfig(id, more string) string {
	return fmt.Sprintf("{id: %s, master: %s, enable_fqdns_grains: false, acceptance_wait_time: 1, sign_pub_messages: true, %s}", id, hostAddress, more)
}

func (s *site) addMinion(t *testing.T) {
	write(t, s.web4.path("/etc/salt/minion"), minionConfig("web4", ""))
	s.web4.run(t, "systemctl start salt-minion")
	s.weir.retypes(t, "saltweir events --type auth.pending", "192.0.2.44")
	shown := s.salt2.retypes(t, "salt-key -p web4", "PUBLIC KEY")
	contains(t, shown, s.web4.types(t, "cat /etc/salt/pki/minion/minion.pub"))
	s.salt2.answers(t, "", "salt-key -a web4", "Proceed?", `y\n`)
	s.weir.retypes(t, "saltweir minions web4", "1 present")
	s.salt1.retypes(t, "salt '*' test.ping", "True")
	s.weir.retypes(t, "sudo saltweir status", "SAFE")
}

func (s *site) runJob(t *testing.T) {
	s.salt2.run(t, "salt 'web*' state.apply")
	jid := regexp.MustCompile(`\d{20}`).FindString(s.weir.retypes(t, "saltweir jobs 'state.*'", "state.apply"))
	contains(t, s.weir.types(t, "saltweir job JID", "JID", jid), "web4")
	contains(t, s.weir.types(t, "saltweir events --type 'audit.*'"), "state.apply")
	for _, m := range []host{s.salt1, s.salt2} {
		m.retypes(t, "salt-run jobs.lookup_jid JID", "Succeeded: 1", "JID", jid)
	}
	contains(t, s.weir.types(t, `ssh "$(saltweir active --host)" "salt '*' test.ping"`), "True")
	contains(t, s.salt1.types(t, "salt-run saltweir.active"), "True")
	contains(t, s.salt2.types(t, "salt-run saltweir.active"), "False")
	for m, ran := range map[host]string{s.salt1: "ID: nightly", s.salt2: "ID: standby"} {
		write(t, m.path("/srv/salt/nightly.sls"), example(t, "operations.md", "nightly:"))
		contains(t, m.run(t, "salt-run state.orchestrate nightly"), ran)
	}
}

func (s *site) patchMaster(t *testing.T) {
	s.weir.types(t, example(t, "operations.md", "saltweir drain"))
	s.salt2.retypes(t, "salt '*' test.ping", "True")
	s.weir.types(t, example(t, "operations.md", "saltweir enable"))
	s.salt1.retypes(t, "salt '*' test.ping", "True")
	s.weir.types(t, "saltweir check /etc/saltweir/saltweir.yaml && saltweir reload\nsaltweir upgrade")
	s.salt1.run(t, "salt web4 cp.cache_files $(seq --separator , --format salt://file%g 40)") // requests to advise on
	s.weir.retypes(t, "saltweir advise --workers 2", "has enough workers")
}

func (s *site) monitor(t *testing.T) {
	s.weir.answers(t, "", "saltweir top", "q quits", "q")
	contains(t, s.weir.run(t, "timeout 2 "+written(t, "saltweir events --follow")+" || [ $? = 124 ]"), "web4")
	contains(t, s.weir.types(t, "journalctl -u saltweir -n 50"), "saltweir[")
	// ssh stays for as long as its input does.
	contains(t, s.web4.run(t, `{ curl --silent --retry 20 --retry-all-errors --retry-delay 1 --output /run/page localhost:4580; } | `+
		written(t, "ssh -L 4580:localhost:4580 HOST", "HOST", hostAddress)+"; cat /run/page"), "<title>")

	write(t, s.weir.path("/run/alertmanager.yml"), "{route: {receiver: none}, receivers: [name: none]}")
	s.weir.run(t, `prometheus-alertmanager --config.file /run/alertmanager.yml --storage.path /run/alerts --web.listen-address 127.0.0.1:9093 \
		--cluster.listen-address '' >/dev/null 2>&1 &
		echo 'alerts: {routes: [{type: alertmanager, url: "http://127.0.0.1:9093"}]}' >>`+configFile)
	await(t, "Alertmanager", func() bool { code, _ := s.weir.get("http://127.0.0.1:9093/-/ready"); return code == 200 })
	s.weir.types(t, example(t, "monitoring.md", "saltweir alert test"))
	_, alerts := s.weir.get("http://127.0.0.1:9093/api/v2/alerts")
	contains(t, alerts, "SaltweirTest")

	// Only the folders stand for Prometheus and Grafana.
	s.weir.run(t, "mkdir -p /etc/prometheus /etc/grafana/provisioning/dashboards /etc/grafana/provisioning/datasources")
	s.weir.types(t, squeeze(example(t, "monitoring.md", "sed ")))
	contains(t, s.weir.run(t, "promtool check rules /etc/prometheus/saltweir.rules.yml; cat /etc/prometheus/saltweir.rules.yml"),
		"https://wiki.example.org/saltweir/runbook#master_down")
	copies, _, _ := strings.Cut(example(t, "monitoring.md", "grafana-server"), "systemctl")
	s.weir.types(t, copies)
	s.weir.run(t, "test -s $(sed -n 's/ *path: //p' /etc/grafana/provisioning/dashboards/saltweir.yaml)/overview.json")

	s.weir.run(t, "sed -i '/^admin:/d' "+configFile+"; echo 'admin: 0.0.0.0:4580' >>"+configFile+"; saltweir upgrade")
	s.salt1.retypes(t, "salt-run saltweir.present", "web4")
	s.salt1.types(t, "salt-run saltweir.not_present")
}

func (s *site) lookAround(t *testing.T) {
	for command := range strings.Lines(`saltweir events
		saltweir events --type 'auth.*'
		saltweir events --type 'master.*'
		saltweir events --type 'operator.*'
		saltweir events --type master.health
		saltweir events --type auth.rejected
		saltweir minions --state absent
		saltweir traces slowest
		saltweir traces failed
		saltweir readiness --json
		saltweir readiness --check
		saltweir doctor
		saltweir drift
		saltweir forget '*' --absent-for 72h
		curl -s localhost:4580/api/v1/offenders`) {
		s.weir.types(t, strings.TrimSpace(command))
	}
	s.salt1.types(t, `systemctl status salt-master
		salt-run saltweir.link
		salt-run pillar.show_pillar ID
		salt-run fileserver.update
		salt '*' saltutil.refresh_pillar
		salt -b 50 '*' cmd.run 'salt-call test.ping'`, "ID", "web4")
}

// addMaster starts from a master that has run with a key of its own, and installs the engine from the file roots.
func (s *site) addMaster(t *testing.T) {
	m := s.salt3
	write(t, m.path("/etc/salt/master"), saltMaster)
	m.run(t, "systemctl start salt-master; mkdir -p /root/good /srv/salt")
	await(t, "salt3 to serve", func() bool { _, ok := s.weir.try(t, "saltweir doctor --master salt3.example.org"); return ok })
	m.run(t, `cd /root/good; scp salt1:/etc/salt/pki/master/master.pem .; `+written(t, "rsync -L")+` salt1:/etc/salt/pki/master/master.pub .
		scp 'salt1:/srv/salt/*' /srv/salt; cp -R `+top+`/deploy/salt/_runners `+top+`/deploy/salt/_engines /srv/salt`)
	m.types(t, example(t, "operations.md", "old-key"))
	m.types(t, "salt-run saltutil.sync_runners\nsalt-run saltutil.sync_engines")
	s.giveLinkKey(t, m)
	_, settings, _ := strings.Cut(example(t, "install.md", "module_dirs"), "\n")
	write(t, m.path(linkConfig), settings)
	m.run(t, "systemctl restart salt-master")

	s.weir.run(t, "cp -p "+configFile+" /run/two-masters.yaml; sed -i '/- salt2.example.org/{p;s/salt2/salt3/}' "+configFile)
	await(t, "doctor to pass", func() bool { _, ok := s.weir.try(t, "saltweir doctor --config "+configFile); return ok })
	s.weir.types(t, example(t, "operations.md", "saltweir doctor"))
	s.weir.retypes(t, "saltweir readiness --master salt3.example.org", " yes ")
	m.retypes(t, "salt '*' test.ping", "True")
	m.types(t, "salt-run saltweir.link")
	s.weir.run(t, "saltweir drain salt3.example.org; cp -p /run/two-masters.yaml "+configFile+"; saltweir reload")
	m.run(t, "systemctl stop salt-master")
}

// editor returns the setting for an editor that writes some lines to its file, by > or >>.
func (h host) editor(t *testing.T, redirect, lines string) string {
	write(t, h.path("/run/lines"), lines)
	h.run(t, `printf '#!/bin/sh\nfor file; do :; done; cat /run/lines `+redirect+`"$file"' | install /dev/stdin /usr/bin/scribe`)
	return "export EDITOR=scribe"
}

func (s *site) loosenService(t *testing.T) {
	h := s.other
	h.run(t, `install -d -o saltweir /srv/saltweir; sed -i '/^admin:/d; /^state_dir:/d' `+configFile+`
		printf 'admin: 127.0.0.1:80\nstate_dir: /srv/saltweir\n' >>`+configFile)
	looser := written(t, "ReadWritePaths=/srv/saltweir\nCapabilityBoundingSet=CAP_NET_BIND_SERVICE\nAmbientCapabilities=CAP_NET_BIND_SERVICE\n")
	h.answers(t, h.editor(t, ">", "[Service]\n"+looser), "systemctl edit saltweir")
	h.run(t, "systemctl start saltweir; curl --fail --silent localhost/api/v1/status; test -s /srv/saltweir/state.db")
	h.run(t, "systemctl stop saltweir")
}

func (s *site) secure(t *testing.T) {
	h := s.weir
	h.run(t, "cp -p "+configFile+" /run/open.yaml")
	write(t, h.path("/etc/salt/minion"), minionConfig("weir1.example.org", written(t, "source_address")+": "+weirAddress))
	h.run(t, "systemctl start salt-minion")
	s.salt1.retypes(t, "salt-key -p ID", "PUBLIC KEY", "ID", "weir1.example.org")
	s.salt1.run(t, "salt-key --yes --accept weir1.example.org")
	await(t, "the host's minion to know its master", func() bool { _, ok := h.try(t, "test -s /etc/salt/pki/minion/minion_master.pub"); return ok })
	h.answers(t, h.editor(t, ">>", example(t, "security.md", "identity:")), example(t, "security.md", "sudoedit"))
	await(t, "the masters to accept the identity", func() bool {
		status, _ := h.try(t, "saltweir status --json")
		return strings.Contains(status, `"accepted"`)
	})

	hash := regexp.MustCompile(`ops:(\S+)`).FindStringSubmatch(h.answers(t, "", "htpasswd -nBC 10 ops", "New password", `sesame\n`, "Re-type", `sesame\n`))[1]
	write(t, h.path("/etc/saltweir/web.yaml"), strings.Replace(example(t, "security.md", "basic_auth_users"), "$2y$10$...", hash, 1))
	write(t, h.path("/run/lines"), example(t, "security.md", "admin_web_config"))
	h.run(t, `cd /etc/saltweir; sed -i '/^admin:/d' saltweir.yaml; cat /run/lines >>saltweir.yaml
		openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=weir -addext subjectAltName=IP:`+hostAddress+` -keyout admin.key -out admin.crt
		chgrp saltweir admin.key; chmod 640 admin.key; systemctl restart saltweir`)
	const curl = "curl --silent --cacert /etc/saltweir/admin.crt --output /dev/null --write-out '%{http_code}' https://" + hostAddress + ":4580/ --user "
	equal(t, "the answer to the password", h.run(t, curl+"ops:sesame"), "200")
	equal(t, "the answer to another", h.run(t, curl+"ops:barley"), "401")
	contains(t, h.run(t, "SSL_CERT_FILE=/etc/saltweir/admin.crt saltweir active "+
		written(t, "--admin https://USER:PASSWORD@HOST:PORT", "USER", "ops", "PASSWORD", "sesame", "HOST", hostAddress, "PORT", "4580")), masterA)
	h.run(t, "cp -p /run/open.yaml "+configFile+"; systemctl restart saltweir")
}

func (s *site) pairUp(t *testing.T) {
	key := s.weir.types(t, "saltweir link-key")
	s.weir.run(t, "ip address delete "+hostAddress+"/24 dev eth0")
	for _, h := range []host{s.weir, s.other} {
		own := strings.NewReplacer()
		if h == s.other {
			own = strings.NewReplacer(weirAddress, otherAddress, otherAddress, weirAddress)
		}
		write(t, h.path("/etc/saltweir/link.key"), read(t, s.weir.path("/etc/saltweir/link.key")))
		write(t, h.path(configFile), example(t, "high-availability.md", "pools:"))
		h.types(t, example(t, "high-availability.md", "sysctl"))
		write(t, h.path("/etc/saltweir/pair.key"), key)
		write(t, h.path("/etc/saltweir/pair.yaml"), own.Replace(strings.Replace(read(t, h.path("/etc/saltweir/pair.yaml")), "# key_file", "key_file", 1)))
		h.types(t, example(t, "high-availability.md", "saltweir pair check"))
		await(t, "the first host to hold the address", func() bool { return strings.Contains(s.weir.run(t, "ip address"), hostAddress) })
	}
	const both = "2 present"
	s.weir.retypes(t, "saltweir minions", both)
	await(t, "both minions to answer", func() bool { _, ok := s.salt1.try(t, "salt '*' test.ping"); return ok })
	var said string
	defer func() { t.Log(said) }()
	await(t, "the other host to be ready", func() (ok bool) { said, ok = s.weir.try(t, written(t, "saltweir pair move")); return ok })
	contains(t, s.other.run(t, "ip address"), hostAddress)
	await(t, "both minions to answer again", func() bool { _, ok := s.salt1.try(t, "salt '*' test.ping"); return ok })
	s.other.retypes(t, "saltweir minions", both)
	s.salt1.retypes(t, "salt-run saltweir.present", "web4")
}

func (s *site) revoke(t *testing.T) {
	h := s.other // it has the address now
	s.salt2.answers(t, "", "salt-key -d web4", "Proceed?", `y\n`)
	await(t, "the key to go everywhere", func() bool { _, there := s.salt1.try(t, "test -e /etc/salt/pki/master/minions/web4"); return !there })
	s.web4.run(t, "systemctl stop salt-minion")
	h.retypes(t, "saltweir minions --state absent", "web4")
	h.types(t, "saltweir forget web4")

	const accepted = "ls /etc/salt/pki/master/minions | grep -c ^web || true"
	for i := range 20 {
		write(t, s.salt1.path(fmt.Sprint("/etc/salt/pki/master/minions_pre/web", 10+i)), s.lab.NewKey().Public)
	}
	s.salt1.run(t, "salt-key --yes --accept 'web??'")
	await(t, "the keys to reach the standby", func() bool { return s.salt2.run(t, accepted) == "20" })
	s.salt1.run(t, "salt-key --yes --delete 'web??'")
	s.salt1.retypes(t, "salt-run saltweir.disputes", "mass_deletion")
	s.salt1.types(t, "salt-run saltweir.settle '*'")
	await(t, "the keys to leave the standby", func() bool { return s.salt2.run(t, accepted) == "0" })
}

// TestDNF installs the rpm as the manual does. On Debian, rpm knows of no installed package, so an empty one stands for the base system.
func TestDNF(t *testing.T) {
	packages, tools := dist(t, newVersion), fetch(t, "dnf sudo")
	network := lab.NamespacesOnly(t)
	h := bootIn(t, network.Namespace("host"))
	write(t, h.path("/run/base.spec"), "Name: base\nVersion: 1\nRelease: 1\nSummary: base\nLicense: none\nBuildArch: noarch\n"+
		"Provides: system-release, util-linux, /bin/sh, /usr/sbin/useradd\n%description\n%files\n")
	write(t, h.path("/etc/rpm/macros"), "%_dbpath /var/lib/rpm\n")
	h.run(t, readersHost+"\n"+tools+`; mkdir /srv/clone; cp -R `+packages+` /srv/clone/dist
		rpmbuild -bb --define '_topdir /run/base' /run/base.spec; rpm --install /run/base/RPMS/noarch/*.rpm`)
	contains(t, h.answers(t, "cd /srv/clone", "sudo dnf install ./dist/saltweir-*.x86_64.rpm", "Is this ok", `y\n`), "saltweir init")
	equal(t, "its version", h.run(t, "runuser -u saltweir -- saltweir version"), "saltweir "+newVersion)
	h.run(t, "dnf --assumeyes remove saltweir; test ! -e /usr/bin/saltweir; test -e "+configFile)
}
