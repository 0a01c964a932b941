package admin

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// sharePort says whether another socket of this user's may bind the socket's port.
func sharePort(socket syscall.RawConn, on bool) {
	value := 0
	if on {
		value = 1
	}
	_ = socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, value) })
}
