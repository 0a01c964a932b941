// Package traces keeps the recent, the slowest and the failed requests, and a
// short history of the traffic, so that an operator needs no collector. Its
// memory is bounded whatever peers do.
package traces

import (
	"sync"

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
	labels  recentLabels
	recent  ring
	failed  ring
	routine ring // failures that a change of master brings by the thousand, and that must not push others out
	slowest slowest
	seconds [slots]second
}

// New returns an empty Store.
func New() *Store {
	return &Store{recent: newRing(keptRecent), failed: newRing(keptFailed), routine: newRing(keptFailed)}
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
	e := s.recent.next()
	e.set(s.seq, s.labels.of(request), request)
	if e.outcome == report.BadLoad {
		*s.routine.next() = *e
	} else if e.failed() {
		*s.failed.next() = *e
	}
	s.slowest.add(e)
	s.second(e.ended()).add(e)
}
