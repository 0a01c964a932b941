package main

import (
	"context"
	"sync"
	"time"
)

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}

// gate keeps goroutines waiting while anyone has it shut.
type gate struct {
	mu      sync.Mutex // guards the rest
	holders int
	opened  chan struct{} // nil while it is open
}

func (g *gate) shut() (open func()) {
	defer hold(&g.mu)()
	if g.holders++; g.holders == 1 {
		g.opened = make(chan struct{})
	}
	return func() {
		defer hold(&g.mu)()
		if g.holders--; g.holders == 0 {
			close(g.opened)
			g.opened = nil
		}
	}
}

// pass reports whether the gate was open before ctx ended.
func (g *gate) pass(ctx context.Context) bool {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		select {
		case <-opened:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
