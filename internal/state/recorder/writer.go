package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/state/store"
)

// Trouble is what is wrong with the state folder.
type Trouble struct {
	NotSaved  string    // why the state is not being saved; empty if it is
	SetAside  []string  // damaged files that lie in the folder
	Rewritten time.Time // when the file was last found deleted, and written anew
}

// folder is a *store.Store.
type folder interface {
	Write(*store.Batch) error
	Held() bool
	Reserved() uint64
	Reserve(limit uint64) error
	SetAside() []string
	Close() error
}

const (
	patience      = time.Second      // with a write, before its changes are shown anyway
	closePatience = 5 * time.Second  // with a write at shutdown
	stuckAfter    = 10 * time.Second // a write that takes so long is reported
	retryEvery    = 5 * time.Second
	lookEvery     = 2 * time.Second // for files that have been deleted
	reserveAhead  = 100_000
)

// writer runs one write at a time in the background. Only trouble may be called
// from several goroutines.
type writer struct {
	folder  folder     // nil if there is none
	pending chan error // the write under way
	failed  bool       // the last write did, so the next must be whole
	lost    bool       // it failed because the file was deleted, which needs no pause
	whole   bool       // the next must be whole, although none has failed
	began   time.Time  // the last write
	lastSeq uint64     // the last event in it

	mu      sync.Mutex // guards the rest
	known   Trouble
	waiting time.Time // since when a write has been under way
}

// write saves what collect puts into a batch, and waits a while for the disk.
// While the disk is busy or failing it collects nothing, and the changes stay
// with their owners.
func (w *writer) write(lastSeq uint64, collect func(*store.Batch)) {
	if w.folder == nil {
		collect(&store.Batch{})
		return
	}
	pause := retryEvery
	if lastSeq != w.lastSeq {
		pause = patience // an event is about to be shown, and a kill would take it back
	}
	if !w.idle(0) || w.failed && !w.lost && time.Since(w.began) < pause {
		return
	}
	if w.start(lastSeq, collect) && w.idle(patience) && w.lost {
		w.start(lastSeq, collect)
		w.idle(patience)
	}
}

// start reports whether there was anything to begin.
func (w *writer) start(lastSeq uint64, collect func(*store.Batch)) bool {
	batch := &store.Batch{Whole: w.failed || w.whole}
	w.whole = false
	collect(batch)
	if batch.Empty() && time.Since(w.began) < lookEvery {
		return false
	}
	w.began, w.lastSeq = time.Now(), lastSeq
	w.mu.Lock()
	w.waiting = w.began
	w.mu.Unlock()

	done := make(chan error, 1)
	w.pending = done
	go func() { done <- w.save(lastSeq, batch) }()
	return true
}

func (w *writer) save(lastSeq uint64, batch *store.Batch) error {
	var err error
	if w.folder.Reserved() < lastSeq+reserveAhead/2 {
		err = w.folder.Reserve(lastSeq + reserveAhead)
	}
	err = cmp.Or(w.folder.Write(batch), err)
	trouble := Trouble{SetAside: w.folder.SetAside(), Rewritten: w.trouble(time.Time{}).Rewritten}
	if errors.Is(err, store.ErrLost) {
		trouble.Rewritten = time.Now()
	} else if err != nil {
		trouble.NotSaved = err.Error()
	}
	w.setTrouble(trouble)
	return err
}

// idle reports whether no write is under way, after waiting up to wait for one.
func (w *writer) idle(wait time.Duration) bool {
	if w.pending == nil {
		return true
	}
	var err error
	select {
	case err = <-w.pending:
	case <-time.After(wait):
		if len(w.pending) == 0 {
			return false
		}
		err = <-w.pending
	}
	w.pending, w.failed, w.lost = nil, err != nil, errors.Is(err, store.ErrLost)
	return true
}

func (w *writer) setTrouble(t Trouble) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.known, w.waiting = t, time.Time{}
}

func (w *writer) trouble(now time.Time) Trouble {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.known
	if !w.waiting.IsZero() && now.Sub(w.waiting) >= stuckAfter {
		t.NotSaved = fmt.Sprintf("a write has not ended in %s", stuckAfter)
	}
	return t
}

var errStuck = errors.New("the state was not saved: a write has not ended")

// close lets commit write once more. A disk that hangs does not hold up the exit.
func (w *writer) close(commit func()) error {
	if w.folder == nil {
		return nil
	}
	if !w.idle(closePatience) {
		return errStuck
	}
	w.began = time.Time{}
	commit()
	if !w.idle(closePatience) {
		return errStuck
	}
	err := w.folder.Close()
	if cause := w.trouble(time.Now()).NotSaved; cause != "" {
		return fmt.Errorf("the state was not saved: %s", cause)
	}
	return err
}
