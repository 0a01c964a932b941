package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/roster"
)

// maxBacklog keeps a slow machine from being sent more jobs than it can
// return. Overload loses returns too, and has tests of its own.
const maxBacklog = 16

// operate publishes jobs as the manual says to: on the master that commands
// their minions. While saltweir does not answer, it goes by its last answer.
func (r *rig) operate(ctx context.Context) error {
	random := rand.New(rand.NewPCG(r.seed, ^uint64(r.number)))
	every := r.world.pace().jobs
	var placed map[*site][]string
	for pause(ctx, every/2+time.Duration(random.Int64N(int64(every)))) && r.idle.pass(ctx) {
		asked := time.Now()
		if r.ledger.backlog(asked) > maxBacklog {
			continue
		}
		if now, err := r.placement(); err == nil {
			placed = now
		}
		for i, s := range r.sites {
			ids := placed[s]
			if len(ids) == 0 {
				continue
			}
			r.active.Store(int32(i))
			j := &job{master: s.name, targets: ids, asked: asked}
			var target any = "*"
			if random.IntN(3) == 0 {
				one := ids[random.IntN(len(ids))]
				j.targets = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return random.IntN(2) == 0 && id != one })
				target = j.targets
			}
			if j.jid = s.master.publish(target, time.Duration(random.IntN(4))*200*time.Millisecond); j.jid != "" {
				r.ledger.published(j)
				r.trace("published %v for %v", j, j.targets)
			}
		}
	}
	return nil
}

// placement asks saltweir which minions each master commands.
func (r *rig) placement() (map[*site][]string, error) {
	pool, err := r.saltweir.pool()
	if err != nil {
		return nil, err
	}
	var page roster.Page
	if r.policy == config.Spread {
		err = r.saltweir.getJSON("/api/v1/minions", &page)
	}
	placed := map[*site][]string{}
	for _, m := range pool.Masters {
		switch s := r.siteAt(m.Address); {
		case !m.Active:
		case r.policy == config.Spread:
			for _, minion := range page.Minions {
				if len(minion.Subscriptions) == 1 && minion.Master == m.Address {
					placed[s] = append(placed[s], minion.ID)
				}
			}
		case r.policy == config.Failover, m.Name == pool.Masters[0].Name && !m.Draining:
			placed[s] = r.ids
		}
	}
	return placed, err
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
