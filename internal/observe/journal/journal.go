// Package journal numbers what happened, and keeps the recent part of it.
//
// An entry is added, then numbered, then shown. Its owner saves it between the
// last two steps, so that what a reader has seen is still there after a crash.
package journal

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/state/store"
)

// Options bounds a Journal.
type Options struct {
	MaxEvents int // of each class
	MaxAge    time.Duration
}

// Journal is safe for concurrent use.
type Journal struct {
	opts Options
	id   string

	inbox inbox

	mu      sync.Mutex // guards the rest; the data path never takes it
	kept    [classes][]*record
	totals  map[Type]uint64   // in this run
	last    uint64            // the highest number given out
	shown   uint64            // the highest number that readers see
	saved   uint64            // the highest number put in a batch
	dropped []uint64          // saved, and since trimmed
	more    chan struct{}     // closed and replaced when shown rises
	cursors map[string]Cursor // as of last
	moved   bool              // since they were saved
}

// idKey sorts after every event's key.
const idKey = "id"

// New returns the journal that stored holds. Its next number is above floor.
func New(opts Options, stored store.Contents, floor uint64) *Journal {
	j := &Journal{opts: opts, id: rand.Text(), inbox: newInbox(), totals: map[Type]uint64{}, last: floor, more: make(chan struct{})}
	for key, entry := range store.Records[*Entry](stored, store.Journal) {
		if key == idKey {
			j.id = entry.ID
			continue
		}
		entry.Time = entry.Time.UTC()
		c := entry.Type.class()
		j.kept[c] = append(j.kept[c], j.inbox.packer.pack(*entry))
		j.last = max(j.last, entry.Seq)
	}
	j.shown, j.saved = j.last, j.last
	j.cursors = maps.Collect(store.Records[Cursor](stored, store.Cursors))
	maps.Copy(j.inbox.cursors, j.cursors)
	return j
}

// Add queues entries for the next call of Number. It does not block.
func (j *Journal) Add(entries ...Entry) { j.inbox.add(entries...) }

// Number gives numbers to the entries that were added, and returns them. It
// also drops what is beyond the bounds.
func (j *Journal) Number(now time.Time) iter.Seq[Entry] {
	added, cursors := j.inbox.take()
	j.mu.Lock()
	defer j.mu.Unlock()
	if cursors != nil {
		j.cursors, j.moved = cursors, true
	}
	for _, r := range added {
		j.last++
		j.totals[r.rest.Type]++
		r.seq, r.time = j.last, cmp.Or(r.time, now).UTC()
		c := r.rest.Type.class()
		j.kept[c] = append(j.kept[c], r)
	}
	for c, kept := range j.kept {
		for len(kept) > j.opts.MaxEvents || len(kept) > 0 && now.Sub(kept[0].time) > j.opts.MaxAge {
			if kept[0].seq <= j.saved {
				j.dropped = append(j.dropped, kept[0].seq)
			}
			kept[0], kept = nil, kept[1:]
		}
		j.kept[c] = kept
	}
	return func(yield func(Entry) bool) {
		for _, r := range added {
			if !yield(r.entry()) {
				return
			}
		}
	}
}

// Last returns the highest number given out.
func (j *Journal) Last() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.last
}

// Total returns how many entries of a type this run has numbered.
func (j *Journal) Total(t Type) uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.totals[t]
}

// Save puts what changed since the last call into b.
func (j *Journal) Save(b *store.Batch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if b.Whole {
		j.saved, j.dropped = 0, nil
	}
	for _, seq := range j.dropped {
		b.Delete(store.Journal, key(seq))
	}
	if j.saved < j.last {
		b.Put(store.Journal, idKey, map[string]string{"id": j.id})
	}
	for _, kept := range j.kept {
		for _, r := range after(kept, j.saved) {
			b.Put(store.Journal, key(r.seq), r.entry())
		}
	}
	if j.moved || b.Whole {
		for master, cursor := range j.cursors {
			b.Put(store.Cursors, master, cursor)
		}
	}
	j.saved, j.dropped, j.moved = j.last, nil, false
}

func key(seq uint64) string { return fmt.Sprintf("%020d", seq) }

// Show lets readers see every numbered entry.
func (j *Journal) Show() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.shown < j.last {
		j.shown = j.last
		close(j.more)
		j.more = make(chan struct{})
	}
}

// Page is a run of entries, as /api/v1/events serves it.
type Page struct {
	// Journal differs between saltweirs, and after the state was lost. A reader's
	// place in one journal means nothing in another.
	Journal string  `json:"journal"`
	Events  []Entry `json:"events"`
	LastSeq uint64  `json:"last_seq"` // no event so far has a higher number
	More    bool    `json:"more"`     // the limit cut the page short
}

// Read returns up to limit entries numbered above seq, oldest first, and a
// channel that is closed once entries later than the page's LastSeq exist.
func (j *Journal) Read(seq uint64, limit int) (Page, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var found []*record
	for _, kept := range j.kept {
		later := after(kept, seq)
		later = later[:len(later)-len(after(later, j.shown))]
		found = append(found, later[:min(len(later), limit+1)]...)
	}
	slices.SortFunc(found, func(a, b *record) int { return cmp.Compare(a.seq, b.seq) })
	page := Page{Journal: j.id, Events: make([]Entry, min(len(found), limit)), LastSeq: j.shown, More: len(found) > limit}
	for i := range page.Events {
		page.Events[i] = found[i].entry()
	}
	return page, j.more
}

func after(entries []*record, seq uint64) []*record {
	i, found := slices.BinarySearchFunc(entries, seq, func(r *record, seq uint64) int { return cmp.Compare(r.seq, seq) })
	if found {
		i++
	}
	return entries[i:]
}
