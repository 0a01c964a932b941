// Package traces keeps the recent, the slowest and the failed requests, and a
// short history of the traffic, so that an operator needs no collector. Its
// memory is bounded whatever peers do.
package traces

import (
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	keptRecent = 10_000
	keptFailed = 2_000
)

// Store is safe for concurrent use.
type Store struct {
	mu      sync.Mutex // guards the rest; the data path takes it, so readers only copy under it
	seq     uint64
	recent  ring
	failed  ring
	slowest slowest
	seconds [slots]second
}

// New returns an empty Store.
func New() *Store {
	return &Store{recent: newRing(keptRecent), failed: newRing(keptFailed)}
}

// Report is the store's report.Sink.
func (s *Store) Report(event report.Event) {
	request, ok := event.(*report.Request)
	if !ok {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seq++
	e := entry{s.seq, request}
	s.recent.add(e)
	if e.failed() {
		s.failed.add(e)
	}
	s.slowest.add(e)
	s.second(e.ended()).add(e)
}

// entry is a request, numbered in the order of ending.
type entry struct {
	seq uint64
	*report.Request
}

func (e entry) duration() time.Duration { return e.QueueTime + e.MasterTime }
func (e entry) ended() time.Time        { return e.Received.Add(e.duration()) }
func (e entry) failed() bool            { return e.Outcome != report.OK && e.Outcome != report.Accepted }
