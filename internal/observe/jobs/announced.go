package jobs

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// This file is the Table's side towards a Follower.

// announcement is an engine's word that its master has published a job.
type announcement struct {
	report.Job
	master, user, target, traceparent string
	pools                             []string
	minions                           []string // not nil
	at                                time.Time
}

// announce files a job, and returns the minions that have yet to return it: another
// master's engine may have been heard first. A quiet job is listed, but neither traced
// nor counted. awaitPublish keeps the root of its trace for the publish on the wire.
func (t *Table) announce(a *announcement, quiet, awaitPublish bool) (awaited []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.find(a.JID, a.pools[0], a.at)
	if j.announced {
		return nil
	}
	for _, pool := range a.pools {
		t.find(a.JID, pool, a.at)
	}
	if j.publishes == 0 {
		j.Job, j.start, j.startedBy, j.traceparent = new(a.Job), a.at, ByPublish, a.traceparent
	}
	t.charge(j, len(a.user)+len(a.target)+listBytes(a.minions)-listBytes(j.list)-len(j.glob))
	j.announced, j.master, j.user, j.target, j.glob, j.list = true, a.master, a.user, a.target, "", a.minions
	if j.traces == nil && !quiet {
		if t.unplaced[j] = struct{}{}; !awaitPublish && !t.opts.Keys.Identity {
			t.doWithoutPublish(j)
		}
	}
	t.file(j)
	return slices.DeleteFunc(slices.Clone(a.minions), func(id string) bool { _, returned := j.returns[id]; return returned })
}

// heardOf takes an engine's word that its master has a return. r stands in for the request that carried it.
func (t *Table) heardOf(r *report.Request, ret *Return, quiet bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.returned(r, ret, byEngine, quiet)
}

func (t *Table) has(jid string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.jobs[jid] != nil
}

// eachReturned calls visit for those of a job's minions that have returned it, by anyone's word.
func (t *Table) eachReturned(r *run, visit func(id string, at time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j := t.jobs[r.JID]; j != nil {
		for id := range r.awaited {
			if a, ok := j.returns[id]; ok {
				visit(id, a.received)
			}
		}
	}
}

func (t *Table) markUnheard(jid string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j := t.jobs[jid]; j != nil {
		j.unheard = true
	}
}

// adoptPublish returns a publish that no key has read, in the trace of its job
// if only one of the candidates can be that.
func (t *Table) adoptPublish(p *report.Publish, candidates []announced) *report.Publish {
	t.mu.Lock()
	defer t.mu.Unlock()
	var earlier, unpublished, all []*job
	for _, a := range candidates {
		j := t.jobs[a.jid]
		if j == nil {
			continue
		}
		if all = append(all, j); j.publishes == 0 {
			if unpublished = append(unpublished, j); !a.at.After(p.Received) {
				earlier = append(earlier, j)
			}
		}
	}
	// An engine may date a job a moment after its publish. Under zmq_filtering or with several pools, one job is many publishes.
	likeliest := all
	if len(earlier) > 0 {
		likeliest = earlier
	} else if len(unpublished) > 0 {
		likeliest = unpublished
	}
	if len(likeliest) != 1 {
		return p
	}
	named, j := *p, likeliest[0]
	if j.publishes == 0 {
		j.start = p.Received
	}
	t.published(&named, t.find(j.JID, p.Pool, p.Received))
	return &named
}

// adoptRequest returns a request in the trace of a job.
func (t *Table) adoptRequest(r *report.Request, jid string) *report.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.jobs[jid]
	if j == nil {
		return r
	}
	if j.traces == nil {
		t.unplaced[j] = struct{}{}
		t.doWithoutPublish(j)
	}
	placed := *r
	placed.Job, placed.Place = j.Job, new(t.place(j, requestSpans, r.Received))
	t.file(j)
	return &placed
}

// setLink says whether a pool has a link, and whether an engine is being heard.
func (t *Table) setLink(configured, up bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.opts.Keys.Link, t.linkUp = configured, up
}

// Keys says what the Table sees jobs by.
func (t *Table) Keys() Keys {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.opts.Keys
}
