package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// outcome is how one rig's soak went.
type outcome struct {
	*rig
	err         error
	verdict     *verdict
	first, last resources
}

// soak builds a rig, plays its schedule and takes it down.
func soak(ctx context.Context, s setup, binary, dir string) *outcome {
	r := &rig{setup: s, binary: binary, dir: dir, ledger: newLedger(), counts: map[string]int{}}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	o := &outcome{rig: r, verdict: &verdict{}}
	together(func() { r.build(); o.play() })
	o.err = context.Cause(r.ctx)
	for _, e := range o.verdict.excuses {
		r.trace("excused for %s, %v: %s", e.minion, e.what, e.exception.name)
	}
	for _, cleanup := range slices.Backward(r.cleanups) {
		together(cleanup)
	}
	return o
}

// together gives each task a goroutine, which must may end, and waits for all.
func together(tasks ...func()) {
	var all sync.WaitGroup
	for _, task := range tasks {
		all.Go(task)
	}
	all.Wait()
}

func (o *outcome) play() {
	o.cleanups = append(o.cleanups, o.background(o.operate))
	o.recover()
	o.ledger.forgetJobs() // until each minion had answered one, they could come before its subscription
	o.awaitWhole()
	resume := o.idle.shut()
	o.first = o.atRest(func(resources) bool { return true })
	resume()

	bystanders := newBystanders(o.setup)
	for _, e := range o.schedule() {
		var tasks []func()
		for _, f := range e {
			tasks = append(tasks, func() { o.sleep(f.after); f.kind.play(o.rig, f) })
		}
		for _, change := range bystanders.next() {
			tasks = append(tasks, func() { o.world.changeKey(change) })
		}
		together(tasks...)
		o.recover()
		o.note("recovered")
		o.check()
	}

	exports := o.collector.exports.Load()
	o.awaitWhole()
	o.recover()
	o.await("spans to reach the collector again", func() bool { return o.collector.exports.Load() > exports })
	o.idle.shut() // for good
	o.last = o.atRest(func(last resources) bool { return last.within(o.first) })
	if !o.last.within(o.first) {
		o.must(fmt.Errorf("resources: saltweir began with %v, and after %d requests has %v", o.first, o.last.requests, o.last))
	}
	o.world.checkMirror()
}

func (o *outcome) check() {
	o.verdict = o.ledger.judge(o.setup, time.Now())
	o.ledger.checkFailovers(o.verdict, time.Now())
	o.mustHaveNone(o.verdict.violations)
}

func (r *rig) mustHaveNone(violations []string) {
	const shown = 12
	if len(violations) > shown {
		violations = append(violations[:shown:shown], fmt.Sprintf("and %d more", len(violations)-shown))
	}
	if len(violations) > 0 {
		r.must(errors.New(strings.Join(violations, "\n")))
	}
}

// recover waits until every minion has returned a new job and the old ones, and there is a standby.
func (r *rig) recover() {
	r.sleep(0)
	since := time.Now()
	r.awaitNone(func() string {
		if silent := r.ledger.silentSince(since); len(silent) > 0 {
			r.enableAll()
			return fmt.Sprintf("a return from %s", strings.Join(silent, ", "))
		}
		if n := r.ledger.backlog(since); n > 0 {
			return fmt.Sprintf("returns: %d that one minion has neither made nor given up", n)
		}
		if pool := r.enableAll(); serving(pool) < 2 {
			return fmt.Sprintf("a standby to be up: %+v", pool.Masters)
		}
		return ""
	})
	r.ledger.happened(recovered, time.Now())
}

// enableAll undoes a drain that a restart with a full disk has brought back.
func (r *rig) enableAll() report.PoolStatus {
	pool, err := r.saltweir.pool()
	r.must(err)
	for _, m := range pool.Masters {
		if m.Drained {
			r.order(control.Enable, m.Address)
		}
	}
	return pool
}

func serving(pool report.PoolStatus) (n int) {
	for _, m := range pool.Masters {
		if m.State.Live() && !m.Draining {
			n++
		}
	}
	return n
}

// awaitWhole waits until saltweir says that all is as well as it is.
func (r *rig) awaitWhole() {
	r.awaitNone(func() string {
		var status struct {
			report.Status
			Findings []struct{ Code string }
		}
		var minions struct{ Counts roster.Counts }
		r.must(r.saltweir.getJSON("/api/v1/status", &status))
		r.must(r.saltweir.getJSON("/api/v1/minions", &minions))
		switch pool := status.Pools[0]; {
		case serving(pool) != len(r.sites) || len(pool.Masters) != len(r.sites):
			return fmt.Sprintf("all masters, and no others, to be up: %+v", pool.Masters)
		case r.shareKeys && slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.SharedKeys != report.KeysHeld }):
			return fmt.Sprintf("all masters to hold the shared keys: %+v", pool.Masters)
		case slices.Contains(status.Findings, struct{ Code string }{"state_not_saved"}):
			return "the state to be saved again"
		case r.named() && minions.Counts.Present != len(r.ids):
			return fmt.Sprintf("presence: all minions to be present: %+v", minions.Counts)
		}
		for _, id := range r.ids {
			if r.named() && !r.ledger.announced(id) {
				return fmt.Sprintf("presence: %s to be announced as new", id)
			}
		}
		return ""
	})
}

// atRest waits for the last returns of jobs that have been stopped, and measures
// saltweir until the result is good or patience has run out.
func (o *outcome) atRest(good func(resources) bool) resources {
	o.sleep(tcpIdleTime)
	for o.check(); o.verdict.pending > 0; o.check() {
		o.sleep(500 * time.Millisecond)
	}
	o.awaitNone(func() string {
		var status report.Status
		o.must(o.saltweir.getJSON("/api/v1/status", &status))
		if status.BufferedBytes != 0 {
			return fmt.Sprintf("resources: an idle saltweir to give back %d buffered bytes", status.BufferedBytes)
		}
		return ""
	})
	o.world.awaitMirror()
	held := o.measure()
	for deadline := time.Now().Add(patience / 2); !good(held) && time.Now().Before(deadline); held = o.measure() {
		o.sleep(time.Second)
	}
	return held
}

// tcpIdleTime is how long saltweir may keep an idle connection to a tcp master.
const tcpIdleTime = 3 * time.Second
