package journal

// Cursor is the last of an engine's summaries that the journal has. It is saved
// in one write with the entries that they made, so a crash neither repeats nor loses any.
type Cursor struct {
	Run string `json:"run"`
	Seq uint64 `json:"seq"`
}

// Cursor returns a master's, which is zero if it has none. It outlasts the master's
// place in the config, since an engine that comes back tells again of all that it holds.
func (j *Journal) Cursor(master string) Cursor {
	in := &j.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.cursors[master]
}

// AddUpTo is Add for the entries that move a master's cursor.
func (j *Journal) AddUpTo(master string, cursor Cursor, entries ...Entry) {
	in := &j.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, entry := range entries {
		in.push(entry)
	}
	if in.cursors[master] != cursor {
		in.cursors[master], in.moved = cursor, true
	}
}
