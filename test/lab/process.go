package lab

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Process is a daemon or a command, with all the processes that it starts.
type Process struct {
	// Env holds further NAME=VALUE pairs for its next start. It inherits only
	// PATH, so that no OTEL_* or HTTP_PROXY of the user's sends it elsewhere.
	Env []string
	// Namespace, if set, is where it runs. A Master there needs an Addr of that
	// namespace. It is not for a Proxy, whose admin port the lab would not reach.
	Namespace *Namespace

	lab      *Lab
	name     string
	python   string        // has the release of Salt that it runs
	cmd      *exec.Cmd     // nil while it is not running
	group    int           // of all its processes
	exited   chan struct{} // closed once cmd has been waited for
	mayExit  bool
	logStart int // where in the log the latest start begins
}

func (l *Lab) newProcess(name string) *Process {
	l.t.Helper()
	if slices.ContainsFunc(l.processes, func(p *Process) bool { return p.name == name }) {
		l.t.Fatalf("the lab already has a %s", name)
	}
	p := &Process{lab: l, name: name, python: l.python}
	l.processes = append(l.processes, p)
	return p
}

// spawn starts cmd in a process group of its own. Its output goes to the log,
// unless cmd says otherwise.
func (p *Process) spawn(cmd *exec.Cmd) {
	l := p.lab
	l.t.Helper()
	if p.cmd != nil {
		l.t.Fatalf("%s is already running", p.name)
	}
	p.logStart = len(p.Log())
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	l.check(err)
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.Stderr = log
	cmd.Dir = l.Dir
	p.Namespace.enter(cmd)
	cmd.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.Dir, "TMPDIR=" + l.Dir, "LANG=C.UTF-8"}, l.env, p.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	l.check(cmd.Start())
	exited := make(chan struct{})
	p.cmd, p.group, p.exited, p.mayExit = cmd, cmd.Process.Pid, exited, false
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(exited)
	}()
	_, err = fmt.Fprintln(l.host.janitor, "+", cmd.Process.Pid)
	l.check(err)
}

// PID returns the id of the first process, or of the one to which that has handed over.
func (p *Process) PID() int {
	p.lab.t.Helper()
	if p.cmd == nil {
		p.lab.t.Fatalf("%s is not running", p.name)
	}
	return p.cmd.Process.Pid
}

func (p *Process) groupID() int {
	p.lab.t.Helper()
	p.PID() // which fails the test if it is not running
	return p.group
}

// Running reports whether the first process has been started and has not exited.
func (p *Process) Running() bool {
	if p.cmd == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *Process) crashed() bool { return p.cmd != nil && !p.mayExit && !p.Running() }

// Kill ends the whole tree with SIGKILL, and waits until its ports are free.
func (p *Process) Kill() {
	p.lab.t.Helper()
	p.lab.check(p.kill())
}

func (p *Process) kill() error {
	if p.cmd == nil {
		return nil
	}
	group := p.group
	groups := signalTree(group, syscall.SIGKILL)
	<-p.exited
	p.cmd = nil
	deadline := time.Now().Add(Patience)
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for len(tree(groups)) > 0 {
		if now := <-poll.C; now.After(deadline) {
			return fmt.Errorf("processes of %s outlived SIGKILL: %v", p.name, tree(groups))
		}
	}
	_, err := fmt.Fprintln(p.lab.host.janitor, "-", group)
	return err
}

// Freeze stops the whole tree with SIGSTOP. Its connections stay open, and the
// kernel still accepts new ones.
func (p *Process) Freeze() {
	p.lab.t.Helper()
	groups := signalTree(p.groupID(), syscall.SIGSTOP)
	// A parent that waits in vfork for its stopped child stays in state D.
	p.lab.Eventually(p.name+" to freeze", func() bool {
		return !slices.ContainsFunc(tree(groups), func(q proc) bool { return q.state != "T" && q.state != "D" })
	})
}

// Thaw lets a frozen tree go on.
func (p *Process) Thaw() {
	p.lab.t.Helper()
	signalTree(p.groupID(), syscall.SIGCONT)
}

// Terminate sends SIGTERM to the first process, and does not wait.
func (p *Process) Terminate() {
	p.lab.t.Helper()
	p.mayExit = true
	p.lab.check(syscall.Kill(p.PID(), syscall.SIGTERM))
}

// Signal sends a signal to the process group and does not wait, which keeps
// the lab's own work out of a measurement. After SIGKILL, still call Kill.
func (p *Process) Signal(signal syscall.Signal) {
	p.lab.t.Helper()
	p.mayExit = p.mayExit || signal == syscall.SIGKILL
	p.lab.check(syscall.Kill(-p.groupID(), signal))
}

// Wait waits for the first process to exit, kills what it left behind, and
// returns its exit code: -1 if a signal ended it.
func (p *Process) Wait() int {
	p.lab.t.Helper()
	p.mayExit = true
	p.lab.Eventually(fmt.Sprintf("%s (pid %d) to exit", p.name, p.PID()), func() bool { return !p.Running() })
	code := p.cmd.ProcessState.ExitCode()
	p.Kill()
	return code
}

// Children returns the ids of the tree's processes whose title holds a text,
// such as a master's "MWorker-".
func (p *Process) Children(title string) []int {
	p.lab.t.Helper()
	var pids []int
	for _, q := range tree([]int{p.groupID()}) {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", q.pid)) // it may just have ended
		if bytes.Contains(line, []byte(title)) {
			pids = append(pids, q.pid)
		}
	}
	return pids
}

// RSS returns the bytes of memory that the first process has resident.
func (p *Process) RSS() int64 {
	p.lab.t.Helper()
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID()))
	p.lab.check(err)
	var size, resident int64
	_, err = fmt.Sscan(string(statm), &size, &resident)
	p.lab.check(err)
	return resident * int64(os.Getpagesize())
}

func (p *Process) logPath() string {
	return filepath.Join(p.lab.logs, strings.ReplaceAll(p.name, " ", "-")+".log")
}

// Log returns all that it has logged, over all its starts.
func (p *Process) Log() string {
	p.lab.t.Helper()
	text, err := os.ReadFile(p.logPath())
	if !errors.Is(err, fs.ErrNotExist) {
		p.lab.check(err)
	}
	return string(text)
}

// Logged returns the lines since its latest start that hold all of texts.
func (p *Process) Logged(texts ...string) []string {
	p.lab.t.Helper()
	return slices.DeleteFunc(lines(p.Log()[p.logStart:]), func(line string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) })
	})
}

// AwaitLog waits until Logged finds a line, and returns the first.
func (p *Process) AwaitLog(texts ...string) string {
	p.lab.t.Helper()
	var found []string
	p.lab.Eventually(fmt.Sprintf("%s to log %q", p.name, texts), func() bool {
		found = p.Logged(texts...)
		return len(found) > 0
	})
	return found[0]
}

// tail returns the end of the log, less the detail that Salt's masters log for
// the sake of Master.Requests.
func (p *Process) tail() string {
	kept := slices.DeleteFunc(lines(p.Log()), func(line string) bool {
		return strings.Contains(line, " TRACE salt.") || strings.Contains(line, " DEBUG salt.")
	})
	return strings.Join(kept[max(0, len(kept)-40):], "\n")
}
