package advise

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

const (
	defaultWorkers = 5 // Salt's
	// A minion waits 5 to 10 s for its return to be taken, so a burst should be gone by then.
	defaultWindow = 10 * time.Second
	// Each worker has a queue of its own, which grows long well before it is always busy.
	targetBusy = 0.6
	// Never advise a cut below this: Salt itself insists on three when minions may publish.
	fewestWorkers = 3

	enoughRequests = 30
	enoughSignIns  = 3
)

// Question holds what saltweir cannot measure. A zero field means its default.
type Question struct {
	Workers int           // the masters' worker_threads now
	Window  time.Duration // within which a burst should be served
}

// Report is served as JSON, so its field names are a promise.
type Report struct {
	Workers        int      `json:"workers"`
	WorkersAssumed bool     `json:"workers_assumed"`
	WindowSeconds  float64  `json:"window_seconds"`
	TargetBusy     float64  `json:"target_busy"`
	Masters        []Advice `json:"masters"`
}

// Advice is for one master.
type Advice struct {
	Master   string    `json:"master"`
	Requests int       `json:"requests"` // answered, of those that are remembered; auths apart
	Since    time.Time `json:"since,omitzero"`
	Lacking  string    `json:"lacking,omitempty"` // why Need is nil
	Need     *Need     `json:"need"`
	SignIn   *SignIn   `json:"sign_in"` // nil with too few auths
}

// Need is the load of the busiest window, and the workers that it takes.
type Need struct {
	From              time.Time `json:"from"`
	Arrivals          int       `json:"arrivals"`
	Pillars           int       `json:"pillars"`
	Abandoned         int       `json:"abandoned"`
	Rate              float64   `json:"rate"` // arrivals a second
	ServiceSeconds    float64   `json:"service_seconds"`
	MasterWaitSeconds float64   `json:"master_wait_seconds"`
	QueueSeconds      float64   `json:"queue_seconds"`
	BusyWorkers       float64   `json:"busy_workers"`
	Headroom          float64   `json:"headroom"` // the share of the present workers' time that is left; negative if overloaded
	Workers           int       `json:"workers"`
}

// SignIn is how long the fleet would take to sign in after a failover.
type SignIn struct {
	Samples        int     `json:"samples"`
	ServiceSeconds float64 `json:"service_seconds"`
	Minions        int     `json:"minions"`
	Seconds        float64 `json:"seconds"` // with the present workers
}

// Advise answers for each master in status.
func (m *Meter) Advise(q Question, status report.Status) Report {
	workers, window := cmp.Or(q.Workers, defaultWorkers), cmp.Or(q.Window, defaultWindow)
	r := Report{Workers: workers, WorkersAssumed: q.Workers == 0, WindowSeconds: window.Seconds(), TargetBusy: targetBusy, Masters: []Advice{}}
	requests, signIns := m.byMaster()
	for _, pool := range status.Pools {
		for _, master := range pool.Masters {
			if slices.ContainsFunc(r.Masters, func(a Advice) bool { return a.Master == master.Address }) {
				continue
			}
			advice := m.size(apportion(requests[master.Address], workers), workers, window)
			advice.Master = master.Address
			advice.SignIn = storm(apportion(signIns[master.Address], workers), workers, movingMinions(status, master.Address))
			r.Masters = append(r.Masters, advice)
		}
	}
	return r
}

func countAnswered(works []work) (n int) {
	for _, w := range works {
		if w.answered {
			n++
		}
	}
	return n
}

func (m *Meter) size(works []work, workers int, window time.Duration) Advice {
	advice := Advice{Requests: countAnswered(works)}
	if advice.Requests < enoughRequests {
		advice.Lacking = fmt.Sprintf("it has answered %d of the %d requests that are needed, auths apart", advice.Requests, enoughRequests)
		return advice
	}
	advice.Since = m.start.Add(works[0].received).UTC()
	peak := busiest(works, window)
	answered := countAnswered(peak)
	need := &Need{From: m.start.Add(peak[0].received).UTC(), Arrivals: len(peak), Abandoned: len(peak) - answered}
	var queued, stayed time.Duration
	for _, w := range peak {
		queued += w.sent - w.received
		if w.answered {
			stayed += w.ended - w.sent
		}
		if w.pillar {
			need.Pillars++
		}
	}
	service := serviceTime(peak, works)
	if answered == 0 {
		service = serviceTime(works, works)
	}
	need.Rate = float64(len(peak)) / window.Seconds()
	need.ServiceSeconds = service.Seconds()
	need.MasterWaitSeconds = max(mean(stayed, answered)-service, 0).Seconds()
	need.QueueSeconds = mean(queued, len(peak)).Seconds()
	need.BusyWorkers = need.Rate * need.ServiceSeconds
	need.Headroom = 1 - need.BusyWorkers/float64(workers)
	need.Workers = max(int(math.Ceil(need.BusyWorkers/targetBusy)), min(workers, fewestWorkers))
	advice.Need = need
	return advice
}

func storm(signIns []work, workers, minions int) *SignIn {
	s := &SignIn{Samples: countAnswered(signIns), Minions: minions}
	if s.Samples < enoughSignIns {
		return nil
	}
	s.ServiceSeconds = serviceTime(signIns, signIns).Seconds()
	s.Seconds = math.Ceil(float64(minions)/float64(workers)) * s.ServiceSeconds
	return s
}

// movingMinions is how many minions would sign in again if a master were lost.
// Lanes hold the same minions, so pools are not added up.
func movingMinions(status report.Status, address string) (minions int) {
	for _, pool := range status.Pools {
		for _, master := range pool.Masters {
			switch {
			case master.Address != address:
			case pool.Policy == config.Spread:
				minions = max(minions, master.Subscribers)
			default:
				minions = max(minions, pool.Subscribers)
			}
		}
	}
	return minions
}
