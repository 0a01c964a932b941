//go:build !linux

package control

import (
	"net"
	"path/filepath"
	"syscall"
)

func withAddress(dir string, use func(address string) error) error {
	return use(filepath.Join(dir, socketName))
}

func ownerOnly(string, string, syscall.RawConn) error { return nil }

func peerUser(net.Conn) string { return "unknown" }
