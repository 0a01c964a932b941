package logs

import (
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	throttleSources = 1024
	// First lines are limited too, or a flood from many addresses would fill the disk.
	firstLineBurst      = 200
	firstLinesPerSecond = 1
	// namedRepeaters is how many sources a summary names.
	namedRepeaters = 10
)

// source is who a repeated line is about: a peer's address or a master, in a pool.
type source[K comparable] struct {
	pool string
	who  K
}

// throttle lets each source's first line through, and counts its repeats. A
// repeat spends nothing, so no noisy source can hide a new one.
type throttle[K comparable] struct {
	mu         sync.Mutex // guards the rest
	repeats    *simplelru.LRU[source[K], *int]
	firstLines *rate.Limiter
	unnamed    int // suppressed lines of sources that are not in repeats
}

func newThrottle[K comparable]() *throttle[K] {
	t := &throttle[K]{firstLines: rate.NewLimiter(firstLinesPerSecond, firstLineBurst)}
	// NewLRU fails only on a size below 1.
	t.repeats, _ = simplelru.NewLRU(throttleSources, func(_ source[K], n *int) { t.unnamed += *n })
	return t
}

// allow reports whether a line about s is to be logged.
func (t *throttle[K]) allow(s source[K]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n, known := t.repeats.Get(s); known {
		*n++
		return false
	}
	if !t.firstLines.Allow() {
		t.unnamed++
		return false
	}
	t.repeats.Add(s, new(int))
	return true
}

type repeater[K comparable] struct {
	source[K]
	suppressed int
}

// summarize returns the noisiest sources since the last call, and how many
// lines of all others were suppressed. It forgets sources that were quiet.
func (t *throttle[K]) summarize() (noisiest []repeater[K], others int) {
	t.mu.Lock()
	for _, s := range t.repeats.Keys() {
		n, _ := t.repeats.Peek(s)
		if *n == 0 {
			t.repeats.Remove(s)
			continue
		}
		noisiest = append(noisiest, repeater[K]{s, *n})
		*n = 0
	}
	others, t.unnamed = t.unnamed, 0
	t.mu.Unlock()

	slices.SortStableFunc(noisiest, func(a, b repeater[K]) int { return b.suppressed - a.suppressed })
	named := min(len(noisiest), namedRepeaters)
	for _, r := range noisiest[named:] {
		others += r.suppressed
	}
	return noisiest[:named], others
}
