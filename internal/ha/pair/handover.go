package pair

import (
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
)

// Handover is what a Host has been told. Its follower would tell the next process within a second, but
// until then the other host could learn of no publish, and a move would be called off. Its tags are a promise.
type Handover struct {
	Pair       findings.Pair `json:"pair"`
	Keys       []string      `json:"keys"`
	Told       time.Time     `json:"told"`
	FirstCheck time.Time     `json:"first_check"`
	LastCheck  time.Time     `json:"last_check"`
	Leaving    time.Time     `json:"leaving"`
}

// Handover returns what h knows now.
func (h *Host) Handover() Handover {
	h.mu.Lock()
	defer h.mu.Unlock()
	return Handover{h.word.Pair, h.word.Keys, h.told, h.checks.first, h.checks.last, h.leaving}
}

// Inherit fills a Host that is not yet in use.
func (h *Host) Inherit(from Handover) {
	h.word = word{Pair: from.Pair, Keys: from.Keys}
	h.told, h.checks, h.leaving = from.Told, streak{from.FirstCheck, from.LastCheck}, from.Leaving
}
