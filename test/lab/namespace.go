package lab

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Namespace is a host with a network and mounts of its own. It has no name in
// the system, so it vanishes with its last process, when the lab ends. It
// starts with only a loopback interface.
type Namespace struct{ anchor *Process }

// Namespace makes a namespace, which takes root.
func (l *Lab) Namespace(name string) *Namespace {
	l.t.Helper()
	if os.Geteuid() != 0 {
		l.t.Fatal("only root can make network namespaces; run this test with sudo")
	}
	for program, pkg := range map[string]string{"unshare": "util-linux", "nsenter": "util-linux", "ip": "iproute2"} {
		if _, err := exec.LookPath(program); err != nil {
			l.t.Fatalf("%v; install %s", err, pkg)
		}
	}
	n := &Namespace{l.newProcess("namespace " + name)}
	n.anchor.spawn(exec.Command("unshare", "--net", "--mount", "--propagation", "private", "sh", "-c", "echo inside; exec sleep infinity"))
	// Until then, to enter it would be to change the machine itself.
	n.anchor.AwaitLog("inside")
	n.Shell("ip link set lo up")
	return n
}

// ID names the namespace to `ip link ... netns`.
func (n *Namespace) ID() string { return strconv.Itoa(n.anchor.PID()) }

// Path returns a path by which the test reaches one of the namespace's files.
func (n *Namespace) Path(path string) string { return "/proc/" + n.ID() + "/root" + path }

// Shell runs a script in the namespace, which must succeed, and returns its output.
func (n *Namespace) Shell(script string, args ...string) string {
	l := n.anchor.lab
	l.t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	n.enter(cmd)
	output, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("in %s: %s: %v\n%s", n.anchor.name, script, err, output)
	}
	return string(output)
}

// Program is any command, as a daemon in a namespace.
type Program struct {
	*Process
	Args []string
}

// Program describes a daemon.
func (n *Namespace) Program(name string, args ...string) *Program {
	n.anchor.lab.t.Helper()
	p := &Program{n.anchor.lab.newProcess(name), args}
	p.Namespace = n
	return p
}

// Launch starts the program.
func (p *Program) Launch() {
	p.lab.t.Helper()
	// The namespace may have programs that the machine lacks, so nsenter does the looking.
	p.spawn(&exec.Cmd{Args: p.Args})
}

// enter has cmd run in the namespace, or where it is if n is nil. nsenter
// replaces itself, so the command keeps its process id.
func (n *Namespace) enter(cmd *exec.Cmd) {
	if n == nil {
		return
	}
	if !n.anchor.Running() {
		n.anchor.lab.t.Fatalf("%s is gone", n.anchor.name) // and its id may be another process's
	}
	wrapped := exec.Command("nsenter", slices.Concat([]string{"--target", n.ID(), "--net", "--mount", "--"}, cmd.Args)...)
	cmd.Path, cmd.Args, cmd.Err = wrapped.Path, wrapped.Args, wrapped.Err
}

// Do calls f in the namespace's network, or in the machine's if n is nil. A
// socket that f itself opens stays there. f must not fail the test.
func (n *Namespace) Do(f func()) {
	if n == nil {
		f()
		return
	}
	l := n.anchor.lab
	l.t.Helper()
	network, err := os.Open("/proc/" + n.ID() + "/ns/net")
	l.check(err)
	defer network.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		if err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- fmt.Errorf("entering %s: %w", n.anchor.name, err)
			return
		}
		f()
		done <- nil
	}()
	l.check(<-done)
}
