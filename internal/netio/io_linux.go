//go:build !race

package netio

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so Go's scheduler is not told of them. Telling it
// wakes its monitor thread after every idle moment, which at a few thousand
// requests a second costs more than the calls do.

func receive(fd uintptr, into []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// Up to joinSize, copying a header and its body together costs less than a vector does.
const joinSize = 256

var vectors = sync.Pool{New: func() any { return new([maxBatch]unix.Iovec) }}

// transmit returns how many bytes of parts, none of them empty, the system took.
func transmit(fd uintptr, parts [][]byte) int {
	switch {
	case len(parts) == 1:
		return transmitOne(fd, parts[0])
	case len(parts) == 2 && len(parts[0])+len(parts[1]) <= joinSize:
		return transmitOne(fd, append(append(make([]byte, 0, joinSize), parts[0]...), parts[1]...))
	}
	many := vectors.Get().(*[maxBatch]unix.Iovec)
	n := transmitVector(fd, parts, many[:])
	clear(many[:len(parts)])
	vectors.Put(many)
	return n
}

func transmitOne(fd uintptr, b []byte) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func transmitVector(fd uintptr, parts [][]byte, vector []unix.Iovec) int {
	for i, part := range parts {
		vector[i].Base = &part[0]
		vector[i].SetLen(len(part))
	}
	message := unix.Msghdr{Iov: &vector[0]}
	message.SetIovlen(len(parts))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	if errno != 0 {
		return 0
	}
	return int(n)
}
