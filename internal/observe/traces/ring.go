package traces

// ring holds the latest entries, in no order.
type ring struct {
	entries []entry
	next    int
}

func newRing(size int) ring { return ring{entries: make([]entry, 0, size)} }

func (r *ring) add(e entry) {
	if len(r.entries) < cap(r.entries) {
		r.entries = append(r.entries, e)
		return
	}
	r.entries[r.next] = e
	r.next = (r.next + 1) % len(r.entries)
}
