package health

import (
	"slices"
	"time"
)

const (
	echoMemory = time.Minute
	// One lost echo is a worker that was restarted; more are one that is stuck.
	lostToDegrade = 2
)

// echoes finds stuck workers. Salt deals requests to its workers in turn, busy
// or not, so a stuck one swallows its share while the others hide the silence.
type echoes struct {
	recent     []echo // oldest first
	lastAnswer time.Time
	degraded   bool
}

type echo struct {
	sent     time.Time
	answered bool
}

func (e *echoes) sent(now time.Time) {
	stale := 0
	for stale < len(e.recent) && now.Sub(e.recent[stale].sent) > echoMemory {
		stale++
	}
	e.recent = append(e.recent[stale:], echo{sent: now})
}

func (e *echoes) answered(sent time.Time) {
	e.lastAnswer = later(e.lastAnswer, sent)
	e.excuse(sent)
}

// gaveUp excuses an echo that no later one had passed: every worker was busy.
func (e *echoes) gaveUp(sent time.Time) {
	if !e.lastAnswer.After(sent) {
		e.excuse(sent)
	}
}

func (e *echoes) excuse(sent time.Time) {
	if i, ok := slices.BinarySearchFunc(e.recent, sent, func(x echo, t time.Time) int { return x.sent.Compare(t) }); ok {
		e.recent[i].answered = true
	}
}

// lost counts the echoes that have waited longer than patience, although one
// sent well after them has come back; it is 0 unless that marks the master
// as degraded. A master that works off a backlog loses none.
func (e *echoes) lost(now time.Time, patience time.Duration) (lost, of int) {
	for _, x := range e.recent {
		if now.Sub(x.sent) > patience {
			of++
			if !x.answered && e.lastAnswer.Sub(x.sent) > patience/2 {
				lost++
			}
		}
	}
	if e.degraded = lost >= lostToDegrade || e.degraded && lost > 0; !e.degraded {
		return 0, of
	}
	return lost, of
}
