//go:build deploy

package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// manual is every page, with each run of spaces and each continued line made one space.
var manual = sync.OnceValue(func() string {
	pages, _ := filepath.Glob(top + "/docs/*.md")
	var all []byte
	for _, page := range append(pages, top+"/README.md") {
		text, _ := os.ReadFile(page) // a page that is missing fails the search for its commands
		all = append(all, text...)
	}
	return squeeze(string(all))
})

func squeeze(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(text, "\\\n", "")), " ")
}

// written returns a script whose every line the manual has. fill has pairs of a placeholder and what stands for it.
func written(t *testing.T, script string, fill ...string) string {
	t.Helper()
	for line := range strings.Lines(script) {
		if !strings.Contains(manual(), squeeze(line)) {
			t.Errorf("the manual does not say: %s", line)
		}
	}
	return strings.NewReplacer(fill...).Replace(script)
}

// example returns the first code block of a page that holds a text, without its indent.
func example(t *testing.T, page, text string) string {
	t.Helper()
	for _, block := range regexp.MustCompile("(?ms)^( *)```\\w*\n(.*?)^ *```").FindAllStringSubmatch(read(t, top+"/docs/"+page), -1) {
		if strings.Contains(block[2], text) {
			return regexp.MustCompile("(?m)^"+block[1]).ReplaceAllString(block[2], "")
		}
	}
	t.Fatalf("%s has no block with %q", page, text)
	return ""
}

// types runs commands of the manual, which must succeed. `go test -v` shows what they print.
func (h host) types(t *testing.T, script string, fill ...string) string {
	t.Helper()
	output, ok := h.try(t, written(t, script, fill...))
	t.Logf("$ %s\n%s", script, output)
	if !ok {
		t.Errorf("%s failed", script)
	}
	return output
}

// retypes runs a command of the manual until it prints a text, whatever its exit code.
func (h host) retypes(t *testing.T, command, text string, fill ...string) (output string) {
	t.Helper()
	defer func() { t.Logf("$ %s\n%s", command, output) }()
	script := written(t, command, fill...)
	await(t, command+" to say "+text, func() bool { output, _ = h.try(t, script); return strings.Contains(output, text) })
	return output
}

// answers runs commands of the manual in a terminal. dialogue has pairs of a prompt and the keys to press at it.
func (h host) answers(t *testing.T, before, command string, dialogue ...string) string {
	t.Helper()
	write(t, h.path("/run/command"), "stty columns 160 rows 50\n"+before+"\n"+written(t, command))
	typist := ": >/run/screen; {\n"
	for pair := range slices.Chunk(dialogue, 2) {
		typist += fmt.Sprintf(`timeout 60 sh -c 'until grep -qF "%s" /run/screen; do sleep 0.1; done'; printf '%s'`+"\n", pair[0], pair[1])
	}
	output := h.run(t, typist+`true; } |
		TERM=xterm timeout 90 script --quiet --flush --return --command 'sh -e /run/command' /dev/null >/run/screen || { cat /run/screen; exit 1; }
		cat /run/screen`)
	t.Logf("$ %s\n%s", command, output)
	return output
}

// fetch downloads Debian packages, and returns a script that installs them in a host without starting their services.
func fetch(t *testing.T, packages string) string {
	t.Helper()
	debs := t.TempDir()
	check(t, os.Mkdir(debs+"/partial", 0o755))
	install := "apt-get install -qq --no-install-recommends -o Dir::Cache::archives=" + debs + " " + packages
	run(t, "/", "sh", "-c", install+" --download-only -o Debug::NoLocking=1")
	return `printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
		DEBIAN_FRONTEND=noninteractive ` + install + ` --no-download -o Dpkg::Options::=--no-triggers
		rm /usr/sbin/policy-rc.d`
}

// A reader writes in more folders than a package does, and reads a journal.
const readersHost = `mkdir -p /run/layers/root/upper /run/layers/root/work
	mount -t overlay -o lowerdir=/root,upperdir=/run/layers/root/upper,workdir=/run/layers/root/work overlay /root
	mkdir -p /root/.ssh; mount -t tmpfs -o mode=700 ssh /root/.ssh; mount -t tmpfs -o mode=755 srv /srv
	mount --bind /proc/sys/net /proc/sys/net; mount -o remount,bind,rw /proc/sys/net
	echo 'nameserver 127.0.0.1' >/run/resolv.conf; mount --bind /run/resolv.conf /etc/resolv.conf
	{ echo 127.0.0.1 localhost $(uname -n); for n in 1 2 3; do echo 192.0.2.1$n salt$n.example.org salt$n; done; } >/run/hosts
	mount --bind /run/hosts /etc/hosts
	printf '[Journal]\nStorage=volatile\nAudit=no\nReadKMsg=no\n' >/etc/systemd/journald.conf; systemd-machine-id-setup
	printf '[Unit]\nDefaultDependencies=no\n[Service]\nType=notify\nExecStart=/usr/lib/systemd/systemd-journald\n' >/etc/systemd/system/journal.service
	mkdir /etc/systemd/system/saltweir.service.d; printf '[Service]\nStandardOutput=journal\n' >/etc/systemd/system/saltweir.service.d/log.conf
	systemctl daemon-reload; systemctl start journal`

// bootOn starts a host whose eth0 is on a namespace's bridge.
func bootOn(t *testing.T, l *lab.Lab, bridge *lab.Namespace, address string) host {
	t.Helper()
	h := bootIn(t, l.Namespace(address))
	bridge.Shell(`ip link add name "$1" type veth peer name eth0 netns "$2"; ip link set dev "$1" master br0 up`, address, h.network.ID())
	h.run(t, "ip address add "+address+"/24 dev eth0; ip link set eth0 up\n"+readersHost)
	return h
}

// installSalt gives a host Salt's commands and services.
func (h host) installSalt(t *testing.T, l *lab.Lab) {
	t.Helper()
	h.run(t, fmt.Sprintf(`for name in salt salt-call salt-key salt-run salt-master salt-minion; do
			printf '#!/bin/sh\nexec %%s %%s "$@"\n' '%s' $name | install /dev/stdin /usr/bin/$name
		done
		for name in salt-master salt-minion; do printf '[Service]\nExecStart=/usr/bin/%%s\n' $name >/etc/systemd/system/$name.service; done
		systemctl daemon-reload`, l.Python()+" "+top+"/test/lab/python/launch.py"))
}
