package traces

import (
	"context"
	"time"

	"github.com/saltweir/saltweir/report"
)

// KeptSeconds is the length of the history.
const KeptSeconds = 600

const slots = KeptSeconds + 1 // one is the second under way

// A queue can fill and empty within a second, so it is looked at more often.
const sampleEvery = 200 * time.Millisecond

// History is served at /api/v1/history, so its field names, and those of Point, are a promise.
type History struct {
	Points []Point `json:"points"` // oldest first
}

// Point sums up one second, over all pools. A request counts in the second in
// which it ended, and its latency includes its time in the queue.
type Point struct {
	Time     time.Time `json:"time"` // when the second began
	Requests int       `json:"requests"`
	Failed   int       `json:"failed"`
	P50      float64   `json:"p50_seconds"` // at most a fifth too high
	P99      float64   `json:"p99_seconds"`
	Max      float64   `json:"max_seconds"`
	Queued   int       `json:"queued"` // the most that were seen waiting, for a slot or for a live master
	InFlight int       `json:"in_flight"`
}

type second struct {
	unix             int64
	failed           int
	queued, inFlight int
	latency          histogram
}

// second returns the slot of a moment, emptied if it held another second.
func (s *Store) second(at time.Time) *second {
	slot := &s.seconds[uint64(at.Unix())%slots]
	if slot.unix != at.Unix() {
		*slot = second{unix: at.Unix()}
	}
	return slot
}

func (s *second) add(e *entry) {
	s.latency.add(e.duration())
	if e.failed() {
		s.failed++
	}
}

// Run samples the queues until ctx ends.
func (s *Store) Run(ctx context.Context, status func() report.Status) error {
	tick := time.NewTicker(sampleEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			s.sample(status(), time.Now())
		}
	}
}

func (s *Store) sample(status report.Status, now time.Time) {
	var queued, inFlight int
	counted := map[string]bool{} // pools that share a master share its queue
	for _, pool := range status.Pools {
		queued += pool.HeldRequests
		for _, master := range pool.Masters {
			if !counted[master.Address] {
				counted[master.Address] = true
				queued, inFlight = queued+master.Queued, inFlight+master.InFlight
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.second(now)
	slot.queued, slot.inFlight = max(slot.queued, queued), max(slot.inFlight, inFlight)
}

// History returns the last n seconds that are over. It leaves out those in
// which saltweir did not run.
func (s *Store) History(n int) History {
	history, now := History{Points: []Point{}}, time.Now().Unix()
	for unix := now - int64(min(n, KeptSeconds)); unix < now; unix++ {
		s.mu.Lock()
		slot := s.seconds[uint64(unix)%slots]
		s.mu.Unlock()
		if slot.unix == unix {
			history.Points = append(history.Points, Point{
				Time: time.Unix(unix, 0).UTC(), Requests: slot.latency.count, Failed: slot.failed,
				P50: slot.latency.percentile(50).Seconds(), P99: slot.latency.percentile(99).Seconds(), Max: slot.latency.max.Seconds(),
				Queued: slot.queued, InFlight: slot.inFlight,
			})
		}
	}
	return history
}
