package trim

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// headroom is the garbage that may gather between two collections of a small heap.
	// By Go's own rule a busy saltweir with few minions would collect five times a second.
	headroom = 24 << 20

	stockPercent = 100
	// Go's smallest heap grows with the percentage too.
	mostPercent = 400
)

// keepHeadroom sets the collector's pace after each collection, until ctx ends.
// A timer would be too late for a heap that grows all at once.
func keepHeadroom(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	if ctx.Err() != nil {
		debug.SetGCPercent(stockPercent)
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	kept := samples[0].Value.Uint64() + samples[1].Value.Uint64()
	debug.SetGCPercent(int(min(max(100*headroom/(kept+1), stockPercent), mostPercent)))
	runtime.AddCleanup(new(*byte), keepHeadroom, ctx)
}
