package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/saltweir/saltweir/report"
)

// resources is what an idle saltweir holds.
type resources struct {
	goroutines, descriptors int
	heap                    int // bytes, just after a collection
	requests                int // since its start
	// realPeers counts its peers' connections in a rig with real minions, which keep a varying number open.
	realPeers int
}

func (r resources) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %.1f MB of heap", r.goroutines, r.descriptors, float64(r.heap)/1e6)
}

const (
	// The spares are for the connections that come and go by themselves, such as a tcp probe's.
	spareDescriptors = 2
	spareGoroutines  = 2 * spareDescriptors
	// saltweir remembers its latest requests and jobs for `traces`, `jobs` and
	// `advise`, up to bounds that a soak does not reach. An errand is 25 times as large.
	heapPerRequest = 600
	spareHeap      = 1_500_000
)

// within reports whether r has come back to start.
func (r resources) within(start resources) bool {
	peers := 2 * max(r.realPeers-start.realPeers, 0) // a tcp subscriber costs two of each
	return r.goroutines <= start.goroutines+spareGoroutines+peers && r.descriptors <= start.descriptors+spareDescriptors+peers &&
		r.heap <= start.heap+spareHeap+heapPerRequest*r.requests
}

// measure takes the lowest of several readings. Each allocates, and it goes on
// until they have caused three collections: two empty Go's pools.
func (r *rig) measure() resources {
	var least resources
	firstCollection := -1
	r.await("saltweir to collect its garbage", func() bool {
		for range 5 {
			text, err := r.saltweir.get("/metrics")
			r.must(err)
			metric := func(name string) int { return r.sum(string(text), name) }
			now := resources{metric("go_goroutines"), metric("process_open_fds"), metric("go_memstats_heap_alloc_bytes"), metric("saltweir_requests_total"), 0}
			collections := metric("go_gc_duration_seconds_count")
			if firstCollection < 0 {
				least, firstCollection = now, collections
			}
			least = resources{min(least.goroutines, now.goroutines), min(least.descriptors, now.descriptors), min(least.heap, now.heap), now.requests, 0}
			if collections >= firstCollection+3 {
				return true
			}
		}
		return false
	})
	if r.salt != "" {
		var status report.Status
		r.must(r.saltweir.getJSON("/api/v1/status", &status))
		least.realPeers = status.Connections
	}
	return least
}

// sum adds up the samples of a metric.
func (r *rig) sum(metrics, name string) int {
	total, found := 0.0, false
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			r.must(err)
			total, found = total+value, true
		}
	}
	if !found {
		r.must(fmt.Errorf("saltweir has no metric %s", name))
	}
	return int(total)
}
