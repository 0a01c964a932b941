// Package audit writes in the journal who ran what from which master, and what became of keys.
package audit

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// shownTarget bounds a target in a sentence. The entry's field has more of it.
const shownTarget = 100

// Trail is an engine.Observer. It records each summary once, however often an engine tells of it.
type Trail struct{ Journal *journal.Journal }

// Linked implements engine.Observer.
func (Trail) Linked(string, engine.Hello, time.Time) {}

// Unlinked implements engine.Observer.
func (Trail) Unlinked(string, error, time.Time) {}

// Removed implements engine.Observer.
func (Trail) Removed(string) {}

// Polled implements engine.Observer.
func (t Trail) Polled(master string, poll engine.Poll, at time.Time) {
	had, next := t.Journal.Cursor(master), journal.Cursor{Run: jobs.Cut(poll.Cursor.Run, report.MaxText), Seq: poll.Cursor.Seq}
	// An engine numbers its summaries from 1, and skips no number.
	summaries := poll.Summaries
	before := next.Seq - min(next.Seq, uint64(len(summaries)))
	var entries []journal.Entry
	if had.Run != next.Run && had.Run != "" {
		had.Seq = 0
		entries = append(entries, journal.Entry{
			Time: at, Type: journal.AuditGap, Master: master, Reason: "restarted",
			Message: fmt.Sprintf("the engine of master %s has restarted; what was done there while it was not heard may be missing", master),
		})
	}
	switch {
	case had.Run == "":
	case before > had.Seq:
		missed := int(min(before-had.Seq, 1<<31-1))
		entries = append(entries, journal.Entry{
			Time: at, Type: journal.AuditGap, Master: master, Reason: "missed", Omitted: missed,
			Message: fmt.Sprintf("the engine of master %s no longer held %d summaries of jobs, returns and keys, so they are missing", master, missed),
		})
	default:
		summaries, next.Seq = summaries[min(had.Seq-before, uint64(len(summaries))):], max(next.Seq, had.Seq)
	}
	for i := range summaries {
		if entry, ok := entryOf(&summaries[i], master); ok {
			entry.Master, entry.Time = master, at.Add(-time.Duration(min(max(poll.Now-summaries[i].Time, 0), 1e9)*float64(time.Second)))
			entries = append(entries, entry)
		}
	}
	t.Journal.AddUpTo(master, next, entries...)
}

var keyStates = map[string]string{"accept": "accepted", "reject": "rejected", "delete": "deleted"}

func entryOf(s *engine.Summary, master string) (e journal.Entry, ok bool) {
	switch {
	case s.Type == engine.JobSummary && s.Function != jobs.Poll:
		e = call(journal.AuditJob, s)
		e.Target, e.TargetType, e.Minions = text(s.Target, jobs.MaxTarget), jobs.CheckedTargetType(s.TargetType), len(s.Minions)
		e.Message = fmt.Sprintf("%s ran %s on %s (%s, %d expected) from master %s, as job %s",
			cmp.Or(e.User, "someone"), e.Function, text(s.Target, shownTarget), e.TargetType, e.Minions, master, e.JID)
	case s.Type == engine.RunSummary:
		e = call(journal.AuditRun, s)
		e.Message = fmt.Sprintf("%s ran %s on master %s, as job %s", cmp.Or(e.User, "someone"), e.Function, master, e.JID)
	case s.Type == engine.KeySummary && !s.Mirrored && keyStates[s.Act] != "":
		e = journal.Entry{Type: journal.AuditKey, ID: text(s.ID, report.MaxText), State: keyStates[s.Act], Fingerprint: text(s.Fingerprint, report.MaxText)}
		e.Message = fmt.Sprintf("the key of %s was %s on master %s", e.ID, e.State, master)
	default:
		return e, false
	}
	return e, true
}

func call(t journal.Type, s *engine.Summary) journal.Entry {
	return journal.Entry{Type: t, JID: jobs.CheckedJID(s.JID), Function: functions(s.Function), User: text(s.User, report.MaxText)}
}

// functions names each function of a compound job, and none that has not the shape of one.
func functions(list string) string {
	names := strings.Split(jobs.Cut(list, jobs.MaxTarget), ",")
	for i, name := range names {
		names[i] = jobs.CheckedCall(name)
	}
	return strings.Join(names, ",")
}

func text(s string, bytes int) string { return report.Text(jobs.Cut(s, bytes)) }
