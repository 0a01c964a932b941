package jobs

import (
	"fmt"
	"maps"
	"slices"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// namedMissing is how many ids a Summary has room for.
const namedMissing = 3

// roll is who has returned a job and who has not. It can be read without the table's lock.
type roll struct {
	Summary
	job     job      // a copy, with its returns under their ids as they are shown
	missing []string // by id
}

// globs keeps, by pools and glob, the ids that each has matched, since a fleet's jobs have few targets.
type globs map[string][]string

func (t *Table) rollOf(jid string, matched globs) (roll, bool) {
	r, ok := t.snapshot(jid)
	escapeIDs(r.job.returns)
	if !ok || !r.MissingKnown {
		return r, ok
	}
	if r.missing = t.targets(&r, matched); r.Returned > 0 {
		r.missing = slices.DeleteFunc(slices.Clone(r.missing), func(id string) bool { _, returned := r.job.returns[id]; return returned })
	}
	r.MissingTotal, r.MissingFirst = len(r.missing), append(r.MissingFirst, r.missing[:min(len(r.missing), namedMissing)]...)
	return r, true
}

func (t *Table) snapshot(jid string) (roll, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.jobs[jid]
	if j == nil {
		return roll{}, false
	}
	r := roll{Summary: j.summary(), job: *j}
	r.job.returns = maps.Clone(j.returns)
	// Without session keys, only the returns of minions before protocol 3 are read.
	readable := t.opts.Keys.SessionKeys || j.announced || j.returned > 0
	r.MissingKnown, r.MissingFirst = readable && (j.glob != "" || j.list != nil) && j.returned == len(j.returns), []string{}
	return r, true
}

// escapeIDs puts each return under its id as it is shown.
func escapeIDs(returns map[string]answer) {
	escaped := map[string]answer{}
	for id, a := range returns {
		if shown := report.Text(id); shown != id {
			escaped[shown] = a
			delete(returns, id)
		}
	}
	maps.Copy(returns, escaped)
}

// targets returns a job's minions by id. For a glob, the roster stands in for the master's list of accepted keys.
func (t *Table) targets(r *roll, matched globs) (ids []string) {
	if r.job.glob == "" {
		for _, id := range r.job.list {
			ids = append(ids, report.Text(id))
		}
		slices.Sort(ids)
		return slices.Compact(ids)
	}
	key := fmt.Sprintf("%q%s", r.Pools, r.job.glob)
	if _, known := matched[key]; !known {
		for _, pool := range r.Pools {
			ids = append(ids, t.opts.Minions(roster.Query{ID: roster.Glob(r.job.glob), Pool: pool, OnlyAccepted: true}).Accepted...)
		}
		slices.Sort(ids)
		matched[key] = slices.Compact(ids)
	}
	return matched[key]
}

// presence adds what the roster knows to ids.
func (t *Table) presence(pools, ids []string) []Awaited {
	awaited, places := make([]Awaited, len(ids)), make(map[string]int, len(ids))
	for i, id := range ids {
		awaited[i].Minion, places[id] = id, i
	}
	if len(ids) == 0 {
		return awaited
	}
	among := func(id string) bool { _, ok := places[id]; return ok }
	for _, pool := range pools {
		for _, m := range t.opts.Minions(roster.Query{ID: among, Pool: pool, Limit: len(ids)}).Minions {
			if m.Key == report.Accepted {
				awaited[places[m.ID]] = Awaited{Minion: m.ID, Present: m.Present, Since: m.Since}
			}
		}
	}
	return awaited
}

func (r *roll) answerOf(id string) Answer {
	a := r.job.returns[id]
	return Answer{
		Minion: id, Success: a.success, Retcode: a.retcode, Time: a.received.UTC(), Seconds: r.job.took(a.received),
		Master: a.master, Syndic: report.Text(a.syndic), Repeats: int(a.returns() - 1),
	}
}
