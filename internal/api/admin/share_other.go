//go:build !linux

package admin

import "syscall"

func sharePort(syscall.RawConn, bool) {}
