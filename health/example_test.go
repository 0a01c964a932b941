package health_test

import (
	"context"
	"fmt"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/report"
)

// mirror is a Probe whose master answers every echo. A real one would speak to a socket.
type mirror chan uint64

func (mirror) Pongs() bool { return false }
func (mirror) Ping(uint64) {}

func (m mirror) Echo(n uint64) bool {
	select {
	case m <- n:
		return true
	default:
		return false
	}
}

func (m mirror) Listen(ctx context.Context, signs health.Signs) error {
	for {
		select {
		case n := <-m:
			signs.Echo(n)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// onVerdict is a Watcher that wants nothing but verdicts.
type onVerdict func(health.Verdict)

func (f onVerdict) Judged(v health.Verdict)    { f(v) }
func (onVerdict) Echoed(_, _ time.Time)        {}
func (onVerdict) Resubscribed()                {}
func (onVerdict) Needs() (needed, loaded bool) { return true, false }

func Example() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	dial := func(context.Context, report.Port) (health.Probe, error) { return make(mirror, 1), nil }
	health.NewMonitor(health.Config(config.Default().Health), dial, onVerdict(func(v health.Verdict) {
		if v.State.Live() {
			fmt.Println("the master is", v.State)
			stop()
		}
	})).Run(ctx)
	// Output: the master is up
}
