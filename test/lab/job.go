package lab

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Job is a published job.
type Job struct {
	JID string
	Fun string
}

// Return is a minion's answer to a job.
type Return struct {
	Minion  string    `json:"id"`
	Value   any       `json:"return"` // as encoding/json reads it
	Retcode int       `json:"retcode"`
	Time    time.Time `json:"-"` // when the lab got it
}

// Grain targets the minions that have a grain, as "NAME:GLOB".
type Grain string

// Pillar targets the minions that have a value in their pillar, as "NAME:GLOB".
type Pillar string

// Publish publishes a job once, and does not wait for returns. target is a
// glob (a string), a list of ids (a []string), a Grain or a Pillar. A keyword argument
// is a string such as "name=value".
func (m *Master) Publish(target any, fun string, args ...any) Job {
	m.lab.t.Helper()
	kind := "list"
	switch target.(type) {
	case string:
		kind = "glob"
	case Grain:
		kind = "grain"
	case Pillar:
		kind = "pillar"
	}
	a := m.bus.ask(m.name+" to publish "+fun, Settings{"tgt": target, "tgt_type": kind, "fun": fun, "arg": args})
	if a.Error != "" {
		m.lab.t.Fatalf("publishing %s on %s: %s", fun, m.name, a.Error)
	}
	return Job{JID: a.JID, Fun: fun}
}

// Returns lists what this master has got so far for a job, which another
// master may have published. A minion that returned twice is listed twice.
func (m *Master) Returns(job Job) []Return {
	m.lab.t.Helper()
	var returns []Return
	for _, event := range m.Events("salt/job/" + job.JID + "/ret/") {
		r := Return{Time: event.Time}
		m.lab.check(json.Unmarshal(event.Data, &r))
		returns = append(returns, r)
	}
	return returns
}

// Await waits until each minion has returned a job to this master, and gives
// their returns in the order of minions. A return that is an error fails the test.
func (m *Master) Await(job Job, minions ...*Minion) []Return {
	m.lab.t.Helper()
	var returns []Return
	for _, minion := range minions {
		var r Return
		m.lab.Eventually(fmt.Sprintf("%s to return %s (job %s) to %s", minion.ID, job.Fun, job.JID, m.name), func() (ok bool) {
			r, ok = m.returned(job, minion)
			return ok
		})
		if r.Retcode != 0 {
			m.lab.t.Fatalf("%s failed on %s with code %d: %v", job.Fun, minion.ID, r.Retcode, r.Value)
		}
		returns = append(returns, r)
	}
	return returns
}

func (m *Master) returned(job Job, minion *Minion) (Return, bool) {
	for _, r := range m.Returns(job) {
		if r.Minion == minion.ID {
			return r, true
		}
	}
	return Return{}, false
}

// Run publishes a job for one minion, once, and returns its value.
func (m *Master) Run(minion *Minion, fun string, args ...any) any {
	m.lab.t.Helper()
	return m.Await(m.Publish([]string{minion.ID}, fun, args...), minion)[0].Value
}

// Ping publishes one test.ping for '*' and waits for the minions' answers, so
// a lost publish fails the test. It returns when the last answer came.
func (m *Master) Ping(minions ...*Minion) time.Time {
	m.lab.t.Helper()
	returns := m.Await(m.Publish("*", "test.ping"), minions...)
	return slices.MaxFunc(returns, func(a, b Return) int { return a.Time.Compare(b.Time) }).Time
}

// Reach publishes test.ping again and again until each minion has answered
// one. It is for a minion that has just started or lost its connection, since
// Salt drops a publish that comes before the subscription.
func (m *Master) Reach(minions ...*Minion) {
	m.lab.t.Helper()
	m.ReachBy("*", minions...)
}

// ReachBy is Reach with a target of the caller's.
func (m *Master) ReachBy(target any, minions ...*Minion) {
	m.lab.t.Helper()
	var jobs []Job
	var published time.Time
	for _, minion := range minions {
		m.lab.Eventually(minion.ID+" to answer "+m.name, func() bool {
			for _, job := range jobs {
				if _, ok := m.returned(job, minion); ok {
					return true
				}
			}
			if time.Since(published) > 2*time.Second {
				jobs, published = append(jobs, m.Publish(target, "test.ping")), time.Now()
			}
			return false
		})
	}
}
