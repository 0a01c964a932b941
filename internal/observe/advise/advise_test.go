package advise

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

const address = "192.0.2.1:4506"

// stream is requests of one kind that arrive at random, at a mean rate.
type stream struct {
	kind    report.Kind
	rate    float64
	service time.Duration
}

// simulate reports a minute of streams, as a master serves them that deals
// requests to its workers in turn and is given eight at a time, or one for each worker.
func simulate(m *Meter, workers int, streams ...stream) {
	random := rand.New(rand.NewPCG(1, 2))
	var requests []*report.Request
	for _, s := range streams {
		for at := 0.0; at < 60; at += (0.5 + random.Float64()) / s.rate {
			requests = append(requests, &report.Request{
				Master: address, Kind: s.kind, Outcome: report.OK, Sends: 1, MasterTime: s.service,
				Received: m.start.Add(time.Duration(at * float64(time.Second))),
			})
		}
	}
	slices.SortFunc(requests, func(a, b *report.Request) int { return a.Received.Compare(b.Received) })
	later := func(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
	free, slots := make([]time.Time, workers), make([]time.Time, max(workers, 8))
	for i, r := range requests {
		slices.SortFunc(slots, time.Time.Compare)
		sent := later(r.Received, slots[0])
		ended := later(sent, free[i%workers]).Add(r.MasterTime)
		free[i%workers], slots[0] = ended, ended
		r.QueueTime, r.MasterTime = sent.Sub(r.Received), ended.Sub(sent)
		m.Report(r)
	}
}

func site(subscribers int) report.Status {
	masters := []report.MasterStatus{{Address: address}}
	return report.Status{Pools: []report.PoolStatus{{Subscribers: subscribers, Masters: masters}, {Subscribers: subscribers, Masters: masters}}}
}

func TestLoadIsMeasuredApartFromWaiting(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		workers int
		streams []stream
		busy    float64
	}{
		"idle":                       {5, []stream{{report.KindEncrypted, 10, 10 * ms}}, 0.1},
		"overloaded":                 {2, []stream{{report.KindPillar, 10, 500 * ms}}, 5},
		"the same load, with enough": {9, []stream{{report.KindPillar, 10, 500 * ms}}, 5},
		"overloaded, and mixed":      {3, []stream{{report.KindPillar, 20, 300 * ms}, {report.KindEncrypted, 2, 5 * ms}}, 6},
		"quick ones behind slow":     {5, []stream{{report.KindPillar, 0.1, 4000 * ms}, {report.KindEncrypted, 20, 5 * ms}}, 0.9},
	} {
		t.Run(name, func(t *testing.T) {
			m := NewMeter()
			simulate(m, c.workers, c.streams...)
			need := m.Advise(Question{Workers: c.workers}, site(0)).Masters[0].Need
			if need.BusyWorkers < 0.9*c.busy || need.BusyWorkers > 1.3*c.busy {
				t.Errorf("%.2f workers are busy, want %.2f: %+v", need.BusyWorkers, c.busy, need)
			}
			if overloaded := c.busy > float64(c.workers); overloaded != (need.Headroom < 0) || overloaded && need.Workers <= int(c.busy) {
				t.Errorf("%+v", need)
			}
		})
	}
}

func TestSignInsAreAStormAndNotALoad(t *testing.T) {
	m := NewMeter()
	simulate(m, 2, stream{report.KindSignIn, 200, 20 * time.Millisecond})
	r := m.Advise(Question{Workers: 2}, site(1000))
	if len(r.Masters) != 1 {
		t.Fatalf("a master in two pools is listed %d times", len(r.Masters))
	}
	if advice := r.Masters[0]; advice.Need != nil || !strings.Contains(advice.Lacking, "0 of the 30") || math.Abs(advice.SignIn.Seconds-10) > 0.5 {
		t.Errorf("%+v, %+v", advice, advice.SignIn)
	}
}

func TestALostMasterLeavesNoServiceTime(t *testing.T) {
	m := NewMeter()
	simulate(m, 5, stream{report.KindEncrypted, 10, 10 * time.Millisecond})
	m.Report(&report.Request{Master: address, Outcome: report.MasterLost, Sends: 1, Received: m.start, MasterTime: 30 * time.Second})
	r := m.Advise(Question{}, site(0))
	if need := r.Masters[0].Need; !r.WorkersAssumed || need.ServiceSeconds > 0.011 || need.Workers != fewestWorkers {
		t.Errorf("%+v", need)
	}
}

func TestTheMeterIsBounded(t *testing.T) {
	m := NewMeter()
	for i := range keptRequests + 10 {
		m.Report(&report.Request{Master: address, Outcome: report.OK, Sends: 1, Received: m.start.Add(time.Duration(i) * time.Second)})
	}
	if advice := m.Advise(Question{}, site(0)).Masters[0]; advice.Requests != keptRequests || !advice.Since.Equal(m.start.Add(10*time.Second)) {
		t.Errorf("%+v", advice)
	}
}
