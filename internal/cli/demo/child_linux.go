package demo

import "syscall"

// childAttributes keep Ctrl-C from ending saltweir before the demo expects it,
// and saltweir from outliving a demo that is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
