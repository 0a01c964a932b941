package logs

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

// summaryInterval is how often suppressed lines are accounted for.
const summaryInterval = time.Minute

// Events logs reports: each change of state once, and what may repeat without
// end at a bounded rate.
type Events struct {
	log      *slog.Logger
	refusals map[report.Cause]*throttle[netip.Addr] // not changed after NewEvents
	unheard  *throttle[string]

	mu           sync.Mutex // guards failingNames
	failingNames map[source[string]]bool
}

// otherCause stands for every cause that report.Causes lacks.
const otherCause report.Cause = "other"

// NewEvents returns an Events that logs to log, which must not block.
func NewEvents(log *slog.Logger) *Events {
	e := &Events{
		log:          log,
		refusals:     map[report.Cause]*throttle[netip.Addr]{otherCause: newThrottle[netip.Addr]()},
		unheard:      newThrottle[string](),
		failingNames: map[source[string]]bool{},
	}
	for _, cause := range report.Causes {
		e.refusals[cause] = newThrottle[netip.Addr]()
	}
	return e
}

func (e *Events) debug() bool { return e.log.Enabled(context.Background(), slog.LevelDebug) }

// Record logs event, if it deserves a line.
func (e *Events) Record(event report.Event) {
	switch event := event.(type) {
	case *report.Request:
		e.request(event)
	case *report.Publish:
		e.publish(event)
	case *report.Refusal:
		e.refusal(event)
	case *report.Health:
		e.health(event)
	case *report.Move:
		e.move(event)
	case *report.Serving:
		e.serving(event)
	case *report.Rekey:
		e.log.Info("master's minions must auth again", "pool", event.Pool, "master", event.Master, "reason", sentence(event.Reason))
	case *report.WrongPublishPort:
		e.wrongPublishPort(event)
	case *report.Lookup:
		e.lookup(event)
	}
}

// Run says how many lines were suppressed, at intervals and when ctx ends.
func (e *Events) Run(ctx context.Context) {
	ticker := time.NewTicker(summaryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			e.summarize()
		case <-ctx.Done():
			e.summarize()
			return
		}
	}
}
