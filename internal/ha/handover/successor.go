package handover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// How long the new process may take over each step. Minions wait only during the second.
var (
	readyWithin   = 15 * time.Second
	commitWithin  = 3 * time.Second
	servingWithin = 10 * time.Second
)

const (
	commitPerFile  = 100 * time.Microsecond
	recordedWithin = 5 * time.Second
	// lastWords is how long a process that has closed its end may take to exit by itself.
	lastWords   = 200 * time.Millisecond
	maxSaid     = 500
	siblingPoll = 50 * time.Millisecond
)

// ErrNoVersion says that the two have no version of the handover in common.
var ErrNoVersion = errors.New("restart saltweir instead")

// Successor is the new process, as the old one sees it. Each method that fails has ended it.
type Successor struct {
	Release string
	PID     int

	cmd    *exec.Cmd
	wire   wire
	deaf   bool          // wire is shut for reading
	said   firstBytes    // on its stderr, until the commit
	exited chan struct{} // closed once it has been waited for
}

// Offer is what the old process can give while it still serves.
type Offer struct {
	Path    string   // of the binary
	Args    []string // without the binary's name
	Release string   // of the old process
	Body    any
	Files   []int
}

// Start runs the binary, and returns once it is ready to take over. The end of ctx calls the handover off.
func Start(ctx context.Context, o Offer) (*Successor, error) {
	s, err := launch(o.Path, o.Args)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s cannot be started: %w", o.Path, cause.Err)
	} else if err != nil {
		return nil, fmt.Errorf("%s cannot be started: %w", o.Path, err)
	}
	defer s.allow(ctx, readyWithin)()
	var h hello
	if _, err := s.wire.receive(kindHello, &h); err != nil {
		return nil, s.fail(ctx, err, "before it answered, so it is broken, or too old to take over")
	}
	s.Release, s.PID = h.Release, h.PID
	common := slices.DeleteFunc(slices.Clone(versions), func(v int) bool { return !slices.Contains(h.Versions, v) })
	if len(common) == 0 {
		s.kill()
		return nil, fmt.Errorf("%s is release %s, which speaks the handover in versions %v, and the running %s speaks %v; %w",
			o.Path, h.Release, h.Versions, o.Release, versions, ErrNoVersion)
	}
	err = s.wire.send(kindOffer, offer{slices.Max(common), o.Release, o.Path, syscall.Getpgrp(), o.Body}, o.Files...)
	if err == nil {
		_, err = s.wire.receive(kindReady, nil)
	}
	if err != nil {
		return nil, s.fail(ctx, err, "while it was starting")
	}
	return s, nil
}

func launch(path string, args []string) (*Successor, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(fds[1]), "handover")
	defer theirs.Close()
	s := &Successor{cmd: exec.Command(path, args...), exited: make(chan struct{})}
	if s.wire, err = newWire(os.NewFile(uintptr(fds[0]), "handover")); err != nil {
		return nil, err
	}
	// WATCHDOG_PID names this process, and would keep the next from feeding systemd's watchdog.
	s.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "WATCHDOG_PID=") }), variable+"=1")
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.ExtraFiles, s.cmd.WaitDelay = os.Stdout, &s.said, []*os.File{theirs, os.Stderr}, lastWords
	// It has a group of its own until the commit, so that whatever a broken one starts ends with it.
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	sibling := leaveToSystemd(s.cmd.SysProcAttr)
	if err := s.cmd.Start(); err != nil {
		return nil, errors.Join(err, s.wire.Close())
	}
	go func() {
		for sibling && s.cmd.Process.Signal(syscall.Signal(0)) == nil {
			time.Sleep(siblingPoll)
		}
		_ = s.cmd.Wait() // the outcome is in cmd.ProcessState, except a sibling's, which only its parent learns
		close(s.exited)
	}()
	return s, nil
}

// Give sends the state. If it returns nil, the new process serves. If not, that one has touched nothing.
func (s *Successor) Give(ctx context.Context, state any, files []int) error {
	stop := s.allow(ctx, commitWithin+time.Duration(len(files))*commitPerFile)
	err := s.wire.send(kindState, state, files...)
	if err == nil {
		_, err = s.wire.receive(kindCommit, nil)
	}
	if stop(); errors.Is(err, os.ErrDeadlineExceeded) {
		_, s.deaf = s.wire.CloseRead(), true
		_ = s.wire.SetReadDeadline(time.Time{})
		if _, late := s.wire.receive(kindCommit, nil); late == nil {
			return nil
		}
	}
	if err != nil {
		return s.fail(ctx, err, "while it was taking over")
	}
	return nil
}

// Await returns once the new process has been seen to serve.
func (s *Successor) Await() error {
	ctx := context.Background()
	defer s.allow(ctx, servingWithin)()
	_, err := s.wire.receive(kindServing, nil)
	// After a commit at the last moment it cannot be heard, so it is enough that it lives.
	if err == nil || s.deaf && !s.endsWithin(time.Second) {
		return nil
	}
	return s.fail(ctx, err, "just after it had taken over")
}

// Close tells the new process that the state folder is its own, and gives it a moment to record the upgrade there.
func (s *Successor) Close() {
	defer s.wire.Close()
	_, _ = s.wire.CloseWrite(), s.wire.SetDeadline(time.Now().Add(recordedWithin))
	_, _ = io.Copy(io.Discard, s.wire.UnixConn)
}

// Cancel ends a new process that has been given no state.
func (s *Successor) Cancel() { s.kill() }

// allow bounds a step, until the function that it returns is called.
func (s *Successor) allow(ctx context.Context, d time.Duration) (stop func()) {
	_ = s.wire.SetDeadline(time.Now().Add(d))
	cut := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() { _ = s.wire.SetDeadline(time.Now()); close(cut) })
	return func() {
		if !unwatch() {
			<-cut
		}
	}
}

func (s *Successor) endsWithin(d time.Duration) bool {
	select {
	case <-s.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// kill reports whether the process is gone. One that waits for a disk may not be, but it will run no more.
func (s *Successor) kill() bool {
	_ = s.wire.Close()
	if s.PID > 0 && !s.endsWithin(0) {
		_ = syscall.Kill(s.PID, syscall.SIGKILL)
	}
	_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL)
	return s.endsWithin(time.Second)
}

func (s *Successor) fail(ctx context.Context, err error, when string) error {
	hung := errors.Is(err, os.ErrDeadlineExceeded)
	ended := !hung && s.endsWithin(2*lastWords)
	said := ""
	if s.kill() {
		said = strings.TrimPrefix(strings.Join(strings.Fields(string(s.said)), " "), "saltweir: ")
	}
	if said != "" {
		said = "; it said: " + said
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("saltweir is stopping")
	case hung:
		return fmt.Errorf("%s hung %s%s", s.cmd.Path, when, said)
	case ended && s.cmd.ProcessState == nil:
		return fmt.Errorf("%s ended %s%s", s.cmd.Path, when, said)
	case ended:
		return fmt.Errorf("%s ended (%s) %s%s", s.cmd.Path, s.cmd.ProcessState, when, said)
	default:
		return fmt.Errorf("%s broke off (%w) %s%s", s.cmd.Path, err, when, said)
	}
}

// firstBytes keeps the start of what is written to it, which is where an error or a panic names its cause.
type firstBytes []byte

func (f *firstBytes) Write(p []byte) (int, error) {
	*f = append(*f, p[:min(len(p), maxSaid-len(*f))]...)
	return len(p), nil
}
