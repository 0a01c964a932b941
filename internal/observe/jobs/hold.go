package jobs

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	// maxHold is how long a span waits for an engine that is slow to answer.
	maxHold = 3 * time.Second
	maxHeld = 50_000
)

// hold keeps requests and publishes until the summaries that explain them have
// come. It has a lock of its own, so that the proxy's reports never wait for a poll or a query.
type hold struct {
	mu       sync.Mutex // guards the rest
	on       bool
	queue    []held
	hearings map[string]hearing // by master
	gaps     map[string]gap     // likewise
}

// gap is what saltweir has seen of a master since its engine last told all.
type gap struct {
	since       time.Time
	first, last time.Time // of its publishes to some minion
	down, fell  bool      // it is down; it has been
}

type held struct {
	event report.Event
	since time.Time
}

// offer reports whether it has taken the event.
func (h *hold) offer(event report.Event, now func() time.Time) bool {
	if health, ok := event.(*report.Health); ok {
		h.mu.Lock()
		defer h.mu.Unlock()
		g := h.gaps[health.Master]
		g.down = health.State == report.Down
		g.fell = g.fell || g.down
		h.gaps[health.Master] = g
		return false
	}
	publish, _ := event.(*report.Publish)
	if publish != nil && publish.Relayed && !publish.Deserted {
		return false // The one that counts is that of the master which has the minions.
	}
	request, _ := event.(*report.Request)
	// A request in which a key has found a traceparent is in Salt's trace already.
	wanted := publish != nil && publish.Job == nil || request != nil && request.MinionID != "" && request.Traceparent == ""
	if !wanted && publish == nil {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if publish != nil {
		h.hear(publish)
	}
	if !wanted || !h.on || len(h.queue) >= maxHeld {
		return false
	}
	h.queue = append(h.queue, held{event, now()})
	return true
}

// hear takes a publish to a deserted pool for one that the other host of a pair has delivered.
func (h *hold) hear(p *report.Publish) {
	heard := h.hearings[p.Master]
	last := &heard.some
	if p.Outcome == report.NoMinions && !p.Deserted {
		last = &heard.none
	} else if g := h.gaps[p.Master]; p.Received.After(g.since) {
		g.first, g.last = cmp.Or(g.first, p.Received), p.Received
		h.gaps[p.Master] = g
	}
	if p.Received.After(*last) {
		*last = p.Received
	}
	h.hearings[p.Master] = heard
}

func (h *hold) gapOf(master string) gap {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.gaps[master]
}

func (h *hold) closeGap(master string, at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	down := h.gaps[master].down
	h.gaps[master] = gap{since: at, down: down, fell: down}
}

// heard forgets the masters that have long been silent, and returns the rest.
func (h *hold) heard(now time.Time) map[string]hearing {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.hearings, func(_ string, last hearing) bool { return min(now.Sub(last.some), now.Sub(last.none)) > giveUp })
	return maps.Clone(h.hearings)
}

func (h *hold) set(on bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.on = on
}

// take returns what has been held since before a moment, oldest first.
func (h *hold) take(before time.Time) []held {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := slices.IndexFunc(h.queue, func(e held) bool { return e.since.After(before) })
	if n < 0 {
		n = len(h.queue)
	}
	due := h.queue[:n]
	h.queue = append([]held(nil), h.queue[n:]...)
	return due
}
