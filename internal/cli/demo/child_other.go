//go:build !linux

package demo

import "syscall"

// childAttributes keep Ctrl-C from ending saltweir before the demo expects it.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
