package traces

import (
	"math"
	"time"
)

const (
	shortest       = 50 * time.Microsecond
	stepsPerDouble = 4
	buckets        = 24 * stepsPerDouble // up to about ten minutes
)

// histogram counts durations in buckets that each reach 19% further than the last.
type histogram struct {
	counts [buckets]uint32
	count  int
	max    time.Duration
}

func (h *histogram) add(d time.Duration) {
	steps := math.Ceil(stepsPerDouble * math.Log2(float64(max(d, shortest))/float64(shortest)))
	h.counts[min(int(steps), buckets-1)]++
	h.count++
	h.max = max(h.max, d)
}

// percentile returns the top of the bucket that holds it, or 0 if nothing was counted.
func (h *histogram) percentile(p int) time.Duration {
	below := 0
	for i, n := range h.counts[:buckets-1] {
		if below += int(n); below*100 >= h.count*p {
			return min(time.Duration(float64(shortest)*math.Exp2(float64(i)/stepsPerDouble)), h.max)
		}
	}
	return h.max
}
