package handover

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// These take the exit of the process that they started for the end of the service.
var supervisors = []string{"tini", "tini-static", "docker-init", "podman-init", "catatonit", "dumb-init", "runsv", "s6-supervise", "supervisord"}

// MustStay reports whether this process's exit would end a container, or have a supervisor start a second saltweir.
func MustStay() bool {
	parent := parentName()
	// Only a unit of Type=notify can be told of another main process.
	return os.Getpid() == 1 || slices.Contains(supervisors, parent) || parent == "systemd" && os.Getenv("NOTIFY_SOCKET") == ""
}

func parentName() string {
	comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", os.Getppid()))
	return strings.TrimSpace(string(comm))
}

// leaveToSystemd has a process start as the child of systemd, if it is to become the unit's main process, and reports whether so.
// At a stop, systemd does not wait for a main process that it was given as another's child: SIGKILL follows SIGTERM at once.
func leaveToSystemd(attr *syscall.SysProcAttr) bool {
	// ProtectProc hides the name of process 1.
	inUnit := os.Getenv("INVOCATION_ID") != "" && (os.Getppid() == 1 || parentName() == "systemd")
	if !inUnit || os.Getenv("NOTIFY_SOCKET") == "" || MustStay() {
		return false
	}
	attr.Cloneflags |= syscall.CLONE_PARENT
	return true
}

// Adopt makes this process the parent of every later saltweir, as each one's own parent exits.
func Adopt() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// Keep stands in for whichever saltweir serves: it passes signals on to it, and returns its exit code.
func (s *Successor) Keep(stop, hangup <-chan os.Signal) int {
	code := make(chan int, 1)
	go func() { code <- s.outlive() }()
	for {
		var caught os.Signal
		select {
		case last := <-code:
			return last
		case caught = <-stop:
		case caught = <-hangup:
		}
		for _, pid := range heirs(os.Args[1:]) {
			_ = syscall.Kill(pid, caught.(syscall.Signal))
		}
	}
}

func (s *Successor) outlive() int {
	<-s.exited
	status := s.cmd.ProcessState.Sys().(syscall.WaitStatus)
	// A process's children are this one's by the time that it can be waited for.
	for {
		options := 0
		if len(heirs(os.Args[1:])) == 0 {
			options = syscall.WNOHANG
		}
		var next syscall.WaitStatus
		if pid, err := syscall.Wait4(-1, &next, options, nil); pid <= 0 && !errors.Is(err, syscall.EINTR) {
			break
		}
		status = cmp.Or(status, next)
	}
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// heirs lists the descendants of this process that run with these arguments. PID 1 is given other orphans too.
func heirs(args []string) []int {
	// A search misses a process whose parent exits in the middle of it, and the next one then finds it.
	return slices.Compact(slices.Sorted(slices.Values(append(searchHeirs(args), searchHeirs(args)...))))
}

// searchHeirs goes through every descendant, since one that has handed over may still
// be there as the parent of the next, and shows no arguments while it exits.
func searchHeirs(args []string) []int {
	children := map[int][]int{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		status, _ := os.ReadFile(folder + "/status")
		_, rest, _ := bytes.Cut(status, []byte("\nPPid:"))
		var parent int
		_, _ = fmt.Sscan(string(rest), &parent)
		pid, _ := strconv.Atoi(filepath.Base(folder))
		children[parent] = append(children[parent], pid)
	}
	pids := children[os.Getpid()]
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	ending := []byte("\x00" + strings.Join(args, "\x00") + "\x00")
	return slices.DeleteFunc(pids, func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return !bytes.HasSuffix(line, ending)
	})
}
