package jobs

import (
	"cmp"
	"encoding/hex"
	"maps"
	"math"
	"slices"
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
	Function func(string) bool
	Minion   string // that has returned it
	Pool     string
	Failed   bool // on some minion
	Polls    bool // saltutil.find_job too
	Limit    int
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
}

// Detail is a job with its minions.
type Detail struct {
	Summary
	Keys    Keys     `json:"keys"`
	Returns []Answer `json:"returns"` // failures first, then the slowest first
	// MissingKnown is false unless an engine has told of the job, or its target is a glob or a list and returns can be read.
	MissingKnown bool      `json:"missing_known"`
	Missing      []Awaited `json:"missing"` // by id
	MissingTotal int       `json:"missing_total"`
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
	t.mu.Lock()
	defer t.mu.Unlock()
	var found []*job
	for _, j := range t.jobs {
		if q.selects(j) {
			found = append(found, j)
		}
	}
	slices.SortFunc(found, func(a, b *job) int { return cmp.Or(b.start.Compare(a.start), cmp.Compare(b.JID, a.JID)) })
	page := Page{Keys: t.opts.Keys, Jobs: make([]Summary, min(len(found), max(q.Limit, 0))), Total: len(found)}
	for i := range page.Jobs {
		page.Jobs[i] = found[i].summary()
	}
	return page
}

func (q Query) selects(j *job) bool {
	_, returned := j.returns[q.Minion]
	return (q.Polls || j.rank != polls) && (!q.Failed || j.failed > 0) && (q.Minion == "" || returned) &&
		(q.Pool == "" || slices.Contains(j.pools, q.Pool)) && (q.Function == nil || q.Function(j.Function))
}

func (j *job) summary() Summary {
	s := Summary{
		JID: j.JID, Function: j.Function, TargetType: j.TargetType, Time: j.start.UTC(), TimeFrom: j.startedBy,
		Pools: slices.Clone(j.pools), Master: j.master, Publishes: j.publishes, Target: j.target, User: j.user,
		Unheard:  (j.publishes > 0 || j.unheard) && !j.heard && j.returned == 0,
		Returned: j.returned, Failed: j.failed, Slowest: report.Text(j.slowest), SlowestSeconds: j.took(j.lastReturn),
	}
	if j.announced {
		s.Publishes = max(s.Publishes, 1)
	}
	if j.traces != nil {
		s.TraceID = hex.EncodeToString(j.traces.job.ID[:])
	}
	return s
}

// Get returns one job, with at most limit minions in each of its lists.
func (t *Table) Get(jid string, limit int) (Detail, bool) {
	j, summary, ok := t.snapshot(jid)
	if !ok {
		return Detail{}, false
	}
	d := Detail{Summary: summary, Keys: t.Keys(), Returns: make([]Answer, 0, len(j.returns)), Missing: []Awaited{}}
	for id, a := range j.returns {
		d.Returns = append(d.Returns, Answer{
			Minion: report.Text(id), Success: a.success, Retcode: a.retcode, Time: a.received.UTC(), Seconds: j.took(a.received),
			Master: a.master, Syndic: report.Text(a.syndic), Repeats: int(a.returns() - 1),
		})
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
	// Without session keys, only the returns of minions before protocol 3 are read.
	readable := d.Keys.SessionKeys || j.announced || j.returned > 0
	if d.MissingKnown = readable && (j.glob != "" || j.list != nil) && j.returned == len(j.returns); d.MissingKnown {
		d.Missing = t.missing(&j, d.Returns)
		d.MissingTotal = len(d.Missing)
	}
	d.Returns, d.Missing = d.Returns[:min(len(d.Returns), limit)], d.Missing[:min(len(d.Missing), limit)]
	return d, true
}

func (t *Table) snapshot(jid string) (job, Summary, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.jobs[jid]
	if j == nil {
		return job{}, Summary{}, false
	}
	copied := *j
	copied.returns, copied.pools = maps.Clone(j.returns), slices.Clone(j.pools)
	return copied, j.summary(), true
}

// missing matches a glob against the roster, which stands in for the master's
// list of accepted keys.
func (t *Table) missing(j *job, returns []Answer) []Awaited {
	awaited := map[string]Awaited{}
	for _, id := range j.list {
		awaited[report.Text(id)] = Awaited{Minion: report.Text(id)}
	}
	targets := func(id string) bool { _, ok := awaited[id]; return ok }
	if j.glob != "" {
		targets = roster.Glob(j.glob)
	}
	for _, pool := range j.pools {
		for _, m := range t.opts.Minions(roster.Query{ID: targets, Pool: pool, Limit: math.MaxInt}).Minions {
			if m.Key == report.Accepted {
				awaited[m.ID] = Awaited{Minion: m.ID, Present: m.Present, Since: m.Since}
			}
		}
	}
	for _, a := range returns {
		delete(awaited, a.Minion)
	}
	missing := slices.AppendSeq([]Awaited{}, maps.Values(awaited))
	slices.SortFunc(missing, func(a, b Awaited) int { return cmp.Compare(a.Minion, b.Minion) })
	return missing
}
