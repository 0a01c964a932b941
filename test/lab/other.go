package lab

import "os/exec"

// Other starts a program that is neither Salt nor saltweir, and ends it with
// the lab. Its name must be new to the lab.
func (l *Lab) Other(name, path string, args ...string) *Process {
	l.t.Helper()
	p := l.newProcess(name)
	p.spawn(exec.Command(path, args...))
	return p
}
