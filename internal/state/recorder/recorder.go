// Package recorder joins the roster, the journal and the standby checks to the
// state folder. It is the only writer, and it writes a change before readers
// see it, so that a crash takes back nothing that was announced. A slow, full or
// missing disk costs that guarantee and nothing else.
package recorder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/state/store"
	"github.com/saltweir/saltweir/report"
)

// Options are a Recorder's settings.
type Options struct {
	Dir string
	// DirOptional says that nobody asked for this folder, so that saltweir
	// should do without it if it cannot be had.
	DirOptional bool
	Roster      roster.Options
	Journal     journal.Options
	Readiness   readiness.Options
	Log         *slog.Logger
}

// Recorder holds what saltweir remembers.
type Recorder struct {
	Roster    *roster.Roster
	Journal   *journal.Journal
	Readiness *readiness.Checker

	memory  *memory
	orderer orderer
	writer  *writer
	log     *slog.Logger
	entered atomic.Uint64      // the roster's Entered, as of the last commit
	flushes chan chan struct{} // each is closed once what was added before it is shown
}

const (
	stepEvery   = 200 * time.Millisecond
	expireEvery = time.Minute
	// A longer gap between steps means that saltweir itself was stalled, and no
	// minion could have reconnected.
	longestStep = 2 * time.Second
)

// Open reads the state folder and locks it until Close.
func Open(opts Options) (*Recorder, error) {
	w := &writer{}
	var floor uint64
	folder, stored, err := store.Open(opts.Dir)
	switch {
	case err == nil:
		w.folder, floor = folder, folder.Reserved()
	case !canDoWithout(err, opts.DirOptional):
		return nil, err
	default:
		w.setTrouble(Trouble{NotSaved: err.Error()})
	}
	// Events come slower than microseconds, so the clock is above every earlier
	// number even if the folder is lost. The folder covers a clock that was set back.
	floor = max(floor, uint64(max(time.Now().UnixMicro(), 0)))

	r := newRecorder(opts, stored, journal.New(opts.Journal, stored, floor), w)
	r.Journal.Add(journal.Entry{Type: journal.Started, Message: "saltweir started"})
	r.commit(r.Roster.Save)
	return r, nil
}

func newRecorder(opts Options, stored store.Contents, events *journal.Journal, w *writer) *Recorder {
	return &Recorder{
		Roster:    roster.New(opts.Roster, stored),
		Journal:   events,
		Readiness: readiness.New(opts.Readiness, stored),
		memory:    newMemory(opts.Readiness.Pools, stored),
		writer:    w,
		log:       opts.Log,
		flushes:   make(chan chan struct{}),
	}
}

// canDoWithout tells a failing disk, which must not keep minions from their
// master, from a mistake that the operator should hear of at once.
func canDoWithout(err error, optional bool) bool {
	if errors.Is(err, store.ErrInUse) || errors.Is(err, store.ErrNewerFormat) {
		return false
	}
	return optional || slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS, syscall.EIO},
		func(failing error) bool { return errors.Is(err, failing) })
}

// HasFolder reports whether this process holds the state folder's lock.
func (r *Recorder) HasFolder() bool { return r.writer.folder != nil && r.writer.folder.Held() }

// Memory returns what the proxy should be told of its last run.
func (r *Recorder) Memory() report.Memory {
	memory := r.memory.snapshot()
	memory.Present, memory.Accepted = r.Roster.Present(), r.Roster.Accepted()
	return memory
}

// Trouble says what is wrong with the state folder.
func (r *Recorder) Trouble() Trouble { return r.writer.trouble(time.Now()) }

// Report is the report.Sink of all that the recorder holds.
func (r *Recorder) Report(e report.Event) {
	r.Roster.Report(e)
	r.Journal.Report(e)
	r.Readiness.Report(e)
	r.memory.report(e)
	if e, ok := e.(*report.Maintenance); ok {
		r.noteOrders(e)
	}
}

// Run decides presence and saves the state. End ctx no later than the proxy's:
// the subscriptions that a shutdown closes are then never taken for losses.
func (r *Recorder) Run(ctx context.Context) error {
	ticker := time.NewTicker(stepEvery)
	defer ticker.Stop()
	last := time.Now()
	expired := last
	for {
		flushed := make(chan struct{})
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case flushed = <-r.flushes:
		}
		now := time.Now()
		for _, change := range r.Roster.Advance(now, min(now.Sub(last), longestStep)) {
			r.Journal.Add(presenceEntry(change))
		}
		last = now
		if now.Sub(expired) >= expireEvery {
			expired = now
			r.forgot(r.Roster.Expire(now), "it has long been absent")
		}
		r.commit(r.Roster.Save)
		close(flushed)
	}
}

func presenceEntry(c roster.Change) journal.Entry {
	entry := journal.Entry{
		Type: journal.MinionLost, ID: c.ID, Pool: c.Pool, Master: c.Master, Address: c.Address,
		Message: fmt.Sprintf("minion %s at %s is lost", c.ID, c.Address),
	}
	if c.Present {
		entry.Type, entry.Message = journal.MinionNew, fmt.Sprintf("minion %s at %s is present", c.ID, c.Address)
	}
	return entry
}

func (r *Recorder) forgot(ids []string, reason string) {
	for _, id := range ids {
		r.Journal.Add(journal.Entry{
			Type: journal.MinionForgotten, ID: id, Reason: reason, Message: fmt.Sprintf("minion %s is forgotten: %s", id, reason),
		})
	}
}

// commit numbers, saves and shows what has happened since the last call.
func (r *Recorder) commit(saveRoster func(*store.Batch)) {
	entries, entered := r.Journal.Number(time.Now()), r.Roster.Entered()
	r.writer.write(r.Journal.Last(), func(b *store.Batch) {
		saveRoster(b)
		r.Journal.Save(b)
		r.Readiness.Save(b)
		r.memory.save(b)
	})
	r.Roster.Show(r.Journal.Show)
	r.entered.Store(entered)
	for entry := range entries {
		r.logEntry(entry)
	}
}

// logEntry logs the events that begin here. Those of the data path are logged
// by its other readers.
func (r *Recorder) logEntry(e journal.Entry) {
	switch e.Type {
	case journal.MinionNew, journal.MinionLost, journal.MinionForgotten, journal.OperatorForget,
		journal.OperatorDrain, journal.OperatorEnable, journal.OperatorSwitch, journal.OperatorLapsed, journal.OperatorReload, journal.OperatorUpgrade:
		level := map[string]slog.Level{"": slog.LevelInfo, incomplete: slog.LevelWarn, refused: slog.LevelError}[e.Severity]
		r.log.Log(context.Background(), level, e.Message, "event", string(e.Type), "seq", e.Seq)
	}
}

// Forget removes the absent minions that match the globs and have not been heard
// of for absentFor. It returns once that is in the journal.
func (r *Recorder) Forget(ctx context.Context, user string, globs []string, absentFor time.Duration) roster.Forgotten {
	result := r.Roster.Forget(roster.Glob(globs...), time.Now().Add(-absentFor))
	if len(result.Forgotten) == 0 {
		return result
	}
	r.Journal.Add(journal.Entry{
		Type: journal.OperatorForget, User: user, Message: fmt.Sprintf("%s had %d minion(s) forgotten", user, len(result.Forgotten)),
	})
	r.forgot(result.Forgotten, "by hand")
	r.flush(ctx)
	return result
}

// Minions is the roster's List for an operator: a crash takes back no minion that it names or counts.
func (r *Recorder) Minions(q roster.Query) roster.Page {
	defer r.saveNewMinions()
	return r.Roster.List(q)
}

// saveNewMinions is for a reader to call after it has read. The data path puts a
// minion in the roster at once, and the next step would save it only later.
func (r *Recorder) saveNewMinions() {
	if r.Roster.Entered() != r.entered.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		r.flush(ctx)
	}
}

// flush returns once all that was reported before it is saved and shown.
func (r *Recorder) flush(ctx context.Context) {
	flushed := make(chan struct{})
	select {
	case r.flushes <- flushed:
		<-flushed
	case <-ctx.Done():
	}
}

// Close saves what is left and unlocks the folder. Call it after Run and the
// proxy have returned.
func (r *Recorder) Close() error {
	return r.writer.close(func() { r.commit(r.Roster.SaveAll) })
}
