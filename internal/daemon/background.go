package daemon

import (
	"context"
	"log/slog"
)

// background runs a service that the proxy can do without. The function that
// it returns stops the service and waits for it.
func background(log *slog.Logger, run func(context.Context) error) (stop func()) {
	return backgroundUntil(context.Background(), log, run)
}

// together is backgroundUntil for several services.
func together(ctx context.Context, log *slog.Logger, services ...func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var stops []func()
	for _, run := range services {
		stops = append(stops, backgroundUntil(ctx, log, run))
	}
	return func() {
		cancel()
		for _, stop := range stops {
			stop()
		}
	}
}

// backgroundUntil is background for a service that also stops when ctx ends.
func backgroundUntil(ctx context.Context, log *slog.Logger, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			log.Error("a service has failed; minions are still served, and a restart brings it back", "error", err.Error())
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
