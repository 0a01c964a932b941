package store

import (
	"bytes"
	"hash/crc32"
	"os"
	"slices"
)

// Lock returns the locked folder. A process that is given a copy of it holds the lock too, so the lock never lapses.
func (s *Store) Lock() *os.File { return s.lock.Load() }

// Inherit is Open for a folder that another process has locked. It reads nothing,
// so the first batch must be Whole, and must wait until the other has stopped writing.
func Inherit(dir string, lock *os.File) *Store {
	s := &Store{dir: dir}
	s.lock.Store(lock)
	s.reserved = s.findReservation()
	return s
}

// Rows is a whole batch as it is handed over: each bucket's keys and bodies, as in the file.
type Rows map[Bucket][][2][]byte

// Rows returns what a file would hold after b, which must be Whole.
func (b *Batch) Rows() Rows {
	rows := Rows{}
	for name, changes := range b.changes {
		slices.SortStableFunc(changes, func(x, y change) int { return bytes.Compare(x.key, y.key) })
		for i, c := range changes {
			if last := i+1 == len(changes) || !bytes.Equal(c.key, changes[i+1].key); last && c.value != nil {
				rows[name] = append(rows[name], [2][]byte{c.key, c.value[crc32.Size:]})
			}
		}
	}
	return rows
}

// Contents returns the rows as their owners read them.
func (rows Rows) Contents() Contents {
	c := Contents{}
	for name, records := range rows {
		for _, r := range records {
			c[name] = append(c[name], record{string(r[0]), r[1]})
		}
	}
	return c
}
