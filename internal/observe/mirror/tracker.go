// Package mirror draws conclusions from what the engines say: which masters are
// linked, what keys each has, how far behind the others it is, and where they differ.
package mirror

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// Tracker is an engine.Observer. It is safe for concurrent use. Only Run and Metrics read a clock.
type Tracker struct {
	wake chan struct{}

	mu      sync.Mutex
	masters map[string]*master  // by address
	serving map[string][]string // by pool: the masters that serve, or that served last
}

// New returns a Tracker that has heard of no master.
func New() *Tracker {
	return &Tracker{wake: make(chan struct{}, 1), masters: map[string]*master{}, serving: map[string][]string{}}
}

// Linked implements engine.Observer.
func (t *Tracker) Linked(address string, hello engine.Hello, _ time.Time) {
	t.change(address, func(m *master) { m.linked(hello) })
}

// Polled implements engine.Observer.
func (t *Tracker) Polled(address string, poll engine.Poll, at time.Time) {
	t.change(address, func(m *master) { m.polled(poll, at) })
}

// Unlinked implements engine.Observer.
func (t *Tracker) Unlinked(address string, err error, at time.Time) {
	t.change(address, func(m *master) { m.unlinked(err, at) })
}

// Removed implements engine.Observer.
func (t *Tracker) Removed(address string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.masters, address)
}

func (t *Tracker) change(address string, do func(*master)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.masters[address] == nil {
		t.masters[address] = &master{}
	}
	do(t.masters[address])
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// master returns one that was never heard if the address is not known.
func (t *Tracker) master(address string) *master {
	if m := t.masters[address]; m != nil {
		return m
	}
	return &master{}
}

// Proxy is what a Tracker needs of the proxy.
type Proxy interface {
	Status() report.Status
	SetMirror(pool, master string, m report.Mirror)
}

const (
	// A grade also changes when an engine says nothing, or the pool moves.
	gradeEvery = 250 * time.Millisecond
	// Polls can come far faster than grades are of use.
	gradeApart = 50 * time.Millisecond
)

// Run grades the masters to the proxy, until ctx ends.
func (t *Tracker) Run(ctx context.Context, proxy Proxy) error {
	type place struct{ pool, master string }
	// The proxy may have grades from a handover, so each master is graded once whatever its grade is.
	told := map[place]report.Mirror{}
	for _, pool := range proxy.Status().Pools {
		for _, m := range pool.Masters {
			told[place{pool.Name, m.Address}] = -1
		}
	}
	for ctx.Err() == nil {
		grades := map[place]report.Mirror{}
		for at := range told {
			grades[at] = report.MirrorOff // unless it is still in a pool that has a link
		}
		for _, pool := range t.Survey(proxy.Status(), time.Now()).Pools {
			for _, m := range pool.Masters {
				grades[place{pool.Name, m.Address}] = m.Grade
			}
		}
		for at, grade := range grades {
			if grade != told[at] {
				proxy.SetMirror(at.pool, at.master, grade)
			}
		}
		told = grades
		maps.DeleteFunc(told, func(_ place, grade report.Mirror) bool { return grade == report.MirrorOff })
		select {
		case <-ctx.Done():
		case <-time.After(gradeEvery):
		case <-t.wake:
			time.Sleep(gradeApart)
		}
	}
	return nil
}
