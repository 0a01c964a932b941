package netio

import (
	"context"
	"sync"
)

// Gate brings goroutines to a stand, each between two steps of its work. One
// that is inside must not enter again, and should enter before it takes a lock. The zero Gate is open.
type Gate struct {
	mu     sync.Mutex
	inside int
	opened chan struct{} // nil while it is open
	empty  chan struct{} // closed once it is closed and nobody is inside
}

// Enter waits until g is open. Leave must follow.
func (g *Gate) Enter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.opened != nil {
		opened := g.opened
		g.mu.Unlock()
		<-opened
		g.mu.Lock()
	}
	g.inside++
}

// Leave ends what Enter began.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inside--; g.inside == 0 && g.opened != nil {
		close(g.empty)
	}
}

// Do runs step inside g.
func (g *Gate) Do(step func()) {
	g.Enter()
	defer g.Leave()
	step()
}

// Close lets nobody enter until Open.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		return
	}
	if g.opened, g.empty = make(chan struct{}), make(chan struct{}); g.inside == 0 {
		close(g.empty)
	}
}

// Wait returns once nobody is inside a closed Gate, or ctx ends.
func (g *Gate) Wait(ctx context.Context) error {
	g.mu.Lock()
	empty := g.empty
	g.mu.Unlock()
	select {
	case <-empty:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Open undoes Close.
func (g *Gate) Open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}
