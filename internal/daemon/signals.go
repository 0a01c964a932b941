package daemon

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// signals holds caught signals until they are served. Each sort has a channel
// of its own, so that a burst of one cannot crowd out another.
type signals struct{ stop, hangup chan os.Signal }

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

// serve calls stop at the first SIGTERM or SIGINT, and ends the process at the
// second. It returns when ctx ends.
func (s signals) serve(ctx context.Context, stop func(), log *slog.Logger) {
	for stopping := false; ; {
		select {
		case <-ctx.Done():
			return
		case caught := <-s.stop:
			if stopping {
				os.Exit(128 + int(caught.(syscall.Signal)))
			}
			stopping = true
			log.Info("stopping once requests in flight are done; signal again to stop at once", "signal", caught.String())
			stop()
		}
	}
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
