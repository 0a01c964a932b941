package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/ha/handover/handovertest"
	"github.com/saltweir/saltweir/test/lab"
)

// install points the path from which saltweir is started at a binary.
func (s *saltweir) install(binary string) {
	binary, err := filepath.Abs(binary)
	s.rig.must(err)
	_ = os.Remove(s.installed) // there is none at first
	s.rig.must(os.Symlink(binary, s.installed))
}

// upgrade opens no trouble in the ledger, so it excuses nothing.
func (r *rig) upgrade(f fault) {
	s := r.saltweir
	defer hold(&s.running)()
	f.lasts = 0
	r.begin(f, "")
	r.must(lab.AdoptOrphans())
	s.write(s.good)
	defer hold(&s.mu)() // the new process takes its limit on the size of files from the old
	for range 1 + f.pick%3 {
		result, err := control.Upgrade.Send(r.ctx, s.stateDir, struct{}{})
		r.must(err)
		heir, err := os.FindProcess(result.PID)
		r.must(err)
		s.process.serving.Store(heir)
	}
	// Until the old process has exited, it would reap the new one, and with it the status that a stop is judged by.
	r.await("the old saltweir to exit", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.serving.Load().Pid))
		r.must(err)
		return strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid()))
	})
}

var brokenBinaries = []struct {
	step handovertest.Step
	hang bool
}{{handovertest.Started, false}, {handovertest.Offered, false}, {handovertest.Given, false}, {handovertest.Given, true}}

func (r *rig) failUpgrade(f fault) {
	s, broken := r.saltweir, brokenBinaries[f.pick%len(brokenBinaries)]
	defer hold(&s.running)()
	f.lasts = 0
	r.begin(f, fmt.Sprintf("whose binary %s once %s", map[bool]string{false: "exits", true: "hangs"}[broken.hang], broken.step))
	if broken.hang { // saltweir stands still meanwhile, as if it were frozen
		defer r.ledger.open(newsDelayed, "")()
	}
	script := s.installed + ".broken"
	r.must(os.WriteFile(script, []byte(handovertest.Script(broken.step, broken.hang)), 0o700))
	s.install(script)
	defer s.install(r.binary)
	if _, err := control.Upgrade.Send(r.ctx, s.stateDir, struct{}{}); err == nil || !strings.Contains(err.Error(), "the old process serves on") {
		r.must(errors.Join(errors.New("an upgrade to a broken binary was not refused as it should be"), err))
	}
}
