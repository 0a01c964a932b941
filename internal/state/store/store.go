// Package store keeps saltweir's state in one bbolt file in the state folder.
//
// The file is read whole at the start and only written afterwards: its owners
// hold the state in memory, so that no disk can delay or stop them.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	fileName    = "state.db"
	asidePrefix = fileName + ".damaged-"
)

// The reasons for which a state folder must not be used, nor done without.
var (
	ErrInUse       = errors.New("another saltweir is using it; stop that one, or give this one its own state_dir")
	ErrNewerFormat = errors.New("it was written by a newer saltweir; run that release, or move the file away to start afresh")
)

// Store is a locked state folder. It is for one goroutine at a time.
type Store struct {
	dir      string
	lock     *os.File
	db       *bolt.DB // nil until a write has opened it
	damaged  bool     // the file must be set aside before anything is written
	reserved uint64
}

// Open locks the folder, which it creates if need be, and reads the state. A
// damaged file reads as empty, and the first write sets it aside.
func Open(dir string) (*Store, Contents, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, nil, fmt.Errorf("state folder %s: %w", dir, err)
	}
	s := &Store{dir: dir, lock: lock}
	contents, err := read(s.path())
	s.damaged = errors.Is(err, errDamaged)
	if err != nil && !s.damaged {
		_ = lock.Close()
		return nil, nil, fmt.Errorf("state file %s: %w", s.path(), err)
	}
	s.reserved = s.findReservation()
	return s, contents, nil
}

// lockFolder locks the folder itself, since a full disk may have no room for a
// lock file. The kernel lets go when the process dies.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = folder.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrInUse
		}
		return nil, fmt.Errorf("locking it: %w", err)
	}
	return folder, nil
}

func (s *Store) path() string { return filepath.Join(s.dir, fileName) }

// Write applies all of a batch or none of it. After an error, the file may be
// a new one, so the next batch must be Whole.
func (s *Store) Write(b *Batch) error {
	if s.damaged {
		if err := s.setAside(); err != nil {
			return err
		}
	}
	err := guard(func() error {
		if s.db == nil {
			if err := s.openForWriting(); err != nil {
				return err
			}
		}
		return s.db.Update(b.apply)
	})
	if errors.Is(err, errDamaged) {
		// bbolt may hold its locks after a panic, so closing it could hang.
		s.db, s.damaged = nil, true
	}
	return err
}

func (s *Store) openForWriting() error {
	if _, err := os.Lstat(s.path()); errors.Is(err, fs.ErrNotExist) {
		if err := s.create(); err != nil {
			return err
		}
	}
	db, err := bolt.Open(s.path(), 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
	s.db = db
	return err
}

// create builds the file under another name, so that a kill or a full disk
// cannot leave half of one to be taken for damage.
func (s *Store) create() error {
	draft := s.path() + ".new"
	_ = os.Remove(draft)
	db, err := bolt.Open(draft, 0o600, &bolt.Options{Timeout: time.Second})
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(writeFormat), db.Close()); err != nil {
		return err
	}
	return s.rename(draft, s.path())
}

func (s *Store) setAside() error {
	aside := filepath.Join(s.dir, asidePrefix+time.Now().UTC().Format("20060102T150405.000000000Z"))
	if err := s.rename(s.path(), aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("setting the damaged state file aside: %w", err)
	}
	s.damaged = false
	return nil
}

func (s *Store) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	// Some file systems cannot sync a folder; the rename has happened all the same.
	_ = s.lock.Sync()
	return nil
}

// SetAside returns the paths of the damaged files that lie in the folder.
func (s *Store) SetAside() []string {
	var paths []string
	for _, rest := range s.namesAfter(asidePrefix) {
		paths = append(paths, filepath.Join(s.dir, asidePrefix+rest))
	}
	return paths
}

// namesAfter returns what follows prefix in the names of the folder's files.
func (s *Store) namesAfter(prefix string) []string {
	entries, _ := os.ReadDir(s.dir)
	var rests []string
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			rests = append(rests, rest)
		}
	}
	return rests
}

// Close closes the file and unlocks the folder.
func (s *Store) Close() error {
	var err error
	if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.lock.Close())
}
