// Package jobs matches returns to publishes. It gives each job one trace, counts
// by function, and keeps the latest jobs for an operator to look up. Its memory
// is bounded whatever minions do.
package jobs

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

const (
	// PublishWait is how long a publish may be kept from the Table for want of
	// its key. Returns wait a little longer for their publish.
	PublishWait = 5 * time.Second
	returnWait  = PublishWait + time.Second
	maxWaiting  = 20_000 // returns

	maxBytes = 32 << 20
	// The memory of a job, of a return and of a listed target, apart from ids.
	jobBytes, returnBytes, targetBytes = 1024, 200, 24
)

// A job's rank keeps polls, and jids that one minion may have made up, from
// pushing other jobs out of the table.
const (
	polls = iota
	hearsay
	confirmed // its publish was read or announced, or several minions have sent returns of it
	ranks
)

var maxJobs = [ranks]int{polls: 200, hearsay: 1000, confirmed: 1000}

// Publish is what is read of a publish.
type Publish struct {
	report.Job
	Traceparent string
	Glob        string   // the target, if it is one
	List        []string // likewise
}

// Return is what is read of one minion's return.
type Return struct {
	JID, Function    string
	MinionID, Syndic string
	Success          bool
	Retcode          int
}

// Keys says what saltweir has been given to see jobs by.
type Keys struct {
	Identity    bool `json:"identity"`     // publishes can be read
	SessionKeys bool `json:"session_keys"` // returns can be read
	Link        bool `json:"link"`         // engines tell of both
}

// Options are what a Table works with.
type Options struct {
	Keys    Keys
	Pools   []string
	Minions func(roster.Query) roster.Page
	Report  report.Sink // gets each Return and JobPart
	// Readable reports whether the keys open a master's publishes and its returns.
	Readable func(master string) bool
}

// Table is safe for concurrent use. The data path never waits for it.
type Table struct {
	opts Options

	mu       sync.Mutex // guards the rest
	metrics  *metrics
	jobs     map[string]*job
	byRank   [ranks]list.List // of *job, the longest idle first
	bytes    int
	unplaced map[*job]struct{} // that wait for their publish
	waiting  int               // returns of those
	linkUp   bool
}

type job struct {
	*report.Job // replaced and never changed, since spans that wait for export share it
	pools       []string
	master      string
	start       time.Time
	startedBy   Start
	firstSeen   time.Time
	lastReturn  time.Time
	publishes   int
	heard       bool // some publish of it had a minion to go to
	announced   bool // by an engine, so list is whom its master expects
	unheard     bool // it was announced, and its master had no minion
	finished    bool
	user        string
	target      string
	glob        string
	list        []string
	returns     map[string]answer
	returned    int // which is more than len(returns) once the job is too large to keep whole
	failed      int
	slowest     string
	sender      string // of its first return
	seconded    bool   // by another sender

	traceparent string
	traces      *traces // nil until it is known whether the publish names a trace of Salt's
	waiting     []*report.Return
	series      *series

	rank    int
	element *list.Element
	bytes   int
}

type answer struct {
	received       time.Time
	master, syndic string
	retcode        int
	seen           [witnesses]int32
	success        bool
}

// One return may be both read on the wire and told of by an engine.
const (
	byKey = iota
	byEngine
	witnesses
)

func (a answer) returns() int32 { return max(a.seen[byKey], a.seen[byEngine]) }

// New returns an empty Table.
func New(opts Options) *Table {
	return &Table{opts: opts, metrics: newMetrics(opts.Pools), jobs: map[string]*job{}, unplaced: map[*job]struct{}{}}
}

// Published takes a publish that has been read, and sets its Job and Place. One
// job is many publishes under zmq_filtering, in a cluster, or with lanes.
func (t *Table) Published(p *report.Publish, load *Publish) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.find(load.JID, p.Pool, p.Received)
	if j.publishes == 0 {
		j.Job, j.start, j.startedBy, j.traceparent = new(load.Job), p.Received, ByPublish, load.Traceparent
		if !j.announced {
			j.glob, j.list = load.Glob, load.List
			t.charge(j, len(j.glob)+listBytes(j.list))
		}
	}
	t.published(p, j)
}

func listBytes(ids []string) (size int) {
	for _, id := range ids {
		size += targetBytes + len(id)
	}
	return size
}

func (t *Table) published(p *report.Publish, j *job) {
	if j.publishes == 0 || !j.heard && p.Outcome != report.NoMinions {
		j.master, j.heard = p.Master, p.Outcome != report.NoMinions
	}
	j.publishes++

	p.Job = j.Job
	switch {
	case j.traces != nil:
		p.Place = new(t.place(j, publishSpans, p.Received))
	case p.Deserted && p.Outcome == report.NoMinions:
		// The saltweir that has the minions gives the job's trace its root, and counts it.
		p.Place = new(lonePlace())
	default:
		j.traces = newTraces(j.JID, j.traceparent)
		p.Place = new(j.traces.root())
		t.begin(j)
	}
	t.file(j)
}

// Returned takes a return that a master has accepted in r.
func (t *Table) Returned(r *report.Request, ret *Return) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.returned(r, ret, byKey, false)
}

// returned lists a quiet return, but neither traces nor counts it.
func (t *Table) returned(r *report.Request, ret *Return, witness int, quiet bool) {
	e := &report.Return{Request: r, MinionID: ret.MinionID, Syndic: ret.Syndic, Success: ret.Success, Retcode: ret.Retcode}
	if ret.JID == "" {
		// Nothing matches the two accounts of such a return, so only one witness is believed.
		if byLink := t.linkUp && !t.opts.Keys.SessionKeys; quiet || byLink != (witness == byEngine) {
			return
		}
		e.Job, e.Start, e.Place = &report.Job{Function: ret.Function}, r.Received, lonePlace()
		t.metrics.series(r.Pool, ret.Function, r.MinionID).count(e.Success)
		t.opts.Report(e)
		return
	}

	j := t.find(ret.JID, r.Pool, r.Received)
	if j.Job == nil {
		j.Job = &report.Job{JID: ret.JID, Function: ret.Function}
		j.start, j.startedBy = startOf(ret.JID, r.Received)
		j.master, j.sender = r.Master, r.MinionID
	}
	j.seconded = j.seconded || r.MinionID != j.sender
	switch {
	case !t.note(j, e, witness) || quiet:
	case j.traces != nil:
		t.emit(j, e)
	default:
		j.waiting = append(j.waiting, e)
		t.unplaced[j] = struct{}{}
		if t.waiting++; !t.opts.Keys.Identity && !t.linkUp || j.publishes > 0 || t.waiting > maxWaiting {
			t.doWithoutPublish(j)
		}
	}
	t.file(j)
}

// Advance gives up on the publishes of the jobs that have waited long enough,
// oldest first.
func (t *Table) Advance(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var due []*job
	for j := range t.unplaced {
		if now.Sub(j.firstSeen) >= returnWait {
			due = append(due, j)
		}
	}
	slices.SortFunc(due, func(a, b *job) int { return cmp.Or(a.firstSeen.Compare(b.firstSeen), cmp.Compare(a.JID, b.JID)) })
	for _, j := range due {
		t.doWithoutPublish(j)
	}
}

// Flush reports every return that still waits for its publish.
func (t *Table) Flush() { t.Advance(time.Now().Add(returnWait)) }

func (t *Table) find(jid, pool string, now time.Time) *job {
	j := t.jobs[jid]
	if j == nil {
		j = &job{firstSeen: now, returns: map[string]answer{}}
		t.jobs[jid] = j
		t.charge(j, jobBytes)
	}
	if !slices.Contains(j.pools, pool) {
		j.pools = append(j.pools, pool)
	}
	return j
}

// note keeps a minion's first answer. It sends another when it missed the reply
// to the first, as in a failover. note reports whether the other witness has yet to tell of this one.
func (t *Table) note(j *job, e *report.Return, witness int) bool {
	if first, ok := j.returns[e.MinionID]; ok {
		before := first.returns()
		first.seen[witness]++
		first.syndic = cmp.Or(first.syndic, e.Syndic)
		j.returns[e.MinionID], e.Repeat = first, true
		return first.returns() > before
	}
	full := j.bytes >= maxBytes/2
	if full && j.announced && witness == byKey {
		return false
	}
	j.returned++
	if !e.Success {
		j.failed++
	}
	r := e.Request
	if j.slowest == "" || r.Received.After(j.lastReturn) {
		j.slowest, j.lastReturn = e.MinionID, r.Received
	}
	if !full {
		a := answer{received: r.Received, master: r.Master, syndic: e.Syndic, retcode: e.Retcode, success: e.Success}
		a.seen[witness] = 1
		j.returns[e.MinionID] = a
		t.charge(j, returnBytes+len(e.MinionID))
	}
	return true
}

// doWithoutPublish gives j a trace if it waits for one.
func (t *Table) doWithoutPublish(j *job) {
	if _, waits := t.unplaced[j]; !waits {
		return
	}
	j.traces = newTraces(j.JID, j.traceparent)
	t.opts.Report(&report.JobPart{Job: j.Job, Place: j.traces.root(), Pool: j.pools[0], Number: 1, Start: j.start, End: j.firstSeen})
	t.begin(j)
}

// begin counts a job that has just been given its trace, and lets its returns go.
func (t *Table) begin(j *job) {
	if j.publishes > 0 || j.announced {
		j.series = t.metrics.publishedSeries(j.pools[0], j.Function)
	} else {
		j.series = t.metrics.series(j.pools[0], j.Function, j.sender)
	}
	j.series.jobs.Inc()
	for _, e := range j.waiting {
		t.emit(j, e)
	}
	t.waiting -= len(j.waiting)
	j.waiting = nil
	delete(t.unplaced, j)
}

func (t *Table) emit(j *job, e *report.Return) {
	received := e.Request.Received
	e.Job, e.Start = j.Job, j.start
	e.Place = t.place(j, j.traces.classify(e.Success, received), received)
	if e.Repeat {
		j.series.repeats.Inc()
	} else {
		j.series.count(e.Success)
		if j.startedBy != ByFirstReturn {
			j.series.duration.Observe(j.took(received))
		}
	}
	t.opts.Report(e)
}

// place finds room for a span, in a new part of the job's trace if need be.
func (t *Table) place(j *job, class int, now time.Time) report.Place {
	at, opened := j.traces.next(class)
	if opened {
		t.opts.Report(&report.JobPart{Job: j.Job, Place: j.traces.part, Pool: j.pools[0], Number: j.traces.parts, Start: j.start, End: now})
	}
	return at
}

func (j *job) took(received time.Time) float64 { return max(received.Sub(j.start), 0).Seconds() }

func (t *Table) charge(j *job, bytes int) {
	j.bytes += bytes
	t.bytes += bytes
}

// file marks j as the latest of its rank, and forgets what no longer fits.
func (t *Table) file(j *job) {
	rank := hearsay
	if j.Function == Poll {
		rank = polls
	} else if j.publishes > 0 || j.announced || j.seconded {
		rank = confirmed
	}
	if j.element != nil && j.rank != rank {
		t.byRank[j.rank].Remove(j.element)
		j.element = nil
	}
	if j.element == nil {
		j.rank, j.element = rank, t.byRank[rank].PushBack(j)
	}
	t.byRank[rank].MoveToBack(j.element)

	for rank := range t.byRank {
		for all := &t.byRank[rank]; all.Len() > maxJobs[rank] || t.bytes > maxBytes && all.Len() > 0; {
			idlest := all.Front().Value.(*job)
			if idlest == j {
				break
			}
			t.forget(idlest)
		}
	}
}

func (t *Table) forget(j *job) {
	t.doWithoutPublish(j)
	t.byRank[j.rank].Remove(j.element)
	t.bytes -= j.bytes
	delete(t.jobs, j.JID)
}

// startOf reads the time in a jid, which is UTC by the master's clock.
func startOf(jid string, firstReturn time.Time) (time.Time, Start) {
	const seconds, micros = len("20060102150405"), len("000000")
	if len(jid) >= seconds+micros {
		start, err := time.Parse("20060102150405.000000", jid[:seconds]+"."+jid[seconds:seconds+micros])
		if age := firstReturn.Sub(start); err == nil && age >= 0 && age < 24*time.Hour {
			return start, ByJID
		}
	}
	return firstReturn, ByFirstReturn
}
