package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/saltweir/saltweir/internal/sim/standin"
)

// master is a simulated master that can be killed and started again.
type master struct {
	config  standin.Config
	running *standin.Master // nil while it is dead
	stop    func()
}

func (m *master) start() error {
	running, err := standin.Listen(m.config)
	if err != nil {
		return fmt.Errorf("starting a simulated master: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = running.Run(ctx) // saltweir reports a master that fails
	}()
	m.running, m.stop = running, func() { cancel(); <-done }
	return nil
}

func (m *master) kill() {
	if m.running != nil {
		m.stop()
		m.running = nil
	}
}

// work takes about as long as a lightly loaded master would.
func work(ctx context.Context, r standin.Request) {
	usual := 2 * time.Millisecond
	if r.Command == "_pillar" {
		usual = 25 * time.Millisecond
	}
	_ = pause(ctx, usual+rand.N(usual))
}
