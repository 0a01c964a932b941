package jobs

import (
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

const (
	// slack is the error in a summary's time, once that is on saltweir's clock.
	slack = 250 * time.Millisecond
	// settle is how long a job's publish may take to be reported, and a minion that has just connected to be present.
	settle = 5 * time.Second
	// presentAfter is the longest that the roster takes to date a new subscriber as present.
	presentAfter = 3 * time.Second
	// reconnect is how long minions may take to come back to a saltweir that has just started.
	reconnect = 30 * time.Second
	// pollPatience is twice Salt's gather_job_timeout, after which the salt command gives a minion up.
	pollPatience = 20 * time.Second
	// A poll does not say which job it asks about. One that follows a gap this long is another job's.
	pollGap = 2 * time.Minute
	// giveUp ends a task that nobody has polled for so long. A job that was killed never returns.
	giveUp = time.Hour
	// doubt is how long such a job is then said to be in doubt.
	doubt     = 23 * time.Hour
	maxLapsed = 100
	// linger keeps an ended task for the requests that are still held.
	linger   = 15 * time.Second
	maxTasks = 500_000

	// ping is often sent to a minion that cannot hear it yet. It takes no time, so one that is not answered soon, or before other jobs, is lost.
	ping = "test.ping"
)

// runs knows which minion is running which job. It is apart from the Table, which
// forgets a long, silent job first. It does no I/O and reads no clock.
type runs struct {
	began    time.Time // when saltweir started
	byJID    map[string]*run
	byMinion map[string][]*task
	tasks    int
	lapsed   map[string]*lapse // by jid
	relays   map[string]relay  // likewise
}

// relay is the masters that have published another's job. Their engines may be heard before the one that announces it.
type relay struct {
	masters []string
	at      time.Time
}

// lapse is a job that is no longer waited for, although some minions that are present may still run it.
type lapse struct {
	master  string
	at      time.Time
	minions map[string]bool
}

// run is a job that some minion has yet to return.
type run struct {
	report.Job
	master, user string
	start        time.Time
	awaited      map[string]*task
	heard        bool // some minion is known to have got it
}

// task is one minion's part in a run.
type task struct {
	*run
	polled   time.Time // the latest of an unbroken series, or else the start
	asked    time.Time // the first poll that the minion has not answered
	answered bool      // it has returned something since the start
	ended    time.Time
}

// hearing is when a master last published to some minion, and when to none.
type hearing struct{ some, none time.Time }

// add reports whether there was room.
func (rs *runs) add(a *announcement, awaited []string) bool {
	if len(awaited) == 0 || rs.byJID[a.JID] != nil {
		return true
	}
	if rs.tasks+len(awaited) > maxTasks {
		return false
	}
	r := &run{Job: a.Job, master: a.master, user: a.user, start: a.at, awaited: map[string]*task{}, heard: len(awaited) < len(a.minions)}
	rs.byJID[a.JID] = r
	for _, id := range awaited {
		if r.awaited[id] == nil {
			r.awaited[id] = &task{run: r, polled: a.at}
			rs.byMinion[id] = append(rs.byMinion[id], r.awaited[id])
			rs.tasks++
		}
	}
	return true
}

func (rs *runs) relayed(jid, master string, at time.Time) {
	if r := rs.relays[jid]; len(rs.relays) < maxTasks && !slices.Contains(r.masters, master) {
		rs.relays[jid] = relay{append(r.masters, master), at}
	}
}

// mastersOf returns the master on which a job was typed, and those that have published it for that one.
func (rs *runs) mastersOf(r *run) []string {
	return append([]string{r.master}, rs.relays[r.JID].masters...)
}

// expired ends a job that its master has given up.
func (rs *runs) expired(jid string, at time.Time) {
	if r := rs.byJID[jid]; r != nil {
		for id := range r.awaited {
			rs.end(r, id, at)
		}
	}
}

func (rs *runs) polled(a *announcement) {
	for _, id := range a.minions {
		for _, t := range rs.byMinion[id] {
			if t.master != a.master {
				continue
			}
			if a.at.Sub(t.polled) < pollGap {
				t.polled = a.at
			}
			if t.asked.IsZero() {
				t.asked = a.at
			}
		}
	}
}

func (rs *runs) returned(jid, id string, at time.Time) {
	for _, t := range rs.byMinion[id] {
		t.asked, t.answered = time.Time{}, true
		if t.Function == ping && t.start.Before(at) {
			rs.end(t.run, id, at)
		}
	}
	if r := rs.byJID[jid]; r != nil {
		r.heard = true
		rs.end(r, id, at)
	}
	if l := rs.lapsed[jid]; l != nil {
		delete(l.minions, id)
	}
}

// lapse notes a task that is given up only for its age. When there are too many, the latest is as good a doubt as the rest.
func (rs *runs) lapse(r *run, id string, now time.Time) {
	if rs.lapsed[r.JID] == nil {
		for jid, l := range rs.lapsed {
			if len(rs.lapsed) >= maxLapsed && l.master == r.master {
				delete(rs.lapsed, jid)
			}
		}
		rs.lapsed[r.JID] = &lapse{master: r.master, at: now, minions: map[string]bool{}}
	}
	rs.lapsed[r.JID].minions[id] = true
}

// inDoubt returns the latest of a master's jobs that has lapsed and is still not returned, if any.
func (rs *runs) inDoubt(master string, now time.Time) (latest string) {
	for jid, l := range rs.lapsed {
		if len(l.minions) == 0 || now.Sub(l.at) >= doubt {
			delete(rs.lapsed, jid)
		} else if l.master == master {
			latest = max(latest, jid)
		}
	}
	return latest
}

func (rs *runs) end(r *run, id string, at time.Time) {
	if t := r.awaited[id]; t != nil {
		t.ended = at
		if delete(r.awaited, id); len(r.awaited) == 0 {
			delete(rs.byJID, r.JID)
		}
	}
}

// only returns the jid of the one job that a minion was running at a moment, if there was just one.
func (rs *runs) only(id string, at time.Time) string {
	for _, early := range []time.Duration{0, slack} {
		jid := ""
		for _, t := range rs.byMinion[id] {
			if at.Before(t.start.Add(-early)) || !t.ended.IsZero() && at.After(t.ended.Add(early)) {
				continue
			}
			if jid != "" {
				return ""
			}
			jid = t.JID
		}
		if jid != "" {
			return jid
		}
	}
	return ""
}

// doubtful returns the ids, as the roster has them, whose presence sweep needs.
func (rs *runs) doubtful(now time.Time) map[string]bool {
	ids := map[string]bool{}
	for _, r := range rs.byJID {
		if rs.settled(r, now) {
			for id := range r.awaited {
				ids[report.Text(id)] = true
			}
		}
	}
	return ids
}

func (rs *runs) settled(r *run, now time.Time) bool {
	return now.Sub(r.start) >= settle && (r.start.After(rs.began) || now.Sub(rs.began) >= reconnect)
}

// sweep ends the tasks that will never be returned, and returns the jobs that no minion got.
func (rs *runs) sweep(now time.Time, minions map[string]roster.Minion, hearings map[string]hearing) (unheard []string) {
	for _, r := range rs.byJID {
		if !rs.settled(r, now) {
			continue
		}
		h := hearings[r.master]
		for _, master := range rs.relays[r.JID].masters {
			if some := hearings[master].some; some.After(h.some) {
				h.some = some
			}
		}
		// An engine that is busy dates a job late.
		published := r.start.Add(-publishLag)
		deaf := !r.heard && r.start.After(rs.began) && h.none.After(published) && h.some.Before(published)
		if deaf {
			unheard = append(unheard, r.JID)
		}
		for id, t := range r.awaited {
			m, known := minions[report.Text(id)]
			if deaf || r.Function == ping && now.Sub(r.start) >= pollPatience || rs.gone(t, m, known, h, now) {
				rs.end(r, id, now)
			} else if now.Sub(t.polled) >= giveUp {
				rs.lapse(r, id, now)
				rs.end(r, id, now)
			}
		}
	}
	maps.DeleteFunc(rs.relays, func(jid string, r relay) bool { return rs.byJID[jid] == nil && now.Sub(r.at) >= linger })
	for id, tasks := range rs.byMinion {
		left := slices.DeleteFunc(tasks, func(t *task) bool { return !t.ended.IsZero() && now.Sub(t.ended) >= linger })
		if rs.byMinion[id], rs.tasks = left, rs.tasks-len(tasks)+len(left); len(left) == 0 {
			delete(rs.byMinion, id)
		}
	}
	return unheard
}

// gone reports whether a task's minion is down, or was when the job was published.
func (rs *runs) gone(t *task, m roster.Minion, known bool, h hearing, now time.Time) bool {
	switch {
	case known && m.Present != nil:
		// A minion that is new to the roster since the start may have run all along.
		return !*m.Present || m.Since.After(t.start.Add(presentAfter)) && (m.Since.Before(rs.began) || t.start.After(rs.began))
	case !known && !t.answered && now.Sub(t.start) >= pollPatience:
		return true
	default:
		// The polls of a master that has lost its minions go unanswered while its jobs run on.
		return !t.asked.IsZero() && now.Sub(t.asked) >= pollPatience && h.some.After(t.asked.Add(-slack))
	}
}
