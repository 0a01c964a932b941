package traces

import (
	"cmp"
	"slices"
	"time"
)

const (
	slowMinutes   = 60
	slowPerMinute = 50
)

// slowest keeps each minute's slowest requests apart, so that one bad minute
// neither hides the others nor stays for ever.
type slowest [slowMinutes]struct {
	minute  int64
	entries []entry // slowest first
}

func (s *slowest) add(e *entry) {
	minute := e.ended().Unix() / 60
	slot := &s[uint64(minute)%slowMinutes]
	if slot.minute != minute {
		slot.minute, slot.entries = minute, slot.entries[:0]
	}
	if len(slot.entries) == slowPerMinute {
		if e.duration() <= slot.entries[slowPerMinute-1].duration() {
			return
		}
		slot.entries = slot.entries[:slowPerMinute-1]
	}
	i, _ := slices.BinarySearchFunc(slot.entries, *e, slowerFirst)
	slot.entries = slices.Insert(slot.entries, i, *e)
}

func (s *slowest) appendTo(entries []entry) []entry {
	for i := range s {
		entries = append(entries, s[i].entries...)
	}
	return entries
}

func tooOldForSlowest(e entry, now time.Time) bool {
	return now.Sub(e.ended()) > slowMinutes*time.Minute
}

func slowerFirst(a, b entry) int {
	return cmp.Or(cmp.Compare(b.duration(), a.duration()), newerFirst(a, b))
}

func newerFirst(a, b entry) int { return cmp.Compare(b.seq, a.seq) }
