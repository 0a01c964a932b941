// Package reporter carries the proxy's reports to their readers, in order and
// away from the data path: making a report takes no lock, and runs no reader.
package reporter

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/report"
)

const (
	// Reports of small requests that went well wait for the next Flush, or until
	// there are so many: a dozen readers cost far less once their code and tables
	// are in the processor's cache.
	maxRoutine  = 256
	routineSize = 8 << 10
	// With so many waiting, whoever makes another must first help to pass them on.
	maxWaiting = 1 << 14
)

// Reporter queues reports.
type Reporter struct {
	sink    report.Sink
	secrets bool
	newest  atomic.Pointer[entry]
	wake    task.Signal
	passing sync.Mutex // held while the sink is called
	held    bool       // passing guards it
}

type entry struct {
	event report.Event
	next  *entry
	count int // of those waiting, with this one
}

// New returns a Reporter. With secrets, the sink is given report.Sealed and report.SharedKey.
func New(sink report.Sink, secrets bool) *Reporter {
	if sink == nil {
		sink = func(report.Event) {}
	}
	return &Reporter{sink: sink, secrets: secrets, wake: task.NewSignal()}
}

// Report queues e. It may be called under any lock.
func (r *Reporter) Report(e report.Event) { r.add(e, false) }

// Secret reports e only if the sink has asked for secrets.
func (r *Reporter) Secret(e report.Event) {
	if r.secrets {
		r.Report(e)
	}
}

// Sealed reports e, with its encrypted message if a reader can open that.
func (r *Reporter) Sealed(e report.Event, envelope []byte) {
	request, _ := e.(*report.Request)
	routine := request != nil && request.Outcome == report.OK && len(envelope) <= routineSize
	if r.secrets && envelope != nil {
		e = &report.Sealed{Event: e, Envelope: envelope}
	}
	r.add(e, routine)
}

// Refuse reports err as the cause of refusal, if it is a *report.Violation.
func (r *Reporter) Refuse(refusal report.Refusal, err error) {
	if v, ok := errors.AsType[*report.Violation](err); ok {
		refusal.Cause, refusal.Detail = v.Cause, refusal.Detail+v.Detail
		r.Report(new(refusal))
	}
}

func (r *Reporter) add(e report.Event, routine bool) {
	added := &entry{event: e}
	count := 0
	for done := false; !done; done = r.newest.CompareAndSwap(added.next, added) {
		if added.next, count = r.newest.Load(), 1; added.next != nil {
			count += added.next.count
		}
		added.count = count
	}
	if count >= maxWaiting {
		r.Flush()
	} else if !routine || count%maxRoutine == 0 {
		r.wake.Raise()
	}
}

// Flush returns once the sink has had every report made so far, unless reports are held.
func (r *Reporter) Flush() {
	r.passing.Lock()
	defer r.passing.Unlock()
	if !r.held {
		r.pass()
	}
}

// Hold is Flush, after which the sink is given nothing until Unhold.
func (r *Reporter) Hold() {
	r.passing.Lock()
	defer r.passing.Unlock()
	r.pass()
	r.held = true
}

// Unhold undoes Hold.
func (r *Reporter) Unhold() {
	r.passing.Lock()
	defer r.passing.Unlock()
	r.held = false
	r.wake.Raise()
}

func (r *Reporter) pass() {
	var oldest *entry
	for e := r.newest.Swap(nil); e != nil; {
		e.next, oldest, e = oldest, e, e.next
	}
	for e := oldest; e != nil; e = e.next {
		r.sink(e.event)
	}
}

// Run passes on the reports that should not wait, until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
			r.Flush()
		}
	}
}
