package jobs

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// Start says what a job's time, and so each return's duration, is taken from.
type Start string

// The best that is known is used.
const (
	ByPublish     Start = "publish"
	ByJID         Start = "jid" // the master's clock, which may differ from saltweir's
	ByFirstReturn Start = "first_return"
)

// Query selects jobs. An empty field selects everything, apart from polls.
type Query struct {
	Function  func(string) bool
	Minion    string        // that has returned it
	Involving string        // a minion that has returned it, or that it targets
	Search    roster.Search // in its jid, function, target, user and trace id
	Pool      string
	Failed    bool      // on some minion
	Polls     bool      // saltutil.find_job too
	Until     time.Time // the latest start, which keeps pages still while jobs arrive
	Offset    int
	Limit     int
}

// Page is served at /api/v1/jobs, so its field names, and those of the types
// below, are a promise. A peer's text in them is safe to show.
type Page struct {
	Keys  Keys      `json:"keys"`
	Jobs  []Summary `json:"jobs"`  // newest first
	Total int       `json:"total"` // that are kept and match
}

// Summary is one job.
type Summary struct {
	JID        string    `json:"jid"`
	Function   string    `json:"function"`
	TargetType string    `json:"target_type"` // empty if the publish was not read
	Target     string    `json:"target"`      // empty unless an engine has told of it, as is User
	User       string    `json:"user"`
	Time       time.Time `json:"time"`
	TimeFrom   Start     `json:"time_from"`
	Pools      []string  `json:"pools"`
	Master     string    `json:"master"` // that published it, or else took its first return
	Publishes  int       `json:"publishes"`
	Unheard    bool      `json:"unheard"` // no minion listened to its master
	Returned   int       `json:"returned"`
	Failed     int       `json:"failed"`

	Slowest        string  `json:"slowest"` // the last minion to return so far
	SlowestSeconds float64 `json:"slowest_seconds"`
	TraceID        string  `json:"trace_id"` // empty for a few seconds while returns wait for their publish

	// MissingKnown is false unless an engine has told of the job, or its target is a glob or a list and returns can be read.
	MissingKnown bool     `json:"missing_known"`
	MissingTotal int      `json:"missing_total"`
	MissingFirst []string `json:"missing_first"`    // the first few, by id
	Return       *Answer  `json:"return,omitempty"` // that of Query.Involving
}

// Detail is a job with its minions.
type Detail struct {
	Summary
	Keys    Keys      `json:"keys"`
	Returns []Answer  `json:"returns"` // failures first, then the slowest first
	Missing []Awaited `json:"missing"` // by id
}

// Answer is one minion's return.
type Answer struct {
	Minion  string    `json:"minion"`
	Success bool      `json:"success"`
	Retcode int       `json:"retcode"`
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`
	Master  string    `json:"master"`
	Syndic  string    `json:"syndic,omitempty"`
	Repeats int       `json:"repeats"`
}

// Awaited is a minion that a job targets, and whose return has not been seen.
type Awaited struct {
	Minion  string    `json:"minion"`
	Present *bool     `json:"present"` // now; nil where it cannot be known
	Since   time.Time `json:"since,omitzero"`
}

// List returns the jobs that q selects.
func (t *Table) List(q Query) Page {
	jids, total := t.selected(q)
	page, matched := Page{Keys: t.Keys(), Jobs: []Summary{}, Total: total}, globs{}
	for _, jid := range jids {
		if r, ok := t.rollOf(jid, matched); ok {
			if _, returned := r.job.returns[q.Involving]; returned && q.Involving != "" {
				r.Return = new(r.answerOf(q.Involving))
			}
			page.Jobs = append(page.Jobs, r.Summary)
		}
	}
	return page
}

// selected returns the jids of one page, and how many jobs there are on all.
func (t *Table) selected(q Query) (jids []string, total int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var found []*job
	for _, j := range t.jobs {
		if q.selects(j) {
			found = append(found, j)
		}
	}
	slices.SortFunc(found, func(a, b *job) int { return cmp.Or(b.start.Compare(a.start), cmp.Compare(b.JID, a.JID)) })
	for i := q.Offset; i < len(found) && len(jids) < q.Limit; i++ {
		jids = append(jids, found[i].JID)
	}
	return jids, len(found)
}

func (q Query) selects(j *job) bool {
	_, returned := j.returns[q.Minion]
	return (q.Polls || j.rank != polls) && (!q.Failed || j.failed > 0) && (q.Minion == "" || returned) &&
		(q.Pool == "" || slices.Contains(j.pools, q.Pool)) && (q.Function == nil || q.Function(j.Function)) &&
		(q.Until.IsZero() || !j.start.After(q.Until)) && q.Search.Finds(j.JID, j.Function, j.target, j.user, j.traceID()) &&
		(q.Involving == "" || j.involves(q.Involving))
}

func (j *job) involves(id string) bool {
	shownAs := func(raw string) bool { return report.Text(raw) == id }
	if _, returned := j.returns[id]; returned || slices.ContainsFunc(j.list, shownAs) || j.glob != "" && roster.Glob(j.glob)(id) {
		return true
	}
	// Only an id with an escape in it is kept under another name than it is shown by.
	return strings.Contains(id, `\`) && slices.ContainsFunc(slices.Collect(maps.Keys(j.returns)), shownAs)
}

func (j *job) traceID() string {
	if j.traces == nil {
		return ""
	}
	return hex.EncodeToString(j.traces.job.ID[:])
}

func (j *job) summary() Summary {
	s := Summary{
		JID: j.JID, Function: j.Function, TargetType: j.TargetType, Time: j.start.UTC(), TimeFrom: j.startedBy,
		Pools: slices.Clone(j.pools), Master: j.master, Publishes: j.publishes, Target: j.target, User: j.user, TraceID: j.traceID(),
		Unheard:  (j.publishes > 0 || j.unheard) && !j.heard && j.returned == 0,
		Returned: j.returned, Failed: j.failed, Slowest: report.Text(j.slowest), SlowestSeconds: j.took(j.lastReturn),
	}
	if j.announced {
		s.Publishes = max(s.Publishes, 1)
	}
	return s
}

// Get returns one job, with at most limit minions in each of its lists.
func (t *Table) Get(jid string, limit int) (Detail, bool) {
	r, ok := t.rollOf(jid, globs{})
	if !ok {
		return Detail{}, false
	}
	d := Detail{Summary: r.Summary, Keys: t.Keys(), Returns: make([]Answer, 0, len(r.job.returns))}
	for id := range r.job.returns {
		d.Returns = append(d.Returns, r.answerOf(id))
	}
	slices.SortFunc(d.Returns, func(a, b Answer) int {
		switch {
		case a.Success == b.Success:
			return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Minion, b.Minion))
		case a.Success:
			return 1
		default:
			return -1
		}
	})
	d.Returns, d.Missing = d.Returns[:min(len(d.Returns), limit)], t.presence(r.Pools, r.missing[:min(len(r.missing), limit)])
	return d, true
}
