package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/saltweir/saltweir/report"
)

const (
	// verdictPatience bounds the wait before READY: no master may make a start fail.
	verdictPatience = 10 * time.Second
	verdictPoll     = 20 * time.Millisecond
	summaryPeriod   = 2 * time.Second
)

// serviceManager tells systemd how the proxy is. Without systemd it does nothing.
type serviceManager struct {
	status func() report.Status
	// ticks counts the rounds of the proxy's loop, and takes the proxy's lock to say so.
	ticks    func() uint64
	patience time.Duration
	log      *slog.Logger

	failing bool
}

// run returns when ctx ends, which it reports as the start of the shutdown if a signal is the cause.
func (s *serviceManager) run(ctx context.Context) error {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return nil
	}
	period := summaryPeriod
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		s.log.Warn("systemd's watchdog is not served; check WATCHDOG_USEC and WATCHDOG_PID", "error", err.Error())
	} else if watchdog > 0 {
		period = min(period, watchdog/4)
	}

	for deadline := time.Now().Add(s.patience); !judged(s.status()) && time.Now().Before(deadline); {
		if !s.pause(ctx, verdictPoll) {
			return nil
		}
	}
	for ready, last := false, uint64(0); ; {
		lines := []string{"STATUS=" + summarize(s.status())}
		if !ready {
			lines = append(lines, daemon.SdNotifyReady)
		}
		if ticks := s.ticks(); watchdog > 0 && ticks != last {
			lines, last = append(lines, daemon.SdNotifyWatchdog), ticks
		}
		ready = s.notify(lines...) || ready
		if !s.pause(ctx, period) {
			return nil
		}
	}
}

// pause reports whether d passed before the shutdown began.
func (s *serviceManager) pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		// systemd would kill a process that started afresh once it had said this.
		if errors.Is(context.Cause(ctx), errStopping) {
			s.notify("STATUS=letting requests in flight finish", daemon.SdNotifyStopping)
		}
		return false
	}
}

func (s *serviceManager) notify(lines ...string) (sent bool) {
	_, err := daemon.SdNotify(false, strings.Join(lines, "\n"))
	if err != nil && !s.failing {
		s.log.Warn("systemd cannot be notified, and may restart saltweir; check NOTIFY_SOCKET", "error", err.Error())
	}
	s.failing = err != nil
	return err == nil
}

// nameMainProcess tells systemd which process serves from now on. This one then tells it nothing more.
func nameMainProcess(pid int) error {
	_, err := daemon.SdNotify(true, fmt.Sprint("MAINPID=", pid))
	return err
}

// judged reports whether every master has its first verdict, and every pool that can serve does.
func judged(status report.Status) bool {
	for _, pool := range status.Pools {
		started := len(pool.Masters)+len(pool.Names) > 0
		resolving := slices.ContainsFunc(pool.Names, func(n report.NameStatus) bool { return len(n.Addresses) == 0 && n.Error == "" })
		probing := slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.State == report.Unknown })
		usable := slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.State.Live() && !m.Drained })
		if !started || resolving || probing || usable && !pool.Ready {
			return false
		}
	}
	return true
}

// summarize makes the line that `systemctl status` shows.
func summarize(status report.Status) string {
	var pools []string
	for _, pool := range status.Pools {
		live, verb := 0, "serving"
		for _, m := range pool.Masters {
			if m.State.Live() {
				live++
			}
		}
		if !pool.Ready {
			verb = "NOT serving"
		}
		pools = append(pools, fmt.Sprintf("%s: %s, masters live: %d of %d, subscribers: %d", pool.Name, verb, live, len(pool.Masters), pool.Subscribers))
	}
	return strings.Join(pools, "; ")
}
