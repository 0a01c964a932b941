package demo

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// UntilStopped ends a context at Ctrl-C, or once nobody reads stdout, so that `saltweir demo | head` cleans up.
func UntilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-broken:
				// A write to any closed socket raises SIGPIPE too, and the demo closes many.
				if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(syscall.Stdout)}}, 0); n > 0 {
					stop()
				}
			}
		}
	}()
	return ctx, stop
}
