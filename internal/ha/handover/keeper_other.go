//go:build !linux

package handover

import (
	"os"
	"syscall"
)

// MustStay reports whether this process's exit would end a container, which only Linux has.
func MustStay() bool { return false }

func leaveToSystemd(*syscall.SysProcAttr) bool { return false }

// Adopt is only for a process that MustStay.
func Adopt() {}

// Keep is only for a process that MustStay.
func (*Successor) Keep(_, _ <-chan os.Signal) int { return 0 }
