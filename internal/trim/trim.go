// Package trim fits Go's runtime to the load. It gives memory back once a burst
// of work is over, collects a small heap less often, and uses no more cores than
// the work needs.
package trim

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	every = time.Second
	// quiet is the most bytes that a small process at rest allocates between two looks.
	quiet = 2 << 20
	// least is not worth a collection.
	least = 4 << 20
)

// Run watches the process until ctx ends.
func Run(ctx context.Context) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/sched/latencies:seconds"}}
	var h history
	keepHeadroom(ctx)
	c := newCores()
	defer c.use(true)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		metrics.Read(samples)
		c.look(samples[2].Value.Float64Histogram())
		setPace(ctx) // the runtime can strand a cleanup on a core that is taken away
		if h.due(samples[0].Value.Uint64(), samples[1].Value.Uint64()) {
			runtime.GC() // a sync.Pool is emptied only by two collections
			debug.FreeOSMemory()
		}
	}
}

// history holds the bytes allocated since the start, as of two moments.
type history struct {
	lastLook, lastTrim uint64
	burst              bool // there has been one since the last trim
}

// due waits until as much has been allocated as is live, which is about Go's own
// rate of collecting. After a burst a quarter will do: one often comes in parts.
func (h *history) due(allocated, live uint64) bool {
	resting := allocated-h.lastLook < max(quiet, live/8)
	h.lastLook = allocated
	enough := live
	if h.burst = h.burst || !resting; h.burst {
		enough /= 4
	}
	if !resting || allocated-h.lastTrim < max(enough, least) {
		return false
	}
	h.lastTrim, h.burst = allocated, false
	return true
}
