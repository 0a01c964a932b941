package trim

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestUsesAllCoresOnlyWhileWorkWaits(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	runtime.SetDefaultGOMAXPROCS()
	all, c := runtime.GOMAXPROCS(0), newCores()
	defer c.use(true)
	waits := &metrics.Float64Histogram{Buckets: []float64{0, longWait, 1}, Counts: make([]uint64, 2)}
	look := func(when string, short, long uint64, want int) {
		t.Helper()
		waits.Counts[0] += short
		waits.Counts[1] += long
		if c.look(waits); runtime.GOMAXPROCS(0) != want {
			t.Fatalf("%s: it uses %d cores, want %d", when, runtime.GOMAXPROCS(0), want)
		}
	}
	look("at rest", 0, 0, 1)
	look("busy, and keeping up", 100_000, 10, 1)
	look("falling behind", 900, 100, all)
	for range calmLooks - 1 {
		look("soon after", 1000, 0, all)
	}
	look("long after", 1000, 0, 1)

	t.Setenv("GOMAXPROCS", "3")
	runtime.GOMAXPROCS(3)
	defer runtime.SetDefaultGOMAXPROCS()
	c = newCores()
	look("with the operator's setting", 0, 0, 3)
	look("the same, falling behind", 0, 100, 3)
}

func TestTrimsOnceWhenABurstIsOver(t *testing.T) {
	const live = 10 << 20
	var h history
	var allocated uint64
	for _, step := range []struct {
		when string
		more uint64
		want bool
	}{
		{"at the start", 1 << 20, false},
		{"in a burst", 5 * live, false},
		{"still in it", quiet, false},
		{"after it", 1000, true},
		{"at rest", 1000, false},
		{"in a small burst", quiet, false},
		{"after that", 0, false},
		{"in another", quiet, false},
		{"after both", 0, true},
	} {
		if allocated += step.more; h.due(allocated, live) != step.want {
			t.Fatalf("%s: due is %v", step.when, !step.want)
		}
	}
}
