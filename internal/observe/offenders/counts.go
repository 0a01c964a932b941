package offenders

import (
	"maps"
	"sync"
	"time"
)

const (
	periodLength = time.Minute
	periods      = 6 // five whole ones, and the one under way
	// capacity is how many names one period remembers.
	capacity = 1024
)

// window counts the most frequent names of the last few periods, in bounded
// memory. The zero name, which stands for "unknown", is not counted.
type window[K comparable] struct {
	mu   sync.Mutex // guards ring
	ring [periods]summary[K]
}

// summary is a Misra-Gries summary of one period. A count is never too high,
// so no one is blamed for another's traffic, and it is too low by at most one
// for every capacity events, so a flood of new names cannot hide a heavy hitter.
type summary[K comparable] struct {
	period int
	counts map[K]int
}

func (w *window[K]) add(name K, period int) {
	var unknown K
	if name == unknown {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &w.ring[period%periods]
	if s.counts == nil || s.period < period {
		*s = summary[K]{period: period, counts: map[K]int{}}
	}
	if len(s.counts) < capacity || s.counts[name] > 0 {
		s.counts[name]++
		return
	}
	s.lowerAll()
}

// lowerAll takes one from every count. Each of those undoes an earlier event, so
// the cost per event is constant. In a large fleet nearly all counts fall to zero,
// and it is cheaper to put the others back than to delete so many.
func (s *summary[K]) lowerAll() {
	var left []tally[K]
	for name, count := range s.counts {
		if count > 1 {
			left = append(left, tally[K]{name, count - 1})
		}
	}
	clear(s.counts)
	for _, t := range left {
		s.counts[t.name] = t.count
	}
}

type tally[K comparable] struct {
	name  K
	count int
}

func (w *window[K]) totals(period int) map[K]int {
	var recent []map[K]int
	w.mu.Lock()
	for _, s := range w.ring {
		if s.period > period-periods {
			recent = append(recent, maps.Clone(s.counts))
		}
	}
	w.mu.Unlock()

	totals := map[K]int{}
	for _, counts := range recent {
		for name, count := range counts {
			totals[name] += count
		}
	}
	return totals
}

// census counts open connections exactly. It holds a name only while that has
// one, so the limit on connections bounds it.
type census[K comparable] struct {
	mu     sync.Mutex // guards counts
	counts map[K]int
}

func (c *census[K]) add(name K, change int) {
	var unknown K
	if name == unknown {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[K]int{}
	}
	if count := c.counts[name] + change; count > 0 {
		c.counts[name] = count
	} else {
		delete(c.counts, name)
	}
}

func (c *census[K]) totals() map[K]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}
