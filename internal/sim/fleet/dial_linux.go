package fleet

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// deferPort leaves the choice of a local port to connect. A port that bind
// chooses is lost to every other outgoing connection of the machine.
func deferPort(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	})
}
