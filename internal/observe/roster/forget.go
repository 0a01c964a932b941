package roster

import (
	"slices"
	"time"
)

// Forgotten is the result of Forget.
type Forgotten struct {
	Forgotten []string `json:"forgotten"`
	Present   []string `json:"present"` // they matched, and were kept
}

// Forget removes the minions that match and have not been heard of since
// before. A present one is never removed.
func (r *Roster) Forget(matches func(id string) bool, before time.Time) Forgotten {
	result := Forgotten{Forgotten: []string{}, Present: []string{}}
	for m := range r.all() {
		switch {
		case !matches(m.id):
		case !m.absent():
			result.Present = append(result.Present, m.id)
		case m.lastHeard() <= before.UnixMilli():
			r.forget(m)
			result.Forgotten = append(result.Forgotten, m.id)
		}
	}
	if len(result.Forgotten) > 0 {
		r.compact()
	}
	return result
}

// Expire forgets the minions that have been absent for too long, and returns
// their ids. A full roster also gives up the tenth that has been absent longest.
func (r *Roster) Expire(now time.Time) []string {
	var before time.Time
	if r.opts.ForgetAfter > 0 {
		before = now.Add(-r.opts.ForgetAfter)
	}
	if r.Counts().Known >= r.opts.MaxMinions {
		var heard []int64
		for m := range r.all() {
			if m.absent() {
				heard = append(heard, m.lastHeard())
			}
		}
		if len(heard) > 0 {
			slices.Sort(heard)
			cut := heard[min(r.opts.MaxMinions/10, len(heard)-1)]
			before = time.UnixMilli(max(cut, before.UnixMilli()))
		}
	}
	return r.Forget(func(string) bool { return true }, before).Forgotten
}

func (m *minion) absent() bool { return !m.Present && !m.shownPresent && m.presence.settled == 0 }

func (m *minion) lastHeard() int64 { return max(m.Since, m.LastRequest) }

// forget retires m for good. The index and the queues may still point at it, so
// its young subscriptions, if it has any, go to a new and unverified minion.
func (r *Roster) forget(m *minion) {
	m.verified = false
	r.counts.Known--
	r.touch(m)
	delete(r.minions, m.id)
	if len(m.subs) == 0 {
		return
	}
	claim := &minion{id: m.id, presence: m.presence, subs: m.subs}
	for _, s := range claim.subs {
		s.minion = claim
	}
	m.subs = nil
	r.minions[m.id] = claim
	r.counts.Unverified++
}
