package roster

import (
	"time"

	"github.com/saltweir/saltweir/internal/state/store"
)

// Change says that a minion has become present, or has been lost.
type Change struct {
	ID, Pool, Master, Address string
	Present                   bool
}

// maxChanges bounds one call of Advance, and so the time that Show holds the lock.
const maxChanges = 5000

// Advance moves the roster's clock on and returns the changes of presence that
// are due. Readers see them after Show.
func (r *Roster) Advance(now time.Time, elapsed time.Duration) []Change {
	// What has happened since the last call is dated by the clock as it was
	// then. Deciding by that time too makes no wait shorter than it should be.
	r.mu.Lock()
	clock := r.clock
	r.clock += elapsed
	r.mu.Unlock()

	var changes []Change
	for more := true; more && len(changes) < maxChanges; {
		r.mu.Lock()
		var m *minion
		if m, more = r.nextDue(clock); more && m.verified {
			r.locate(m)
			if change, ok := r.decide(m, now, clock); ok {
				changes = append(changes, change)
			}
		}
		r.mu.Unlock()
	}
	return changes
}

func (r *Roster) nextDue(clock time.Duration) (*minion, bool) {
	if s, ok := r.settling.next(clock); ok {
		if s.slot >= 0 {
			s.settled = true
			s.minion.presence.settled++
		}
		return s.minion, true
	}
	for _, queue := range []*timers[*minion]{&r.review, &r.leaving, &r.restored} {
		if m, ok := queue.next(clock); ok {
			return m, true
		}
	}
	return nil, false
}

func (r *Roster) decide(m *minion, now time.Time, clock time.Duration) (Change, bool) {
	if p := &m.presence; p.present && p.open == 0 && clock >= p.lostAt && r.mayBeUnread(m) {
		p.lostAt = r.clock + r.opts.Grace
		r.leaving.add(p.lostAt, m)
	}
	if p := &m.presence; m.vouched && p.present && p.open == 0 && clock >= p.lostAt && clock < r.vouchedUntil {
		r.awaitVouched(m)
	}
	if !m.presence.decide(clock) {
		return Change{}, false
	}
	m.Present, m.Since = m.presence.present, now.UnixMilli()
	r.touch(m)
	r.unshown = append(r.unshown, m)
	change := Change{ID: m.id, Pool: m.Pool, Master: m.Master, Address: m.Address.String(), Present: m.Present}
	// One that has gone on to a pool where presence cannot be known is not lost.
	return change, m.Present || r.opts.Named[m.Pool]
}

// Show lets readers see what Advance decided. No reader of the roster runs
// between that and the end of together.
func (r *Roster) Show(together func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.unshown {
		if m.Present && !m.shownPresent {
			r.counts.Present++
		} else if !m.Present && m.shownPresent {
			r.counts.Present--
		}
		m.shownPresent, m.shownSince = m.Present, m.Since
	}
	r.unshown = nil
	together()
}

// A failover moves every minion, and to save them all at once would take the CPU from the new master's first job.
const movesPerSave = 200

// Save puts what changed since the last call into b, but only some of the changes of master.
func (r *Roster) Save(b *store.Batch) {
	if b.Whole {
		for m := range r.all() {
			r.touch(m)
		}
	}
	r.mu.Lock()
	due := min(len(r.moved), movesPerSave)
	for _, m := range r.moved[:due] {
		if m.moved = false; m.verified {
			r.touch(m)
		}
	}
	r.moved = r.moved[due:]
	unsaved := r.unsaved
	r.unsaved = nil
	r.mu.Unlock()
	for _, m := range unsaved {
		r.mu.Lock()
		m.unsaved, m.savedRequest = false, m.LastRequest
		f, verified := m.facts, m.verified
		r.mu.Unlock()
		// A forgotten id that is back has a new minion, later in the list.
		if verified {
			b.Put(store.Roster, m.id, f)
		} else {
			b.Delete(store.Roster, m.id)
		}
	}
}

// SaveAll is Save for a clean stop: it adds the times of recent requests, and every change of master.
func (r *Roster) SaveAll(b *store.Batch) {
	for m := range r.all() {
		if m.moved || m.LastRequest != m.savedRequest {
			r.touch(m)
		}
	}
	r.Save(b)
}
