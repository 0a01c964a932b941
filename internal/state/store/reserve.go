package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// The highest event number that may have been used is kept in the name of an
// empty file. That outlives a damaged state file, and a full disk can usually
// still rename.
const reservationPrefix = "events-below-"

// Reserved returns a number above every event number that was reserved in
// this folder, or 0.
func (s *Store) Reserved() uint64 { return s.reserved }

// Reserve records that event numbers below limit may be used.
func (s *Store) Reserve(limit uint64) error {
	if limit <= s.reserved {
		return nil
	}
	err := s.rename(s.reservationPath(s.reserved), s.reservationPath(limit))
	if errors.Is(err, fs.ErrNotExist) {
		err = os.WriteFile(s.reservationPath(limit), nil, 0o600)
	}
	if err == nil {
		s.reserved = limit
	}
	return err
}

func (s *Store) reservationPath(limit uint64) string {
	return filepath.Join(s.dir, reservationPrefix+strconv.FormatUint(limit, 10))
}

func (s *Store) findReservation() uint64 {
	var highest uint64
	for _, digits := range s.namesAfter(reservationPrefix) {
		// Event numbers stay within the 53 bits that JSON readers keep exact.
		if limit, err := strconv.ParseUint(digits, 10, 53); err == nil {
			highest = max(highest, limit)
		}
	}
	return highest
}
