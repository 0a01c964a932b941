package pool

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
	// maxWait bounds how long a paced release, or the making of relays, can put off a planned move.
	maxWait = 2 * time.Minute
	// rejoinTime is how long a master's engine is given to start, and to get the keys.
	rejoinTime = 30 * time.Second
	// catchUpTime is how long it is given to get a new key, or a higher serial after it was left.
	catchUpTime = 5 * time.Second
	// returnTime is how long the salt command waits for a job's returns before it asks after them.
	returnTime = 5 * time.Second
)

// rebalance asks the policy who should serve, and moves the pool there: at
// once after a failure, and otherwise at a quiet moment.
func (p *Pool) rebalance(now time.Time) {
	candidates := p.candidates()
	plan := p.policy.Plan(candidates, now)
	if slices.EqualFunc(plan.Masters, p.serving, func(name string, m *member) bool { return name == m.Name }) {
		p.planned = time.Time{}
		undecided := slices.ContainsFunc(candidates, func(c placement.Candidate) bool { return c.State == report.Unknown })
		if len(p.serving) == 0 && !undecided {
			p.reportServing(now)
		}
		return
	}
	p.planned = cmp.Or(p.planned, now)
	broken := len(p.serving) == 0 || slices.ContainsFunc(p.serving, func(m *member) bool { return !m.state.Live() })
	if broken || plan.Patience == 0 || p.quiet(plan, now) {
		p.move(plan, now)
	}
}

func (p *Pool) candidates() []placement.Candidate {
	var candidates []placement.Candidate
	for _, e := range p.entries {
		if e.pending {
			candidates = append(candidates, placement.Candidate{Entry: e.rank, State: report.Unknown})
		}
	}
	for _, mb := range p.members {
		share, _ := mb.share()
		heir := p.services.Keys.Shared(p.policy.Last(), mb.Name)
		p.sharedKeys = p.sharedKeys || heir
		candidates = append(candidates, placement.Candidate{
			Master: mb.Name, Entry: mb.entry.rank, Priority: share.Priority, State: mb.state.State, LiveSince: mb.state.LiveSince,
			Draining: !mb.unlisted.IsZero(), Unlisted: mb.unlisted, Fitness: p.fitness[mb.Name],
			Linked: p.settings.Link != nil, Mirror: p.mirrors[mb.Name], SharesKeys: heir,
			Drained: p.drained(mb.Name), Switched: p.orders.Switched == mb.Name,
		})
	}
	slices.SortStableFunc(candidates, func(a, b placement.Candidate) int { return a.Entry - b.Entry })
	return candidates
}

// quiet reports whether a planned move may go ahead. A move between a publish
// and the sign-in that it provokes loses the job. A busy fleet is never quiet,
// so after patience only a release that is known to provoke sign-ins holds it up.
func (p *Pool) quiet(plan placement.Plan, now time.Time) bool {
	waited, patience := now.Sub(p.planned), plan.Patience
	for _, name := range plan.Masters {
		// One that has only just restarted, or been left, is about to share the keys again, which spares every minion an auth.
		mb := p.member(name)
		rejoining := p.sharedKeys && !p.serves(mb) && !p.services.Keys.Shared(p.policy.Last(), name)
		if rejoining && (now.Sub(mb.state.LiveSince) < rejoinTime || waited < catchUpTime) || waited < maxWait && !p.publisher.Prepared(mb.Master, p.planned) {
			return false
		}
	}
	for _, m := range p.serving {
		load := p.subscribers.Load(m.Master)
		busy := m.Queue.Load().SignIns > 0 || now.Sub(load.LastPublish) < quietTime
		if load.Pacing && waited < maxWait || busy && waited < patience {
			return false
		}
	}
	return true
}

func (p *Pool) move(plan placement.Plan, now time.Time) {
	p.policy.Commit(plan.Masters)
	for _, mb := range p.serving {
		p.leave(mb, now)
	}
	p.serving = nil
	for _, name := range plan.Masters {
		p.serving = append(p.serving, p.member(name))
	}
	if len(p.serving) > 0 {
		if p.served != nil {
			p.reportMoves(plan.Reason, now)
		}
		p.served = p.serving
	}
	p.planned = time.Time{}
	p.reportServing(now)
}

// leave notes what follows for a master that was serving when the pool moved.
func (p *Pool) leave(mb *member, now time.Time) {
	if !mb.state.Live() && mb.state.Fault != "" {
		p.left[mb.state.Fault] = departure{mb.Master, now}
	}
	// Whoever published its last jobs waits there for their returns.
	mb.grace = p.subscribers.Load(mb.Master).LastPublish.Add(returnTime)
	if least := now.Add(2 * quietTime); p.settings.Policy == config.Failover && mb.grace.Before(least) {
		mb.grace = least
	}
}

func (p *Pool) reportMoves(plannedReason string, now time.Time) {
	say := func(from, to *member) {
		e := &report.Move{Time: now, Since: p.planned, Pool: p.Name, Planned: true, Reason: plannedReason}
		if to != nil {
			e.To = to.Name
		}
		if from != nil {
			if e.From = from.Name; from.state.Falls > 0 && (!from.state.Live() || plannedReason == "") {
				e.Planned, e.Since, e.Reason = false, cmp.Or(from.state.LastSeen, now), fmt.Sprintf("%s is down: %s", from, from.state.LastFault)
			} else if p.fitness[from.Name] == report.WrongKey {
				e.Planned = false
			}
		}
		e.Reason = cmp.Or(e.Reason, "the pool had no master in service")
		p.report(e)
	}
	if p.settings.Policy != config.Spread {
		if p.served[0].Name != p.serving[0].Name { // one that was dropped and has come back is a new value
			say(p.served[0], p.serving[0])
		}
		return
	}
	for _, m := range p.served {
		if !slices.Contains(p.serving, m) {
			plannedReason = m.Name + " is drained, has left DNS or the config, or has a key that minions would refuse"
			say(m, nil)
		}
	}
	for _, m := range p.serving {
		if !slices.Contains(p.served, m) {
			plannedReason = m.Name + " is healthy, and takes its share of the minions"
			say(nil, m)
		}
	}
}

// reportServing reports the serving master, if it is not the one last reported.
func (p *Pool) reportServing(now time.Time) {
	name := ""
	if len(p.serving) > 0 {
		if name = p.serving[0].Name; p.settings.Policy == config.Spread {
			name = "*"
		}
	}
	if p.reported.Time.IsZero() || p.reported.Master != name {
		p.reported = report.Serving{Time: now, Pool: p.Name, Master: name}
		p.report(new(p.reported))
	}
}

// SetFitness says how well a master would serve the pool's minions.
func (p *Pool) SetFitness(master string, f report.Fitness) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fitness[master] = f; f == report.Unchecked {
		delete(p.fitness, master)
	}
}

// SetMirror says how far a master has copied the others' state.
func (p *Pool) SetMirror(master string, m report.Mirror) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mirrors[master] = m; m == report.MirrorOff {
		delete(p.mirrors, master)
	}
}
