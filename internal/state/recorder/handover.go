package recorder

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/state/store"
)

// Handover is all that a Recorder holds, but for the events that were sent
// ahead. It goes by way of memory, so that minions never wait for a disk. Its tags are a promise.
type Handover struct {
	Rows      store.Rows         `json:"rows"`
	Journal   journal.Handover   `json:"journal"`
	Readiness readiness.Handover `json:"readiness"`
	NotSaved  string             `json:"not_saved"`
	Rewritten time.Time          `json:"rewritten"`
}

// Lock returns the state folder's lock, if HasFolder.
func (r *Recorder) Lock() *os.File { return r.writer.folder.(*store.Store).Lock() }

// Handover leaves out the events up to seq. Run must have returned, and may be called again.
func (r *Recorder) Handover(seq uint64) Handover {
	b := &store.Batch{Whole: true}
	r.Roster.Save(b)
	r.Readiness.Save(b)
	r.memory.save(b)
	r.writer.whole = true // their owners now take those changes for saved
	trouble := r.Trouble()
	return Handover{b.Rows(), r.Journal.Handover(seq), r.Readiness.Handover(), trouble.NotSaved, trouble.Rewritten}
}

// Release is Close after a handover: it saves nothing, and the lock stays with the other process.
func (r *Recorder) Release() error {
	if !r.writer.idle(closePatience) {
		return errStuck
	}
	return r.writer.folder.Close()
}

// Inherit is Open for a folder that another process has locked. It reads that one's events, which may
// take long, and then asks for the rest. Run and Close must wait for the other's Release.
func Inherit(opts Options, lock *os.File, history journal.Handover, rest func() (Handover, error)) (*Recorder, error) {
	events := journal.New(opts.Journal, nil, 0)
	events.Inherit(history)
	h, err := rest()
	if err != nil {
		return nil, err
	}
	events.Inherit(h.Journal)
	folder := store.Inherit(opts.Dir, lock)
	w := &writer{folder: folder, whole: true, known: Trouble{NotSaved: h.NotSaved, SetAside: folder.SetAside(), Rewritten: h.Rewritten}}
	r := newRecorder(opts, h.Rows.Contents(), events, w)
	r.Readiness.Inherit(h.Readiness)
	return r, nil
}

// Upgraded records that this process has taken over. It returns once that is in the journal.
func (r *Recorder) Upgraded(ctx context.Context, user, from, to string) {
	r.Journal.Add(journal.Entry{
		Type: journal.OperatorUpgrade, User: user, From: from, To: to, Message: fmt.Sprintf("%s upgraded saltweir from %s to %s", user, from, to),
	})
	r.flush(ctx)
}

// NotUpgraded records why an upgrade failed. It returns once that is in the journal.
func (r *Recorder) NotUpgraded(ctx context.Context, user string, cause error) {
	r.Journal.Add(journal.Entry{
		Type: journal.OperatorUpgrade, User: user, Severity: refused, Reason: cause.Error(),
		Message: fmt.Sprintf("%s could not upgrade saltweir, and the old process serves on: %s", user, cause),
	})
	r.flush(ctx)
}
