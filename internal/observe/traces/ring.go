package traces

// ring holds the latest entries, in no order.
type ring struct {
	entries []entry
	oldest  int
}

func newRing(size int) ring { return ring{entries: make([]entry, 0, size)} }

// next returns the place of one more entry, which is the oldest's once the ring is full.
func (r *ring) next() *entry {
	if n := len(r.entries); n < cap(r.entries) {
		r.entries = r.entries[:n+1]
		return &r.entries[n]
	}
	e := &r.entries[r.oldest]
	if r.oldest++; r.oldest == len(r.entries) {
		r.oldest = 0
	}
	return e
}
