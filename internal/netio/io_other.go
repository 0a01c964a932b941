//go:build !linux || race

package netio

import "golang.org/x/sys/unix"

// The race detector knows that a write comes before its read only from these calls.

func receive(fd uintptr, into []byte) (int, error) { return unix.Read(int(fd), into) }

func transmit(fd uintptr, parts [][]byte) int {
	n, _ := unix.Writev(int(fd), parts)
	return max(n, 0)
}
