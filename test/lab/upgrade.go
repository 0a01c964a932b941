package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/internal/api/control"
)

// Upgrade runs `saltweir upgrade`, which must succeed. The Proxy then stands for the new process, which runs the same binary.
func (p *Proxy) Upgrade() control.Upgraded {
	l := p.lab
	l.t.Helper()
	l.check(AdoptOrphans())
	output, err := exec.Command(l.Binary(), "upgrade", "--json", "--state-dir", p.StateDir).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("saltweir upgrade: %w: %s", err, failed.Stderr)
	}
	l.check(err)
	return p.followUpgrade(output)
}

// Upgrade is Proxy.Upgrade for a saltweir that is installed in a namespace.
func (p *Program) Upgrade() {
	p.lab.t.Helper()
	p.lab.check(AdoptOrphans())
	p.followUpgrade([]byte(p.Namespace.Shell("saltweir upgrade --json")))
}

func (p *Process) followUpgrade(output []byte) (result control.Upgraded) {
	l := p.lab
	l.t.Helper()
	l.check(json.Unmarshal(output, &result))
	if result.Relayed == 0 {
		p.mayExit = true
		l.Eventually("the old saltweir to exit", func() bool { return !p.Running() })
		if state := p.cmd.ProcessState; state != nil && !state.Success() { // it is nil if the process before still relays TLS
			l.t.Fatalf("after it had handed over, saltweir ended with %v", state)
		}
	}
	heir, exited := &exec.Cmd{}, make(chan struct{})
	var err error
	heir.Process, err = os.FindProcess(result.PID)
	l.check(err)
	p.cmd, p.exited, p.mayExit = heir, exited, false
	go func() {
		heir.ProcessState = AwaitOrphan(heir.Process)
		close(exited)
	}()
	return result
}

// AdoptOrphans makes this process the parent of a saltweir whose own parent has handed over to it and exited.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// AwaitOrphan waits for such a process to end. The state is nil if it ended while its own parent still ran.
func AwaitOrphan(p *os.Process) *os.ProcessState {
	for {
		if state, err := p.Wait(); err == nil || syscall.Kill(p.Pid, 0) != nil {
			return state
		}
		time.Sleep(20 * time.Millisecond)
	}
}
