package trim

import (
	"os"
	"runtime"
	"runtime/metrics"
)

const (
	// One core is too few once a hundredth of goroutines wait so many seconds for it.
	longWait = 0.05
	// calmLooks is how long all cores stay in use after that.
	calmLooks = 60
)

// cores keeps Go on one core while that keeps up. Requests pass one lock, so a
// second core mostly moves their memory between caches, and costs a fifth more
// CPU for each. Work that does spread, such as TLS handshakes, gets all cores.
type cores struct {
	fixed bool     // by the operator
	waits []uint64 // as of the last look
	left  int      // looks until it is one core again
}

func newCores() *cores {
	c := &cores{fixed: os.Getenv("GOMAXPROCS") != ""}
	c.use(false)
	return c
}

func (c *cores) look(waits *metrics.Float64Histogram) {
	was := c.left > 0
	if all := c.needsAll(waits); all != was {
		c.use(all)
	}
}

func (c *cores) needsAll(waits *metrics.Float64Histogram) bool {
	if c.waits == nil {
		c.waits = make([]uint64, len(waits.Counts))
	}
	var long, total uint64
	for i, count := range waits.Counts {
		if total += count - c.waits[i]; waits.Buckets[i] >= longWait {
			long += count - c.waits[i]
		}
	}
	copy(c.waits, waits.Counts)
	if c.left = max(c.left-1, 0); 100*long > total {
		c.left = calmLooks
	}
	return c.left > 0
}

func (c *cores) use(all bool) {
	switch {
	case c.fixed:
	case all:
		runtime.SetDefaultGOMAXPROCS()
	default:
		runtime.GOMAXPROCS(1)
	}
}
