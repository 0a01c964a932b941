package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/journal"
	"github.com/saltweir/saltweir/internal/report"
)

// maxBacklog keeps a slow machine from being sent more jobs than it can
// return. Overload loses returns too, and has tests of its own.
const maxBacklog = 16

// operate publishes jobs as the manual says to: on the master that the status
// calls active. While saltweir does not answer, that is the one that it last named.
func (r *rig) operate(ctx context.Context) error {
	random := rand.New(rand.NewPCG(r.seed, ^uint64(r.number)))
	every := r.world.pace().jobs
	for pause(ctx, every/2+time.Duration(random.Int64N(int64(every)))) && r.idle.pass(ctx) {
		asked := time.Now()
		if r.ledger.backlog(asked) > maxBacklog {
			continue
		}
		if pool, err := r.saltweir.pool(); err == nil {
			i := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Active })
			if i < 0 {
				continue
			}
			r.active.Store(int32(slices.Index(r.sites, r.siteAt(pool.Masters[i].Address))))
		}
		s := r.sites[r.active.Load()]
		j := &job{master: s.name, targets: r.ids, asked: asked}
		var target any = "*"
		if random.IntN(3) == 0 {
			one := r.ids[random.IntN(len(r.ids))]
			j.targets = slices.DeleteFunc(slices.Clone(r.ids), func(id string) bool { return random.IntN(2) == 0 && id != one })
			target = j.targets
		}
		if j.jid = s.master.publish(target, time.Duration(random.IntN(4))*200*time.Millisecond); j.jid != "" {
			r.ledger.published(j)
			r.trace("published %v for %v", j, target)
		}
	}
	return nil
}

// watch follows the journal, and the world.
func (r *rig) watch(ctx context.Context) error {
	for after := uint64(0); pause(ctx, 400*time.Millisecond); {
		r.world.gather()
		var page struct{ Events []journal.Entry }
		if r.saltweir.getJSON(fmt.Sprint("/api/v1/events?after=", after), &page) != nil {
			continue
		}
		for _, e := range page.Events {
			if after = e.Seq; e.Type == journal.MinionNew || e.Type == journal.MinionLost {
				r.trace("%s %s at %s", e.Type, e.ID, clock(e.Time))
				r.ledger.mu.Lock()
				r.ledger.events = append(r.ledger.events, e)
				r.ledger.mu.Unlock()
			}
		}
	}
	return nil
}
