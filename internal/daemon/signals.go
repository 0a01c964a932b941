package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signals holds caught signals until they are served. Each sort has a channel
// of its own, so that a burst of one cannot crowd out another.
type signals struct {
	stop, hangup chan os.Signal
	echo         time.Duration // for which a second stop signal is taken for the first
}

// heirsEcho is for a process that has taken over. A signal to its whole group or unit comes again from the process before it.
const heirsEcho = time.Second

var errStopping = errors.New("saltweir is stopping")

// catchSignals catches signals for the rest of the process's life.
func catchSignals() signals {
	s := signals{stop: make(chan os.Signal, 2), hangup: make(chan os.Signal, 1)}
	signal.Notify(s.stop, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(s.hangup, syscall.SIGHUP)
	// Go dies of a broken pipe on stderr unless SIGPIPE is caught. It is not
	// ignored instead, because child processes would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return s
}

// watch returns a context that ends at the first SIGTERM or SIGINT. A second ends the process, until unwatch is called.
func (s signals) watch(log *slog.Logger) (signalled context.Context, unwatch func()) {
	signalled, stop := context.WithCancelCause(context.Background())
	return signalled, background(log, func(ctx context.Context) error {
		for first := (time.Time{}); ; {
			select {
			case <-ctx.Done():
				return nil
			case caught := <-s.stop:
				if first.IsZero() {
					first = time.Now()
					log.Info("stopping once requests in flight are done; signal again to stop at once", "signal", caught.String())
					stop(errStopping)
				} else if time.Since(first) >= s.echo {
					os.Exit(128 + int(caught.(syscall.Signal)))
				}
			}
		}
	})
}

// serveHangups calls reload for each SIGHUP until ctx ends.
func (s signals) serveHangups(ctx context.Context, reload func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.hangup:
			reload()
		}
	}
}
