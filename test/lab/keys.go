package lab

import (
	"syscall"

	"github.com/saltweir/saltweir/report"
)

// AwaitSharedKeys waits until each of the masters is active or holds the active one's keys. Masters
// share keys if their Link settings have "share_keys", and only once the pool has a minion.
func (p *Proxy) AwaitSharedKeys(masters ...*Master) {
	p.lab.t.Helper()
	for _, m := range masters {
		p.lab.Eventually(m.name+" to hold the shared keys", func() bool { return p.StatusOf(m).SharedKeys == report.KeysHeld })
	}
}

// FreezeEngine stops the process of saltweir's engine, and no other of the master's.
func (m *Master) FreezeEngine() (thaw func()) {
	m.lab.t.Helper()
	pids := m.Children("engines.saltweir")
	if len(pids) != 1 {
		m.lab.t.Fatalf("%s has %d processes of the engine", m.name, len(pids))
	}
	m.lab.check(syscall.Kill(pids[0], syscall.SIGSTOP))
	return func() { _ = syscall.Kill(pids[0], syscall.SIGCONT) } // it may have been killed since
}
