package roster

import (
	"iter"
	"slices"
	"strings"
	"sync"
)

// index lists the roster by id. Readers bring it up to date, so that the data
// path never sorts.
type index struct {
	mu     sync.Mutex // taken before Roster.mu
	sorted []*minion  // replaced, never changed; it may hold forgotten minions
}

func byID(a, b *minion) int { return strings.Compare(a.id, b.id) }

func (r *Roster) sorted() []*minion {
	r.index.mu.Lock()
	defer r.index.mu.Unlock()
	r.mu.Lock()
	added := r.added
	r.added = nil
	r.mu.Unlock()
	if len(added) == 0 {
		return r.index.sorted
	}
	slices.SortFunc(added, byID)
	old := r.index.sorted
	merged := make([]*minion, 0, len(old)+len(added))
	for _, m := range added {
		before, _ := slices.BinarySearchFunc(old, m, byID)
		merged, old = append(append(merged, old[:before]...), m), old[before:]
	}
	merged = append(merged, old...)
	r.index.sorted = merged
	return merged
}

// compact drops forgotten minions from the index.
func (r *Roster) compact() {
	r.sorted()
	r.index.mu.Lock()
	defer r.index.mu.Unlock()
	r.index.sorted = slices.Collect(r.walk(r.index.sorted))
}

// chunk is how many minions are visited for one taking of the lock.
const chunk = 256

// walk yields those of minions that are in the roster. The loop's body runs
// with the lock held.
func (r *Roster) walk(minions []*minion) iter.Seq[*minion] {
	visit := func(part []*minion, yield func(*minion) bool) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, m := range part {
			if m.verified && !yield(m) {
				return false
			}
		}
		return true
	}
	return func(yield func(*minion) bool) {
		for part := range slices.Chunk(minions, chunk) {
			if !visit(part, yield) {
				return
			}
		}
	}
}

// all yields the roster by id. The loop's body runs with the lock held.
func (r *Roster) all() iter.Seq[*minion] { return r.walk(r.sorted()) }
