//go:build integration

package lab

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The scenarios take it that Salt works in the lab. This shows that it does
// with no saltweir in between, so that a failure can be laid at the right door.
func TestSaltWorksWithoutSaltweir(t *testing.T) {
	t.Parallel()
	for _, salt := range []Salt{{V3008, ZeroMQ}, {V3006, ZeroMQ}, {V3007, TCP}} {
		t.Run(salt.String(), func(t *testing.T) {
			t.Parallel()
			l := New(t, salt)
			master := l.Master("a")
			minion := l.Minion("web", master.Addr)
			l.Module("modules/greeter.py", "def greet() -> str:\n    return __pillar__['greeting']\n")
			l.Pillar("lab.sls", "greeting: hello\n")
			l.Start(master)
			l.Start(minion)
			master.Reach(minion)

			if got := master.Run(minion, "test.version"); got != salt.Version {
				t.Errorf("the minion runs Salt %v", got)
			}
			if got := master.Run(minion, "greeter.greet"); got != "hello" {
				t.Errorf("a custom module read %v from the pillar, want hello", got)
			}
			for _, command := range []string{"_auth", "_pillar", "_return"} {
				if !slices.Contains(master.Requests(), command) {
					t.Errorf("the master's requests %v lack %s", master.Requests(), command)
				}
			}
			want := []string{master.port("publish_port"), master.port("ret_port")}
			if got := listeners(l, master.Process, minion.Process); !slices.Equal(got, want) {
				t.Errorf("the daemons listen on %v, want only %v", got, want)
			}
		})
	}
}

// listeners returns the TCP addresses on which the trees of daemons listen.
func listeners(l *Lab, daemons ...*Process) []string {
	owned := map[string]bool{}
	for _, daemon := range daemons {
		for _, p := range tree([]int{daemon.PID()}) {
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.pid))
			for _, descriptor := range descriptors {
				target, _ := os.Readlink(descriptor)
				owned[target] = true
			}
		}
	}
	var found []string
	tables, _ := filepath.Glob("/proc/net/tcp*")
	for _, table := range tables {
		text, err := os.ReadFile(table)
		l.check(err)
		for _, line := range lines(string(text))[1:] {
			const local, state, inode, listening = 1, 3, 9, "0A"
			fields := strings.Fields(line)
			if fields[state] != listening || !owned["socket:["+fields[inode]+"]"] {
				continue
			}
			var ip uint32
			var port uint16
			if _, err := fmt.Sscanf(fields[local], "%8x:%x", &ip, &port); err != nil {
				found = append(found, "IPv6 "+fields[local])
				continue
			}
			found = append(found, fmt.Sprint(net.IP(binary.NativeEndian.AppendUint32(nil, ip)), ":", port))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestSyndicPassesAJobDown(t *testing.T) {
	t.Parallel()
	l := New(t, Salt{V3008, ZeroMQ})
	top, below := l.Master("top"), l.Master("below")
	top.Settings["order_masters"] = true
	syndic, minion := l.Syndic("syndic", below, top.Addr), l.Minion("web", below.Addr)
	l.Start(top, below)
	l.Start(syndic, minion)
	top.Reach(minion)
}

const victimVariable = "SALTWEIR_LAB_VICTIM"

func TestDaemonsDieWithTheTestBinary(t *testing.T) {
	if os.Getenv(victimVariable) != "" {
		beVictim(t)
		return
	}
	t.Parallel()
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	// A cache folder of its own gives it a lock of its own.
	victim.Env = append(os.Environ(), victimVariable+"=1", "XDG_CACHE_HOME="+t.TempDir(), "TMPDIR="+t.TempDir())
	l := &Lab{t: t}
	_, err := victim.StdinPipe()
	l.check(err)
	stdout, err := victim.StdoutPipe()
	l.check(err)
	l.check(victim.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	var group int
	_, err = fmt.Sscan(line, &group)
	members := len(tree([]int{group}))
	l.check(victim.Process.Kill())
	_ = victim.Wait() // it was killed
	if err != nil || members != 3 {
		t.Fatalf("the victim said %q, a group of %d processes; want 3", strings.TrimSpace(line), members)
	}
	l.Eventually("the frozen daemon and its workers to end", func() bool { return len(tree([]int{group})) == 0 })
}

// beVictim starts and freezes a stand-in for a daemon with two workers, prints
// its group, and waits to be killed.
func beVictim(t *testing.T) {
	l := &Lab{t: t, Dir: t.TempDir(), logs: t.TempDir()}
	var err error
	l.host, err = claimHost()
	l.check(err)
	ended := l.newProcess("ended")
	ended.spawn(exec.Command("sleep", "300"))
	daemon := l.newProcess("daemon")
	daemon.spawn(exec.Command("sh", "-c", "sleep 300 & sleep 300 & echo started; wait"))
	daemon.AwaitLog("started")
	ended.Kill()
	daemon.Freeze()
	fmt.Println(daemon.PID())
	_, _ = io.Copy(io.Discard, os.Stdin)
}
