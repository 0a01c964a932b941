package lab

import (
	"encoding/json"
	"time"
)

// Operator publishes a test.ping on a master about once a second, and notes how
// each publish went. Unlike Master.Publish, it does not wait, and a failure does
// not end the test. Do not use both on one master at once.
type Operator struct {
	Published int
	Errors    []string
	Slowest   time.Duration // counting one that is still waiting

	master  *Master
	target  string
	asked   time.Time
	waiting bool
}

// Operator returns an operator who pings one minion.
func (m *Master) Operator(target string) *Operator { return &Operator{master: m, target: target} }

// Work takes the answer to the last publish and starts the next when it is due.
// Call it from the condition of an Eventually.
func (o *Operator) Work() {
	o.master.lab.t.Helper()
	if o.Idle() && time.Since(o.asked) >= time.Second {
		o.asked, o.waiting = time.Now(), true
		job := Settings{"tgt": []string{o.target}, "tgt_type": "list", "fun": "test.ping", "arg": nil}
		o.master.lab.check(json.NewEncoder(o.master.bus.jobs).Encode(job))
	}
}

// Idle reports whether the last publish has been answered.
func (o *Operator) Idle() bool {
	if !o.waiting {
		return true
	}
	o.Slowest = max(o.Slowest, time.Since(o.asked))
	b := o.master.bus
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.answers) == 0 {
		return false
	}
	if failure := b.answers[0].Error; failure != "" {
		o.Errors = append(o.Errors, failure)
	} else {
		o.Published++
	}
	b.answers, o.waiting = b.answers[1:], false
	return true
}
