//go:build deploy

package install

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// host is a throwaway copy of this machine, with a systemd of its own.
type host struct {
	pid     string
	network *lab.Namespace // nil if it has the machine's
}

// boot starts a host that shares the machine's network, so that a lab's daemons reach it on loopback.
func boot(t *testing.T) host {
	t.Helper()
	return bootIn(t, nil)
}

func bootIn(t *testing.T, network *lab.Namespace) host {
	t.Helper()
	if os.Getuid() != 0 {
		t.Fatal("this test makes namespaces and mounts; run it as root")
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "boot.log"))
	check(t, err)
	defer log.Close()
	cmd := exec.Command("sh", "testdata/boot.sh")
	if network != nil {
		cmd = exec.Command("nsenter", "--target", network.ID(), "--net", "sh", "testdata/boot.sh", "own-network")
	}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWCGROUP | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UseCgroupFD: true, CgroupFD: newCgroup(t), Setsid: true, Pdeathsig: syscall.SIGKILL,
	}
	// Pdeathsig comes when the starting thread ends, and Namespace.Do ends threads. So this one is kept from it.
	started, over := make(chan error), make(chan struct{})
	t.Cleanup(func() { close(over) })
	go func() {
		runtime.LockOSThread()
		started <- cmd.Start()
		<-over
	}()
	check(t, <-started)
	h := host{fmt.Sprint(cmd.Process.Pid), network}
	t.Cleanup(func() {
		if t.Failed() {
			tail, _ := try(t, "/", "tail", "-n", "40", log.Name(), h.path("/run/services.log"))
			t.Log(tail)
		}
		_ = cmd.Process.Kill() // the namespace's other processes die with it
		_ = cmd.Wait()
	})
	// Nothing may run in it before the mounts are in place, or it would change the real host.
	await(t, "systemd to start", func() bool {
		stat := read(t, "/proc/"+h.pid+"/stat")
		if strings.Contains(stat, ") Z ") {
			t.Fatal("the throwaway host did not boot; it needs Debian's systemd, and overlayfs")
		}
		if !strings.Contains(stat, "(systemd)") {
			return false
		}
		_, ok := h.try(t, "systemctl is-active multi-user.target")
		return ok
	})
	return h
}

// newCgroup makes a cgroup below this process's own, and returns a descriptor of it.
func newCgroup(t *testing.T) int {
	t.Helper()
	mount := run(t, "/", "findmnt", "--first-only", "--noheadings", "--types", "cgroup2", "--output", "TARGET")
	_, own, _ := strings.Cut("\n"+read(t, "/proc/self/cgroup"), "\n0::")
	dir, err := os.MkdirTemp(mount+strings.TrimSpace(own), "saltweir-test")
	check(t, err)
	folder, err := os.Open(dir)
	check(t, err)
	t.Cleanup(func() {
		folder.Close()
		var groups []string
		check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		}))
		for _, group := range slices.Backward(groups) {
			await(t, group+" to empty", func() bool { return os.Remove(group) == nil })
		}
	})
	return int(folder.Fd())
}

func (h host) enter(script string) []string {
	return []string{"nsenter", "--target", h.pid, "--mount", "--net", "--pid", "--uts", "--ipc",
		"env", "-i", "PATH=/usr/sbin:/usr/bin", "LANG=C.UTF-8", "HOME=/tmp", "sh", "-ec", script}
}

func (h host) try(t *testing.T, script string) (output string, ok bool) {
	t.Helper()
	return try(t, "/", h.enter(script)...)
}

func (h host) run(t *testing.T, script string) string {
	t.Helper()
	return run(t, "/", h.enter(script)...)
}

// fail runs a script that must fail.
func (h host) fail(t *testing.T, script string) string {
	t.Helper()
	output, ok := h.try(t, script)
	if ok {
		t.Fatalf("%s succeeded:\n%s", script, output)
	}
	return output
}

// path returns the name by which the test reaches one of the host's files.
func (h host) path(name string) string { return "/proc/" + h.pid + "/root" + name }

func (h host) service(t *testing.T, property string) string {
	t.Helper()
	return h.run(t, "systemctl show --value --property "+property+" saltweir")
}

// get asks for a URL from within the host's network. The code is 0 if nothing answered.
func (h host) get(url string) (code int, body string) {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, address string) (conn net.Conn, err error) {
			h.network.Do(func() { conn, err = net.DialTimeout(network, address, 10*time.Second) })
			return conn, err
		},
	}}
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a part of it fails the caller's check
	return response.StatusCode, string(text)
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(lab.Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain for %s", lab.Patience, what)
		}
	}
}
