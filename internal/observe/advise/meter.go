// Package advise says how many workers a master needs, from the requests that
// saltweir has passed to it.
package advise

import (
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Sign-ins are kept apart, so that a busy day does not push out the last storm.
const (
	keptRequests = 200_000
	keptSignIns  = 20_000
)

// Meter keeps the timing of the latest requests. It is safe for concurrent use.
type Meter struct {
	start time.Time

	mu                sync.Mutex // guards the rest; the data path takes it
	requests, signIns ring
	masters           []string         // by number
	numbers           map[string]int32 // by master
}

// sample is one request. Its times count from the Meter's start. It holds no
// pointer, or the garbage collector would read them all each time that it runs.
type sample struct {
	received, sent, ended time.Duration
	master                int32
	pillar                bool
	answered              bool
}

type ring struct {
	samples    []sample
	size, next int
}

func (r *ring) add(s sample) {
	if len(r.samples) < r.size {
		r.samples = append(r.samples, s)
		return
	}
	r.samples[r.next] = s
	r.next = (r.next + 1) % r.size
}

// NewMeter returns a Meter that has seen nothing.
func NewMeter() *Meter {
	return &Meter{start: time.Now(), numbers: map[string]int32{}, requests: ring{size: keptRequests}, signIns: ring{size: keptSignIns}}
}

// Report is the meter's report.Sink.
func (m *Meter) Report(event report.Event) {
	e, ok := event.(*report.Request)
	if !ok || e.Master == "" {
		return
	}
	s := sample{
		received: e.Received.Sub(m.start), pillar: e.Kind == report.KindPillar,
		answered: e.Sends > 0 && e.Outcome != report.Abandoned && e.Outcome != report.MasterLost,
	}
	s.sent = s.received + e.QueueTime
	s.ended = s.sent
	// A master that was lost spent that time dying, not working.
	if e.Outcome != report.MasterLost {
		s.ended += e.MasterTime
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.master, ok = m.numbers[e.Master]; !ok {
		s.master = int32(len(m.masters))
		m.numbers[e.Master] = s.master
		m.masters = append(m.masters, e.Master)
	}
	if e.Kind == report.KindSignIn {
		m.signIns.add(s)
	} else {
		m.requests.add(s)
	}
}

// byMaster returns copies of the samples.
func (m *Meter) byMaster() (requests, signIns map[string][]sample) {
	m.mu.Lock()
	allRequests, allSignIns := slices.Clone(m.requests.samples), slices.Clone(m.signIns.samples)
	masters := m.masters
	m.mu.Unlock()
	group := func(samples []sample) map[string][]sample {
		groups := map[string][]sample{}
		for _, s := range samples {
			groups[masters[s.master]] = append(groups[masters[s.master]], s)
		}
		return groups
	}
	return group(allRequests), group(allSignIns)
}
