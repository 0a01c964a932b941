package lab

import "syscall"

// FreezeChildren stops those of a master's processes whose title holds a text.
func (m *Master) FreezeChildren(title string) (thaw func()) {
	m.lab.t.Helper()
	pids := m.Children(title)
	if len(pids) == 0 {
		m.lab.t.Fatalf("%s has no process %s", m.name, title)
	}
	for _, pid := range pids {
		m.lab.check(syscall.Kill(pid, syscall.SIGSTOP))
	}
	return func() {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed since
		}
	}
}

// FreezeEngine stops saltweir's engine alone.
func (m *Master) FreezeEngine() (thaw func()) {
	m.lab.t.Helper()
	return m.FreezeChildren("engines.saltweir")
}
