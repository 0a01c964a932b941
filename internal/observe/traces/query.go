package traces

import (
	"slices"
	"strconv"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// View is a choice of requests, and their order.
type View string

// The views.
const (
	Recent  View = "recent"  // newest first
	Slowest View = "slowest" // of the last hour, slowest first
	Failed  View = "failed"  // newest first
)

// Outcomes lists those that a Trace may have.
func Outcomes() []report.Outcome {
	return []report.Outcome{
		report.OK, report.BadLoad, report.MasterLost, report.Error, report.Abandoned, report.Accepted, report.Pending, report.Rejected, report.Full,
	}
}

// Query selects traces. An empty field selects everything.
type Query struct {
	View      View
	Minion    func(id string) bool // it is given the id as a Trace shows it
	Master    string
	Pool      string
	Search    roster.Search
	ID, JID   string
	Kind      report.Kind
	Outcomes  []report.Outcome
	NoRoutine bool   // leave out "bad load", which every minion gets after a change of master
	Until     uint64 // the highest seq, which keeps pages still while requests arrive
	Offset    int
	Limit     int
}

// Page is served at /api/v1/traces, so its field names, and those of Trace, are a promise.
type Page struct {
	Traces  []Trace `json:"traces"`
	Total   int     `json:"total"`   // that are kept and match
	Routine int     `json:"routine"` // that match too, and were left out for NoRoutine
}

// Trace is one request that has ended. A peer's text in it is safe to show.
type Trace struct {
	ID        string         `json:"id"`   // names it in every run
	Seq       uint64         `json:"seq"`  // counts from 1 in each run
	Time      time.Time      `json:"time"` // when it was received
	Pool      string         `json:"pool"`
	Transport string         `json:"transport"`
	Master    string         `json:"master"` // empty if there was none
	Minion    string         `json:"minion"` // a claim; empty in encrypted requests before protocol 3
	Address   string         `json:"address"`
	Kind      report.Kind    `json:"kind"`
	Command   string         `json:"command,omitempty"`
	JID       string         `json:"jid,omitempty"` // these two of a return that a key has opened
	Function  string         `json:"function,omitempty"`
	Outcome   report.Outcome `json:"outcome"`
	Failed    bool           `json:"failed"`
	Detail    string         `json:"detail,omitempty"`

	Seconds       float64 `json:"seconds"` // the sum of the next two
	QueueSeconds  float64 `json:"queue_seconds"`
	MasterSeconds float64 `json:"master_seconds"`
	Sends         int     `json:"sends"`
	RequestBytes  int     `json:"request_bytes"`
	ReplyBytes    int     `json:"reply_bytes"`
}

// List returns the traces that q selects.
func (s *Store) List(q Query) Page {
	now := time.Now()
	found := slices.DeleteFunc(s.candidates(q), func(e entry) bool {
		return !q.selects(e) || q.View == Slowest && tooOldForSlowest(e, now)
	})
	if q.View == Slowest {
		slices.SortFunc(found, slowerFirst)
	} else {
		slices.SortFunc(found, newerFirst)
	}
	page := Page{Traces: []Trace{}}
	for _, e := range slices.Compact(found) {
		if q.NoRoutine && e.outcome == report.BadLoad {
			page.Routine++
			continue
		}
		if page.Total++; page.Total > q.Offset && len(page.Traces) < q.Limit {
			page.Traces = append(page.Traces, e.trace())
		}
	}
	return page
}

// candidates may hold an entry more than once. Slowest draws on every ring,
// since one minion's slowest requests are seldom among the fleet's. So does a
// search for particular requests, which may no longer be among the recent.
func (s *Store) candidates(q Query) []entry {
	all := q.View == Slowest || q.ID != "" || q.JID != "" || q.Kind != "" || len(q.Outcomes) > 0
	entries := make([]entry, 0, keptRecent+2*keptFailed+slowMinutes*slowPerMinute)
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.View != Failed {
		entries = append(entries, s.recent.entries...)
	}
	if q.View == Failed || all {
		entries = append(append(entries, s.failed.entries...), s.routine.entries...)
	}
	if q.View != Failed && all {
		entries = s.slowest.appendTo(entries)
	}
	return entries
}

func (q Query) selects(e entry) bool {
	return (q.Master == "" || q.Master == e.master) && (q.Pool == "" || q.Pool == e.pool) && (q.Kind == "" || q.Kind == e.kind) &&
		(len(q.Outcomes) == 0 || slices.Contains(q.Outcomes, e.outcome)) && (q.Until == 0 || e.seq <= q.Until) &&
		(q.JID == "" || e.job != nil && e.job.JID == q.JID) && (q.ID == "" || q.ID == e.id()) &&
		(q.Minion == nil || q.Minion(report.Text(e.minion))) && e.foundBy(q.Search)
}

func (e *entry) foundBy(s roster.Search) bool {
	return s.Finds(report.Text(e.minion)) || s.FindsAddress(e.address) || e.job != nil && s.Finds(e.job.JID)
}

// id holds the time, so that a link from before a restart finds nothing, and not another request.
func (e *entry) id() string {
	return strconv.FormatInt(e.received, 36) + "-" + strconv.FormatUint(e.seq, 36)
}

func (e *entry) trace() Trace {
	t := Trace{
		ID: e.id(), Seq: e.seq, Time: time.Unix(0, e.received).UTC(), Pool: e.pool, Transport: e.transport, Master: e.master,
		Minion: report.Text(e.minion), Address: e.address.String(),
		Kind: e.kind, Command: report.Text(e.command), Outcome: e.outcome, Failed: e.failed(), Detail: report.Text(e.detail),
		Seconds: e.duration().Seconds(), QueueSeconds: e.queueTime.Seconds(), MasterSeconds: e.masterTime.Seconds(),
		Sends: e.sends, RequestBytes: e.requestBytes, ReplyBytes: e.replyBytes,
	}
	if e.job != nil {
		t.JID, t.Function = e.job.JID, e.job.Function
	}
	return t
}
