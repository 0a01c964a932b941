package handover

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Predecessor is the old process, as the new one sees it. A new process that
// cannot go on says why on stderr and exits; the old one passes that on.
type Predecessor struct {
	Release string
	Path    string     // from which the next upgrade is to start
	Files   []*os.File // of the Offer

	wire  wire
	group int
}

// Accept reads the Offer's Body into body. It returns nil if this process was not started to take over.
func Accept(release string, body any) (*Predecessor, error) {
	if os.Getenv(variable) == "" {
		return nil, nil
	}
	_ = os.Unsetenv(variable) // it fails only for a bad name
	w, err := newWire(os.NewFile(socketFD, "handover"))
	if err != nil {
		return nil, fmt.Errorf("%s is set, but only `saltweir upgrade` may set it: %w", variable, err)
	}
	p, o := &Predecessor{wire: w}, offer{Body: body}
	var fds []int
	if err = w.send(kindHello, hello{versions, release, os.Getpid()}); err == nil {
		fds, err = w.receive(kindOffer, &o)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the old process's offer: %w", err)
	}
	for _, fd := range fds {
		p.Files = append(p.Files, os.NewFile(uintptr(fd), "inherited"))
	}
	p.Release, p.Path, p.group = o.Release, o.Path, o.Group
	return p, nil
}

// Ready has the old process stop serving, and reads its state. From here to Commit, minions
// wait. sockets is about how many there will be.
func (p *Predecessor) Ready(sockets int, state any) (files []int, err error) {
	// Each doubling of a table of descriptors waits for all the kernel's readers of it, so it is grown ahead.
	if fd, err := unix.FcntlInt(stderrFD, unix.F_DUPFD_CLOEXEC, sockets); err == nil {
		_ = syscall.Close(fd)
	}
	if err = p.wire.send(kindReady, nil); err == nil {
		files, err = p.wire.receive(kindState, state)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the old process's state: %w", err)
	}
	return files, nil
}

// Commit makes this the process that serves. If it fails, the process must exit without touching anything.
func (p *Predecessor) Commit() error {
	if err := p.wire.send(kindCommit, nil); err != nil {
		return fmt.Errorf("the old process has called the handover off: %w", err)
	}
	// There is no way back now, and minions can do without either.
	_ = unix.Dup2(stderrFD, syscall.Stderr)
	_ = syscall.Close(stderrFD)
	_ = syscall.Setpgid(0, p.group)
	return nil
}

// Serving lets the old process go, and returns once that has let go of the state folder, or ctx has ended.
func (p *Predecessor) Serving(ctx context.Context) {
	// Even one that is stopping says so, or the old process would kill it with requests in flight.
	_ = p.wire.send(kindServing, nil) // it fails only if nobody is left to hear it
	defer context.AfterFunc(ctx, func() { _ = p.wire.Close() })()
	_, _ = io.Copy(io.Discard, p.wire.UnixConn)
}

// Close lets the old process say that the upgrade is done.
func (p *Predecessor) Close() { _ = p.wire.Close() }

// Path returns the path from which this process was started. Links in it are
// not followed, since an upgrade may consist of changing one. Call it early.
func Path() string {
	path, err := exec.LookPath(os.Args[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		path, _ = os.Executable()
	}
	return path
}
