package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// What each side of a handover allocates for a connection, in bytes.
const roomToGive, roomToTake = 2 << 10, 4 << 10

// backlogTime is how long a new process needs for what has come in during the handover.
const backlogTime = 500 * time.Millisecond

// makeRoom readies size bytes of heap, and holds off the garbage collector until done is called.
// Page faults and collections would otherwise take much of the time for which minions wait.
func makeRoom(size int) (done func()) {
	percent := debug.SetGCPercent(-1)
	room := make([]byte, size)
	for i := 0; i < size; i += os.Getpagesize() {
		room[i] = 1
	}
	runtime.GC()
	return sync.OnceFunc(func() { debug.SetGCPercent(percent) })
}
