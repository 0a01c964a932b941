package proxy

import (
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	// Requests that end within busyGap of each other are reported together.
	busyGap    = 2 * time.Millisecond
	maxDelayed = 256
)

// reporter passes events on in order. While saltweir is busy, it keeps those of
// requests that went well until the next tick: a dozen readers cost far less
// once their code and tables are in the processor's cache.
type reporter struct {
	sink report.Sink

	mu      sync.Mutex // guards the rest, and is held while the sink reads what was delayed
	delayed []report.Event
	last    time.Time
}

func (r *reporter) report(e report.Event) {
	r.flush()
	r.sink(e)
}

// routine reports an event that may wait.
func (r *reporter) routine(e report.Event, now time.Time) {
	r.mu.Lock()
	r.delayed = append(r.delayed, e)
	wait := now.Sub(r.last) < busyGap && len(r.delayed) < maxDelayed
	r.last = now
	r.mu.Unlock()
	if !wait {
		r.flush()
	}
}

func (r *reporter) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.delayed {
		r.sink(e)
	}
	clear(r.delayed)
	r.delayed = r.delayed[:0]
}
