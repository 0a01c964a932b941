package jobs

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

const (
	stepEvery  = 200 * time.Millisecond
	sweepEvery = time.Second
	// publishLag is how long after its `new` event a job may reach the wire: the master saves its load in between.
	publishLag = time.Second
	// A master's clock is read by its quickest recent answer, and read afresh this often in case it was set.
	clockLife = 10 * time.Second
	// A master gives a jid to a return that has none, such as salt-call's, just before it announces that return.
	freshJID = time.Second
	// maxRecent bounds the candidates for a publish. So many at once cannot be told apart anyway.
	maxRecent  = 1000
	maxRunners = 10_000
	// watch is the runner that only shows events, and runs until it is interrupted.
	watch = "runner.state.event"
)

// FollowerOptions are what a Follower works with.
type FollowerOptions struct {
	Status    func() report.Status
	Report    report.Sink // gets all that the Follower's own Report does, some of it later and with a Place
	Link      bool        // some pool has one
	Tracing   bool        // spans are exported; if not, nothing is held
	OwnTraces bool        // keeps each job out of Salt's trace
	Now       func() time.Time
}

// Follower is the engine.Observer that fills a Table, with no key of Salt's. It puts
// the spans of requests and publishes in their job's trace, and knows which jobs are running.
type Follower struct {
	table *Table
	opts  FollowerOptions
	hold  hold

	mu      sync.Mutex // guards the rest; it is taken before the Table's
	links   map[string]*link
	runs    runs
	swept   time.Time
	stopped bool

	inherited map[string]linkRecord // by master
}

// link is what is known of one master's engine.
type link struct {
	up        bool
	polled    time.Time             // when it last had no more to tell; zero until then on each connection
	missed    time.Time             // when a summary was last lost
	run       string                // Hello.Run, as of the last poll
	greeted   string                // Hello.Run, as of this connection
	gap       gap                   // as it was when this connection began
	runners   map[string]RunningJob // by jid
	elsewhere bool                  // its last return came while this saltweir had no minion
	recent    []announced

	epoch    time.Time // when the master's clock read 0, by saltweir's
	epochSet time.Time
}

type announced struct {
	jid string
	at  time.Time
}

// NewFollower returns a Follower that fills table.
func NewFollower(table *Table, opts FollowerOptions) *Follower {
	table.setLink(opts.Link, false)
	return &Follower{
		table: table, opts: opts, hold: hold{hearings: map[string]hearing{}, gaps: map[string]gap{}}, links: map[string]*link{},
		runs: runs{began: opts.Now(), byJID: map[string]*run{}, byMinion: map[string][]*task{}, lapsed: map[string]*lapse{}, relays: map[string]relay{}},
	}
}

// Report is a report.Sink.
func (f *Follower) Report(e report.Event) {
	if !f.hold.offer(e, f.opts.Now) {
		f.opts.Report(e)
	}
}

// Linked implements engine.Observer.
func (f *Follower) Linked(master string, hello engine.Hello, _ time.Time) {
	f.setUp(master, true, hello.Run)
}

// Unlinked implements engine.Observer.
func (f *Follower) Unlinked(master string, _ error, _ time.Time) { f.setUp(master, false, "") }

// Removed implements engine.Observer.
func (f *Follower) Removed(master string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.links, master)
	f.linksChanged()
}

func (f *Follower) setUp(master string, up bool, run string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.links[master] == nil {
		f.links[master] = &link{runners: map[string]RunningJob{}}
	}
	l := f.links[master]
	l.up, l.polled, l.epochSet = up, time.Time{}, time.Time{}
	l.greeted, l.gap = run, f.hold.gapOf(master)
	f.linksChanged()
}

func (f *Follower) linksChanged() {
	up := false
	for _, l := range f.links {
		up = up || l.up
	}
	f.table.setLink(len(f.links) > 0, up)
	f.hold.set(up && f.opts.Tracing && !f.stopped)
}

// Polled implements engine.Observer.
func (f *Follower) Polled(master string, poll engine.Poll, at time.Time) {
	var pools []string
	var deserted bool
	if len(poll.Summaries) > 0 {
		pools, deserted = poolsOf(master, f.opts.Status())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.links[master]
	if epoch := at.Add(-seconds(poll.Now)); epoch.Before(l.epoch) || at.Sub(l.epochSet) > clockLife {
		l.epoch, l.epochSet = epoch, at
	}
	if l.run != l.greeted {
		l.begin(poll, f.inherited[master])
		delete(f.inherited, master)
	} else if poll.Missed > 0 {
		l.missed = at
	}
	if !poll.More {
		l.polled = at
		f.hold.closeGap(master, at)
	}
	if len(pools) == 0 {
		return
	}
	for i := range poll.Summaries {
		s := &poll.Summaries[i]
		when := l.date(min(s.Time, poll.Now))
		// What happened before the start was for the last run to count, and
		// what happens in a deserted pool is for the saltweir that has its minions.
		replayed := when.Before(f.runs.began)
		switch s.Type {
		case engine.JobSummary:
			f.announce(l, f.announcement(s, master, pools, when), replayed || deserted)
		case engine.ReturnSummary:
			l.elsewhere = deserted && !replayed
			f.heardOf(s, &report.Request{Pool: pools[0], Master: master, MinionID: Cut(s.ID, report.MaxText), Received: when}, replayed || deserted)
		case engine.RelayedSummary:
			f.runs.relayed(CheckedJID(s.JID), master, when)
			l.expect(CheckedJID(s.JID), when)
		case engine.ExpiredSummary:
			f.runs.expired(s.JID, when)
			f.table.markUnheard(s.JID)
		case engine.RunSummary:
			l.started(s, when)
		case engine.RunEndSummary:
			delete(l.runners, s.JID)
		}
	}
}

// begin takes the first poll of an engine's run, and notes what may have happened before the oldest event that it tells of.
func (l *link) begin(poll engine.Poll, before linkRecord) {
	l.run = l.greeted
	oldest := l.date(poll.Now)
	if i := slices.IndexFunc(poll.Summaries, func(s engine.Summary) bool { return s.Type != engine.KeySummary }); i >= 0 {
		oldest = l.date(min(poll.Summaries[i].Time, poll.Now))
	}
	if heard := l.inherit(before, oldest); poll.Missed > 0 && !heard {
		l.lose(oldest)
	} else if !l.gap.first.IsZero() && l.gap.first.Before(oldest.Add(-slack)) {
		l.lose(slices.MinFunc([]time.Time{l.gap.last, oldest}, time.Time.Compare))
	}
	// A master that was down and has the same engine was only out of reach, and its runners went on.
	if l.gap.fell {
		clear(l.runners)
	}
}

func (l *link) lose(at time.Time) {
	if at.After(l.missed) {
		l.missed = at
	}
}

func (l *link) started(s *engine.Summary, at time.Time) {
	switch {
	case CheckedJID(s.JID) == "" || s.Function == watch:
	case len(l.runners) >= maxRunners:
		l.lose(at)
	default:
		l.runners[s.JID] = runningJob(report.Job{JID: s.JID, Function: CheckedCall(s.Function)}, report.Text(Cut(s.User, report.MaxText)), at, nil)
	}
}

// date puts a time of the master's on saltweir's clock.
func (l *link) date(t float64) time.Time { return l.epoch.Add(seconds(t)) }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// poolsOf returns the pools that list a master, first one that it serves, and whether none has a minion.
func poolsOf(master string, status report.Status) (pools []string, deserted bool) {
	var others []string
	deserted = true
	for _, pool := range status.Pools {
		i := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Address == master })
		switch {
		case i < 0:
			continue
		case pool.Masters[i].Active:
			pools = append(pools, pool.Name)
		default:
			others = append(others, pool.Name)
		}
		deserted = deserted && pool.Subscribers+pool.RequestConnections == 0
	}
	if pools == nil {
		pools = others
	}
	return pools, deserted
}

func (f *Follower) announcement(s *engine.Summary, master string, pools []string, at time.Time) *announcement {
	a := &announcement{
		Job:    report.Job{JID: CheckedJID(s.JID), Function: functionOf(s), TargetType: CheckedTargetType(s.TargetType)},
		master: master, pools: pools, at: at, minions: make([]string, len(s.Minions)),
		user: report.Text(Cut(s.User, report.MaxText)), target: report.Text(Cut(s.Target, MaxTarget)),
	}
	for i, id := range s.Minions {
		a.minions[i] = Cut(id, report.MaxText)
	}
	if !f.opts.OwnTraces {
		a.traceparent = Cut(s.Traceparent, report.MaxText)
	}
	return a
}

func functionOf(s *engine.Summary) string {
	if strings.Contains(s.Function, ",") {
		return Compound
	}
	return CheckedFunction(s.Function)
}

func (f *Follower) announce(l *link, a *announcement, quiet bool) {
	if a.JID == "" {
		return
	}
	awaited := f.table.announce(a, quiet, f.opts.Tracing)
	if a.Function == Poll {
		f.runs.polled(a)
	} else if !f.runs.add(a, awaited) {
		l.lose(a.at)
	}
	l.expect(a.JID, a.at)
}

// expect notes that the master's next publish may be this job.
func (l *link) expect(jid string, at time.Time) {
	l.recent = append(l.recent[max(len(l.recent)-maxRecent, 0):], announced{jid, at})
}

func (f *Follower) heardOf(s *engine.Summary, r *report.Request, quiet bool) {
	ret := &Return{JID: CheckedJID(s.JID), Function: functionOf(s), MinionID: r.MinionID, Success: s.Success && s.Retcode == 0, Retcode: s.Retcode}
	f.runs.returned(ret.JID, r.MinionID, r.Received)
	taken := time.Unix(0, 0).Add(seconds(s.Time))
	// A relayed job's return may be heard of before the master where it was typed has announced it.
	known := f.table.has(ret.JID) || f.runs.relays[ret.JID].masters != nil
	if made, by := startOf(ret.JID, taken); by == ByJID && taken.Sub(made) < freshJID && !known {
		ret.JID = ""
	}
	f.table.heardOf(r, ret, quiet)
}

// Run lets spans go and judges jobs until ctx ends. It then lets go of all that waits.
func (f *Follower) Run(ctx context.Context) error {
	ticker := time.NewTicker(stepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f.step(f.opts.Now())
		case <-ctx.Done():
			f.mu.Lock()
			f.stopped = true
			f.linksChanged()
			f.release(f.opts.Now())
			f.mu.Unlock()
			f.table.Flush()
			return nil
		}
	}
}

func (f *Follower) step(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	told := now // the moment up to which every engine has told all
	for _, l := range f.links {
		if l.up && l.polled.Before(told) {
			told = l.polled
		}
	}
	if oldest := now.Add(-maxHold); told.Before(oldest) {
		f.release(oldest)
	} else {
		f.release(told.Add(-slack))
	}
	// An engine that has yet to tell all it holds may hold the answers that a sweep would miss.
	if !told.IsZero() && now.Sub(f.swept) >= sweepEvery {
		f.swept = now
		f.sweep(now)
	}
	f.table.Advance(now)
}

func (f *Follower) release(before time.Time) {
	for _, h := range f.hold.take(before) {
		switch e := h.event.(type) {
		case *report.Publish:
			h.event = f.table.adoptPublish(e, f.candidates(e))
		case *report.Request:
			jid := f.runs.only(e.MinionID, e.Received)
			if e.Job != nil {
				jid = e.Job.JID
			}
			h.event = f.table.adoptRequest(e, jid)
		}
		f.opts.Report(h.event)
	}
}

// candidates returns the jobs that a publish may be, by its master and its time.
func (f *Follower) candidates(p *report.Publish) (found []announced) {
	if l := f.links[p.Master]; l != nil {
		for _, a := range l.recent {
			if lag := p.Received.Sub(a.at); lag >= -slack && lag <= publishLag {
				found = append(found, a)
			}
		}
	}
	return found
}

func (f *Follower) sweep(now time.Time) {
	for _, l := range f.links {
		maps.DeleteFunc(l.runners, func(_ string, r RunningJob) bool { return now.Sub(r.Time) >= giveUp+doubt })
	}
	for _, r := range f.runs.byJID {
		f.table.eachReturned(r, func(id string, at time.Time) { f.runs.returned(r.JID, id, at) })
	}
	minions := map[string]roster.Minion{}
	if ids := f.runs.doubtful(now); len(ids) > 0 {
		for _, m := range f.table.opts.Minions(roster.Query{ID: func(id string) bool { return ids[id] }, Limit: len(ids)}).Minions {
			minions[m.ID] = m
		}
	}
	for _, jid := range f.runs.sweep(now, minions, f.hold.heard(now)) {
		f.table.markUnheard(jid)
	}
}
