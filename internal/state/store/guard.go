package store

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// guard turns the ways in which bbolt meets a damaged file, a panic or a fault
// in its mapping, into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	return use()
}

// stopRunaway watches a read of db, which counts its records in progress.
//
// bbolt believes the links in its pages. One that leads in a circle makes a
// single call take all the memory there is, and no call can be cancelled. So
// once much has been allocated with no record to show for it, the file's mapping
// is made unreadable, and guard catches the fault. Memory is measured rather than
// time, so that a slow disk is never taken for damage.
func stopRunaway(db *bolt.DB, size int64, progress *atomic.Int64) (stop func()) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	mapping, allowed := db.Info().Data, 32<<20+uint64(size)
	records, since := progress.Load(), allocated()
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
			if now, read := allocated(), progress.Load(); read != records {
				records, since = read, allocated()
			} else if now-since > allowed {
				_, _, _ = syscall.Syscall(syscall.SYS_MPROTECT, mapping, uintptr(size), syscall.PROT_NONE)
				return
			}
		}
	})
	return func() { close(done); watching.Wait() }
}
