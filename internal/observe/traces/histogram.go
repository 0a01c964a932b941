package traces

import (
	"math"
	"slices"
	"time"
)

const (
	shortest       = 50 * time.Microsecond
	stepsPerDouble = 4
	buckets        = 24 * stepsPerDouble // up to about ten minutes
)

// tops holds the longest duration of each bucket but the last, which has no end.
var tops = func() (tops [buckets - 1]time.Duration) {
	for i := range tops {
		tops[i] = time.Duration(float64(shortest) * math.Exp2(float64(i)/stepsPerDouble))
	}
	return tops
}()

// histogram counts durations in buckets that each reach 19% further than the last.
type histogram struct {
	counts [buckets]uint32
	count  int
	max    time.Duration
}

func (h *histogram) add(d time.Duration) {
	bucket, _ := slices.BinarySearch(tops[:], d)
	h.counts[bucket]++
	h.count++
	h.max = max(h.max, d)
}

// percentile returns the top of the bucket that holds it, or 0 if nothing was counted.
func (h *histogram) percentile(p int) time.Duration {
	below := 0
	for i, n := range h.counts[:buckets-1] {
		if below += int(n); below*100 >= h.count*p {
			return min(tops[i], h.max)
		}
	}
	return h.max
}
