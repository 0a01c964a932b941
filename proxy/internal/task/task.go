// Package task runs the goroutines of a proxy, so that one call stops and waits for them all.
package task

import (
	"context"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
)

// Group is a set of tasks.
type Group struct {
	// Gate is closed during a handover. A task is inside it for each step that changes what is handed over.
	Gate netio.Gate

	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex // orders Go and Stop
	running sync.WaitGroup
}

// NewGroup returns a Group that runs tasks until Stop.
func NewGroup() *Group {
	ctx, cancel := context.WithCancel(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Go runs task until stop is called or the Group stops. ok is false, and nothing is run, if it has stopped.
func (g *Group) Go(task func(context.Context)) (stop func(), ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return func() {}, false
	}
	ctx, cancel := context.WithCancel(g.ctx)
	g.running.Go(func() { defer cancel(); task(ctx) })
	return cancel, true
}

// Cancel tells every task to end.
func (g *Group) Cancel() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel()
}

// Stop ends every task, and waits for them.
func (g *Group) Stop() {
	g.Cancel()
	g.running.Wait()
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Signal wakes one goroutine, however often it is raised meanwhile.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits. It does nothing to a nil Signal.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
