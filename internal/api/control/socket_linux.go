package control

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// A socket's address holds 108 bytes, the final NUL included.
const maxAddress = 107

// withAddress calls use with an address for the socket in dir. A path that is
// too long is reached through a descriptor of the folder.
func withAddress(dir string, use func(address string) error) error {
	// A leading @ would name an abstract socket, which has no permissions.
	path, err := filepath.Abs(filepath.Join(dir, socketName))
	if err != nil {
		return err
	}
	if len(path) <= maxAddress {
		return use(path)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName))
}

// ownerOnly sets the mode that bind will give the file, so that it is never
// open to others, whatever the umask.
func ownerOnly(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), 0o600) })
}

// peerUser names the user at the other end, for the journal.
func peerUser(conn net.Conn) string {
	var peer *syscall.Ucred
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { peer, _ = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED) })
	}
	if peer == nil {
		return "unknown"
	}
	uid := strconv.FormatUint(uint64(peer.Uid), 10)
	if u, err := user.LookupId(uid); err == nil {
		return u.Username
	}
	return "uid " + uid
}
