// Package health decides whether a Salt master is alive. A Monitor probes both
// of its ports and its workers, and a state machine turns what it hears into
// verdicts, each with a reason in plain words.
package health

import (
	"context"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Config says when a master counts as down, and as up again. A field that is zero has saltweir's default.
type Config struct {
	Interval      time.Duration // between PINGs, and between redials
	Silence       time.Duration // of either port
	WorkerSilence time.Duration // with no reply to any request
	BusySilence   time.Duration // the same, while workers may be busy with our requests; WorkerSilence if less
	Rise          int           // good probes before a master that was down is up
}

// Verdict is a master's state, and why.
type Verdict struct {
	State  report.State
	Reason string
	Fault  report.Fault // a code for Reason, if it has one

	// The rest is set while the master is down.
	LastSign      time.Time // of life, from the part that failed
	PublisherOnly bool      // its workers answer, and only its publish port is closed
	Misconfigured bool      // a port answers, but not as the pool expects
}

// Traffic is what a master's requests show, and its probes cannot.
type Traffic struct {
	// Oldest is when the oldest unanswered request that may be slow work was sent; zero if there is none.
	// Workers that were sent one before they fell silent have Config.BusySilence, or if Patient for ever.
	Oldest  time.Time
	Patient bool
	// EngineSilent is since when the master's engine has left a question unanswered; zero if it has not. Where
	// the ports answer no PING, it tells a frozen master from busy workers. Alone it counts for nothing.
	EngineSilent time.Time
	// Fault makes the master degraded, or down if it is Fatal, for this Reason.
	Fault  report.Fault
	Reason string
	Fatal  bool
}

// Dial connects a Probe to one of a master's ports. It gives up when ctx ends.
type Dial func(ctx context.Context, port report.Port) (Probe, error)

// Probe is a transport's connection to one of a master's ports. Ping and Echo
// must not block.
type Probe interface {
	// Pongs reports whether the peer is sure to answer Ping.
	Pongs() bool
	// Ping asks the master's socket, which answers even if every worker is busy.
	Ping(n uint64)
	// Echo asks a worker, and reports whether the question was sent.
	Echo(n uint64) bool
	// Listen passes on what it hears until the connection or ctx ends, and
	// then closes the connection.
	Listen(ctx context.Context, signs Signs) error
}

// Signs takes what a Probe hears.
type Signs struct {
	Pong   func(n uint64)
	Echo   func(n uint64)
	GaveUp func(n uint64) // on an echo, so that its reply cannot come
	Data   func()         // any other bytes that the master sent of its own accord
}

// Watcher is told what a Monitor finds, from several goroutines.
type Watcher interface {
	// Judged gets each verdict that differs from the last, in order.
	Judged(Verdict)
	// Echoed says that a worker has answered an echo.
	Echoed(sent, now time.Time)
	// Resubscribed says that the publish port has accepted a new connection
	// after losing one, as after a restart.
	Resubscribed()
	// Needs is asked often. If needed, one good probe brings the master back.
	// If loaded, echoes are sent more often, to measure its queue.
	Needs() (needed, loaded bool)
}
