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
	if setPace(ctx); ctx.Err() == nil {
		runtime.AddCleanup(new(*byte), keepHeadroom, ctx)
	}
}

func setPace(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	kept := samples[0].Value.Uint64() + samples[1].Value.Uint64()
	percent := min(max(100*headroom/(kept+1), stockPercent), mostPercent)
	if ctx.Err() != nil {
		percent = stockPercent
	}
	if percent != samples[2].Value.Uint64() { // setting it stops every goroutine
		debug.SetGCPercent(int(percent))
	}
}
