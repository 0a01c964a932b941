package jobs

import (
	"math"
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

type poolGlob struct{ pool, glob string }

// rollOf keeps in matches what each glob has matched, since a fleet's jobs have few targets.
func (t *Table) rollOf(jid string, matches map[poolGlob][]string) (roll, bool) {
	r, ok := t.snapshot(jid)
	if !ok || !r.MissingKnown {
		return r, ok
	}
	await := func(id string) {
		if _, returned := r.job.returns[id]; !returned {
			r.missing = append(r.missing, id)
		}
	}
	for _, id := range r.job.list {
		await(report.Text(id))
	}
	for _, pool := range r.Pools {
		for _, id := range t.matching(poolGlob{pool, r.job.glob}, matches) {
			await(id)
		}
	}
	slices.Sort(r.missing)
	r.missing = slices.Compact(r.missing)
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
	r.job.returns = make(map[string]answer, len(j.returns))
	for id, a := range j.returns {
		r.job.returns[report.Text(id)] = a
	}
	// Without session keys, only the returns of minions before protocol 3 are read.
	readable := t.opts.Keys.SessionKeys || j.announced || j.returned > 0
	r.MissingKnown, r.MissingFirst = readable && (j.glob != "" || j.list != nil) && j.returned == len(j.returns), []string{}
	return r, true
}

// matching asks the roster, which stands in for the master's list of accepted keys.
func (t *Table) matching(target poolGlob, matches map[poolGlob][]string) []string {
	ids, asked := matches[target]
	if asked || target.glob == "" {
		return ids
	}
	for _, m := range t.opts.Minions(roster.Query{ID: roster.Glob(target.glob), Pool: target.pool, Limit: math.MaxInt}).Minions {
		if m.Key == report.Accepted {
			ids = append(ids, m.ID)
		}
	}
	matches[target] = ids
	return ids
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
