//go:build !linux

package fleet

import "syscall"

func deferPort(string, string, syscall.RawConn) error { return nil }
