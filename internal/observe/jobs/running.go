package jobs

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	maxRunning = 100
	maxAwaited = 10
)

// Running is the jobs of one master that have not ended. It is served at
// /api/v1/running, so its field names are a promise.
type Running struct {
	Jobs  []RunningJob `json:"jobs"` // the oldest 100 of Total
	Total int          `json:"total"`
	// Unseen says, as a clause, why there may be others. It is empty if there are none.
	Unseen string `json:"unseen"`
}

// RunningJob is a job that some minion is taken to be running, or a runner, which awaits none.
type RunningJob struct {
	JID          string    `json:"jid"`
	Function     string    `json:"function"`
	User         string    `json:"user"`
	Time         time.Time `json:"time"`
	Awaited      []string  `json:"awaited"` // the first 10 of AwaitedTotal
	AwaitedTotal int       `json:"awaited_total"`
}

// NoLink is Running.Unseen where nothing shows a master's jobs.
const NoLink = "it has neither a link to that master nor the keys to read them"

// Untold is Running.Unseen for the moment that an engine takes to catch up.
const Untold = "that master's engine has yet to tell all it knows"

// Running returns the jobs that a master has published, and that have not ended.
func (f *Follower) Running(master string) Running {
	now := f.opts.Now()
	jobs, linked, unseen := f.followed(master, now)
	if !linked {
		jobs, unseen = f.table.runningByKeys(master, now)
	}
	slices.SortFunc(jobs, func(a, b RunningJob) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.JID, b.JID)) })
	return Running{Jobs: append([]RunningJob{}, jobs[:min(len(jobs), maxRunning)]...), Total: len(jobs), Unseen: unseen}
}

func (f *Follower) followed(master string, now time.Time) (jobs []RunningJob, linked bool, unseen string) {
	_, deserted := poolsOf(master, f.opts.Status())
	f.mu.Lock()
	defer f.mu.Unlock()
	l, lapsed := f.links[master], f.runs.inDoubt(master, now)
	if l == nil {
		return nil, false, ""
	}
	if !f.hold.gapOf(master).down {
		for jid, r := range l.runners {
			if now.Sub(r.Time) < giveUp {
				jobs = append(jobs, r)
			} else {
				lapsed = max(lapsed, jid)
			}
		}
	}
	switch {
	case !l.up:
		unseen = "the link to that master is down"
	case now.Sub(l.polled) > maxHold:
		unseen = Untold
	case now.Sub(l.missed) < giveUp:
		unseen = "it has lost track of some in the last hour"
	case l.elsewhere && deserted:
		unseen = "that master's minions do not pass through this saltweir"
	case lapsed != "":
		unseen = "job " + lapsed + " has gone unreturned for over an hour, and was either killed or still runs"
	}
	for _, r := range f.runs.byJID {
		if slices.Contains(f.runs.mastersOf(r), master) {
			jobs = append(jobs, runningJob(r.Job, r.user, r.start, slices.Collect(maps.Keys(r.awaited))))
		}
	}
	return jobs, true, unseen
}

func runningJob(job report.Job, user string, start time.Time, awaited []string) RunningJob {
	slices.Sort(awaited)
	r := RunningJob{JID: job.JID, Function: job.Function, User: user, Time: start.UTC(), Awaited: []string{}, AwaitedTotal: len(awaited)}
	for _, id := range awaited[:min(len(awaited), maxAwaited)] {
		r.Awaited = append(r.Awaited, report.Text(id))
	}
	return r
}

// runningByKeys does without a link. A job then runs while a minion that was present at its publish still is, and has not returned it.
func (t *Table) runningByKeys(master string, now time.Time) (jobs []RunningJob, unseen string) {
	if keys := t.Keys(); !keys.Identity || !keys.SessionKeys || !t.opts.Readable(master) {
		return nil, NoLink
	}
	for _, jid := range t.unfinished(master, now) {
		d, ok := t.Get(jid, math.MaxInt)
		if ok && !d.MissingKnown {
			unseen = "without a link it does not know who is to return a job whose target is no glob or list"
		}
		var awaited []string
		for _, m := range d.Missing {
			if now.Sub(d.Time) < settle || m.Present != nil && *m.Present && m.Since.Before(d.Time.Add(presentAfter)) {
				awaited = append(awaited, m.Minion)
			}
		}
		if len(awaited) > 0 {
			jobs = append(jobs, runningJob(report.Job{JID: jid, Function: d.Function}, "", d.Time, awaited))
		} else if d.MissingKnown && now.Sub(d.Time) >= settle {
			t.finish(jid)
		}
	}
	return jobs, unseen
}

func (t *Table) unfinished(master string, now time.Time) (jids []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for jid, j := range t.jobs {
		if j.master == master && j.heard && j.rank != polls && !j.finished && now.Sub(j.start) < giveUp {
			jids = append(jids, jid)
		}
	}
	return jids
}

// finish spares later queries a look at the roster.
func (t *Table) finish(jid string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j := t.jobs[jid]; j != nil {
		j.finished = true
	}
}
