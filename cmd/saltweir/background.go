package main

import (
	"context"
	"log/slog"
)

// background runs a service that the proxy can do without. The function that
// it returns stops the service and waits for it.
func background(log *slog.Logger, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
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
