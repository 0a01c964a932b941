package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/placement"
	"github.com/saltweir/saltweir/report"
)

const (
	// A minion has begun the sign-in that a publish provokes well within quietTime.
	quietTime = time.Second
	// maxWait bounds how long a paced release can put off a planned move.
	maxWait = 2 * time.Minute
)

// rebalance asks the policy who should serve, and moves the pool there: at
// once after a failure, and otherwise at a quiet moment.
func (pl *pool) rebalance(now time.Time) {
	candidates := pl.candidates()
	plan := pl.policy.Plan(candidates, now)
	if slices.EqualFunc(plan.Masters, pl.serving, func(name string, m *master) bool { return name == m.name }) {
		pl.planned = time.Time{}
		undecided := slices.ContainsFunc(candidates, func(c placement.Candidate) bool { return c.State == report.Unknown })
		if len(pl.serving) == 0 && !undecided {
			pl.reportServing(now)
		}
		return
	}
	pl.planned = cmp.Or(pl.planned, now)
	broken := len(pl.serving) == 0 || slices.ContainsFunc(pl.serving, func(m *master) bool { return !m.live() })
	if broken || plan.Patience == 0 || pl.quiet(plan.Patience, now) {
		pl.move(plan, now)
	}
}

func (pl *pool) candidates() []placement.Candidate {
	var candidates []placement.Candidate
	for _, e := range pl.entries {
		if e.pending {
			candidates = append(candidates, placement.Candidate{Entry: e.rank, State: report.Unknown})
		}
	}
	for _, mb := range pl.members {
		candidates = append(candidates, placement.Candidate{
			Master: mb.name, Entry: mb.entry.rank, State: mb.verdict.State, LiveSince: mb.liveSince,
			Draining: !mb.left.IsZero(), Fitness: pl.fitness[mb.name],
			Drained: pl.drained(mb.name), Switched: pl.orders.Switched == mb.name,
		})
	}
	slices.SortStableFunc(candidates, func(a, b placement.Candidate) int { return a.Entry - b.Entry })
	return candidates
}

// quiet reports whether a planned move may go ahead. A move between a publish
// and the sign-in that it provokes loses the job. A busy fleet is never quiet,
// so after patience only a release that is known to provoke sign-ins holds it up.
func (pl *pool) quiet(patience time.Duration, now time.Time) bool {
	waited := now.Sub(pl.planned)
	for _, m := range pl.serving {
		pacing, lastPublish := pl.publisher.activity(m)
		busy := m.queue.SignIns() > 0 || now.Sub(lastPublish) < quietTime
		if pacing && waited < maxWait || busy && waited < patience {
			return false
		}
	}
	return true
}

func (pl *pool) move(plan placement.Plan, now time.Time) {
	pl.policy.Commit(plan.Masters)
	pl.serving = nil
	for _, name := range plan.Masters {
		pl.serving = append(pl.serving, findMember(pl.members, name).master)
	}
	if len(pl.serving) > 0 {
		if pl.served == nil {
			pl.publisher.firstChoice(now)
		} else {
			pl.reportMoves(plan.Reason, now)
		}
		pl.served = pl.serving
	}
	pl.planned = time.Time{}
	pl.reportServing(now)
	pl.seat(now)
}

// seat puts every minion with its share of the serving masters.
func (pl *pool) seat(now time.Time) {
	pl.seats = nil
	for _, m := range pl.serving {
		pl.seats = append(pl.seats, placement.NewSeat(m.name, max(findMember(pl.members, m.name).entry.Weight, 1)))
	}
	pl.moveSubscribers(now)
	pl.reroute(now)
}

func (pl *pool) reportMoves(plannedReason string, now time.Time) {
	say := func(from, to *master) {
		e := &report.Move{Time: now, Since: pl.planned, Pool: pl.settings.Name, From: from.String(), To: to.String(), Planned: true, Reason: plannedReason}
		if from != nil && from.falls > 0 && (!from.live() || plannedReason == "") {
			e.Planned, e.Since, e.Reason = false, cmp.Or(from.lastSign, now), fmt.Sprintf("%s is down: %s", from, from.fault)
		}
		e.Reason = cmp.Or(e.Reason, "the pool had no master in service")
		pl.report(e)
	}
	if pl.settings.Policy != config.Spread {
		if pl.served[0].name != pl.serving[0].name { // one that was dropped and has come back is a new value
			say(pl.served[0], pl.serving[0])
		}
		return
	}
	for _, m := range pl.served {
		if !slices.Contains(pl.serving, m) {
			plannedReason = m.name + " is drained, has left DNS or the config, or has a key that minions would refuse"
			say(m, nil)
		}
	}
	for _, m := range pl.serving {
		if !slices.Contains(pl.served, m) {
			plannedReason = m.name + " is healthy, and takes its share of the minions"
			say(nil, m)
		}
	}
}

// reportServing reports the serving master, if it is not the one last reported.
func (pl *pool) reportServing(now time.Time) {
	name := ""
	if len(pl.serving) > 0 {
		if name = pl.serving[0].name; pl.settings.Policy == config.Spread {
			name = "*"
		}
	}
	if pl.reported == nil || pl.reported.Master != name {
		pl.reported = &report.Serving{Time: now, Pool: pl.settings.Name, Master: name}
		pl.report(pl.reported)
	}
}

// SetFitness says how well a master would serve a pool's minions, which
// decides among standbys at the next move. It may be called before Run.
func (p *Proxy) SetFitness(pool, master string, f report.Fitness) {
	p.mu.Lock()
	defer p.unlock()
	switch pl := p.pool(pool); {
	case pl == nil:
	case f == report.Unchecked:
		delete(pl.fitness, master)
	default:
		pl.fitness[master] = f
	}
}

func (p *Proxy) pool(name string) *pool {
	for _, pl := range p.pools {
		if pl.settings.Name == name {
			return pl
		}
	}
	return nil
}
