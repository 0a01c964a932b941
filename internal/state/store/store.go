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
	"sync/atomic"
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

// ErrLost says that the file has been deleted. The next batch makes a new one.
var ErrLost = errors.New("the state file has been deleted")

// Store is a locked state folder. It is for one goroutine at a time.
type Store struct {
	dir      string
	lock     atomic.Pointer[os.File]
	db       *bolt.DB    // nil until a write has made it
	file     fs.FileInfo // what should be at the path; nil if nothing of ours
	found    Contents    // what was read, until it is in db
	damaged  bool        // the file must be set aside before anything is written
	reserved uint64
}

// Open locks the folder, which it creates if need be, and reads the state. A
// damaged file reads as empty, and the first write sets it aside.
func Open(dir string) (*Store, Contents, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, nil, fmt.Errorf("state folder %s: %w", dir, err)
	}
	s := &Store{dir: dir}
	s.lock.Store(lock)
	contents, err := read(s.path())
	s.damaged = errors.Is(err, errDamaged)
	if err != nil && !s.damaged {
		_ = lock.Close()
		return nil, nil, fmt.Errorf("state file %s: %w", s.path(), err)
	}
	s.found, s.reserved = contents, s.findReservation()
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
	// InUse holds the lock for a moment, and that must not fail a start.
	for range 50 {
		if err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil {
		_ = folder.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrInUse
		}
		return nil, fmt.Errorf("locking it: %w", err)
	}
	return folder, nil
}

// InUse reports whether a saltweir holds the folder.
func InUse(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	return errors.Is(syscall.Flock(int(folder.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func (s *Store) path() string { return filepath.Join(s.dir, fileName) }

// Write applies all of a batch or none of it. After an error, the file may be
// a new one, so the next batch must be Whole. An empty batch only looks for ErrLost.
func (s *Store) Write(b *Batch) error {
	if err := s.noteLoss(); err != nil {
		return err
	}
	if b.Empty() {
		return nil
	}
	if s.damaged {
		if err := s.setAside(); err != nil {
			return err
		}
	}
	err := guard(func() error {
		if s.db == nil {
			return s.create(b)
		}
		return s.update(b)
	})
	if errors.Is(err, errDamaged) {
		// bbolt may hold its locks after a panic, so closing it could hang.
		s.db, s.damaged = nil, true
	}
	return err
}

// update applies b, and then gives back the pages that bbolt has read through
// its mapping. They would count as resident memory, and the kernel's cache has
// them for the next write.
func (s *Store) update(b *Batch) error {
	var size int64 // before the write, so the mapping covers it
	err := s.db.Update(func(tx *bolt.Tx) error {
		size = tx.Size()
		return b.apply(tx)
	})
	if err == nil {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, s.db.Info().Data, uintptr(size), syscall.MADV_DONTNEED)
	}
	return err
}

// noteLoss lets go of a file or a folder that has been deleted or moved, since
// writes to it would go on succeeding.
func (s *Store) noteLoss() error {
	if !s.Held() {
		lock, err := lockFolder(s.dir)
		if err != nil {
			return fmt.Errorf("the state folder %s is gone, and cannot be had again: %w", s.dir, err)
		}
		_ = s.lock.Swap(lock).Close()
	}
	now, err := os.Stat(s.path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if s.file == nil || os.SameFile(s.file, now) {
		return nil
	}
	if s.db != nil {
		_ = s.db.Close()
	}
	// A file that someone has put in the place of ours is not ours to overwrite.
	s.db, s.file, s.damaged = nil, nil, err == nil
	s.reserved = s.findReservation()
	return ErrLost
}

// Held reports whether the folder at the path is still the one that was locked.
// Any goroutine may call it.
func (s *Store) Held() bool {
	locked, _ := s.lock.Load().Stat()
	now, _ := os.Stat(s.dir)
	return os.SameFile(locked, now)
}

// create copies what was read into a new file, applies b, and only then gives
// the file its name. So bbolt, which believes its list of free pages, never
// writes to a file that it did not make in this run, and a kill or a full disk
// cannot leave half of one.
func (s *Store) create(b *Batch) error {
	draft := s.path() + ".new"
	_ = os.Remove(draft)
	db, err := bolt.Open(draft, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return err
	}
	file, err := os.Stat(draft)
	if err == nil {
		err = db.Update(s.found.write)
	}
	if err == nil {
		err = db.Update(b.apply)
	}
	if err == nil {
		err = s.rename(draft, s.path())
	}
	if err != nil {
		_, _ = db.Close(), os.Remove(draft)
		return err
	}
	s.db, s.file, s.found = db, file, nil
	return nil
}

func (s *Store) setAside() error {
	aside := filepath.Join(s.dir, asidePrefix+time.Now().UTC().Format("20060102T150405.000000000Z"))
	if err := s.rename(s.path(), aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("setting the damaged state file aside: %w", err)
	}
	s.file, s.damaged = nil, false
	return nil
}

func (s *Store) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	// Some file systems cannot sync a folder; the rename has happened all the same.
	_ = s.lock.Load().Sync()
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
	return errors.Join(err, s.lock.Load().Close())
}
