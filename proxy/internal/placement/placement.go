// Package placement decides which masters serve a pool, and which of them gets
// a given minion. It does no I/O, reads no clock and takes no lock.
package placement

import (
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

// Candidate is a master as a pool sees it. A name whose first lookup is under
// way is a Candidate with no Master, in the state Unknown.
type Candidate struct {
	Master    string
	Entry     int // its place in the pool's list; a name's addresses share one
	Priority  int // in its name's SRV records
	State     report.State
	LiveSince time.Time
	Draining  bool // it has left DNS or the config, and serves only if no other can
	Drained   bool // by an operator: it does not serve
	Switched  bool // an operator has chosen it
	Fitness   report.Fitness

	Unlisted time.Time // since when it is Draining
	Linked   bool      // its pool has a link
	Mirror   report.Mirror
	// SharesKeys says that the minions of the Last master would need no new auth.
	SharesKeys bool
}

// lag orders the grades of Mirror, best first.
var lag = map[report.Mirror]int{report.MirrorCurrent: -1, report.MirrorWasCurrent: -1, report.MirrorCatchingUp: 1, report.MirrorCold: 2}

// catchingUp reports whether waiting would make c a warmer master. One that has only just
// come up has the benefit of the doubt, since its probes are answered before its engine is heard.
func (c Candidate) catchingUp(now time.Time) bool {
	return c.Mirror == report.MirrorCatchingUp || c.Linked && c.Mirror != report.MirrorCurrent && now.Sub(c.LiveSince) < linkPatience
}

// awaited reports whether a move to c, which has been possible since then, should still wait for it.
func (c Candidate) awaited(since, now time.Time) bool {
	return c.catchingUp(now) && min(now.Sub(since), now.Sub(c.LiveSince)) < mirrorPatience
}

// Plan says which masters should serve.
type Plan struct {
	Masters []string
	// Patience is how long a planned move may wait for a quiet moment; it is 0
	// if the move must be made at once.
	Patience time.Duration
	Reason   string // of a planned move from one master to another
}

const (
	drainPatience    = 2 * time.Second
	failbackPatience = 30 * time.Second
	linkPatience     = 10 * time.Second
	// mirrorPatience keeps an engine that never catches up from holding a move for ever.
	mirrorPatience = 5 * time.Minute
)

// Policy places one pool.
type Policy struct {
	name          string
	failbackAfter time.Duration
	last          string // the master that served last, in this run or the one before
	serving       []string
	started       bool
}

// New returns the policy of pool. Its last run ended on the master remembered, if any.
func New(pool config.Pool, remembered string) *Policy {
	p := &Policy{name: pool.Policy, failbackAfter: pool.FailbackAfter}
	if pool.Policy == config.Failover {
		p.last = remembered
	}
	return p
}

// SetFailback changes failback_after.
func (p *Policy) SetFailback(after time.Duration) { p.failbackAfter = after }

// Last returns the master that served last, if any has.
func (p *Policy) Last() string { return p.last }

// Commit notes that these masters now serve.
func (p *Policy) Commit(masters []string) {
	if p.serving = masters; len(masters) > 0 {
		p.last, p.started = masters[0], true
	}
}

// Plan chooses among candidates, which are in order of preference.
func (p *Policy) Plan(candidates []Candidate, now time.Time) Plan {
	best := p.rank(candidates)
	if len(best) == 0 || !p.started && p.undecided(candidates, best[0]) {
		return Plan{}
	}
	if p.name == config.Spread {
		return spread(p.withoutAwaited(best, now))
	}
	current := slices.IndexFunc(best, func(c Candidate) bool { return c.Master == p.last })
	switch {
	case current >= 0:
		return p.reconsider(best, best[current], now)
	case slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Master == p.last && c.Drained && c.State.Live() }):
		return Plan{[]string{best[0].Master}, drainPatience, fmt.Sprintf("an operator has drained %s", p.last)}
	default:
		return Plan{Masters: []string{best[0].Master}}
	}
}

// rank returns the candidates that could serve, best first.
func (p *Policy) rank(candidates []Candidate) []Candidate {
	usable := slices.DeleteFunc(slices.Clone(candidates), func(c Candidate) bool {
		return !c.State.Live() || c.Drained || c.Fitness == report.WrongKey && c.Master != p.last && !c.Switched && !p.owns(c)
	})
	slices.SortStableFunc(usable, func(a, b Candidate) int { return slices.Compare(p.grade(a), p.grade(b)) })
	return usable
}

func (p *Policy) grade(c Candidate) []int {
	return []int{
		flag(c.Draining), flag(!c.Switched), flag(!p.owns(c)),
		int(max(c.Fitness, report.Unchecked)), lag[c.Mirror], flag(!c.SharesKeys && c.Master != p.last), int(c.Fitness), flag(c.State == report.Degraded),
	}
}

func (p *Policy) owns(c Candidate) bool { return p.name == config.Lane && c.Entry == 0 }

// undecided reports whether a master that would be chosen over best has no
// verdict yet. Without that wait, the fleet lands on whichever answers first.
func (p *Policy) undecided(candidates []Candidate, best Candidate) bool {
	preferred := true
	for _, c := range candidates {
		if c.Master == p.last && c.State.Live() && !c.Drained && p.last != "" {
			return false
		}
	}
	for _, c := range candidates {
		if c.Master == best.Master && p.name != config.Spread {
			preferred = false
		}
		mayBeLast := p.last != "" && (c.Master == p.last || c.Master == "")
		if c.State == report.Unknown && !c.Drained && (preferred || mayBeLast || c.Switched) {
			return true
		}
	}
	return false
}

// reconsider stays with a current master that is live, unless there is a reason to move.
func (p *Policy) reconsider(best []Candidate, current Candidate, now time.Time) Plan {
	switch first := best[0]; {
	case first.Switched:
		return Plan{[]string{first.Master}, drainPatience, fmt.Sprintf("an operator has switched to %s", first.Master)}
	case current.Fitness == report.WrongKey && first.Fitness != report.WrongKey && !p.owns(current):
		// It serves nobody, so there is no quiet moment to wait for.
		return Plan{[]string{first.Master}, 0, fmt.Sprintf("minions refuse the key of %s", current.Master)}
	case current.Draining && !first.Draining && (p.owns(first) || !first.awaited(current.Unlisted, now)):
		return Plan{[]string{first.Master}, drainPatience, fmt.Sprintf("%s has left DNS or the config", current.Master)}
	case p.owns(first) && !p.owns(current) && !first.Draining:
		// Its jobs provoke sign-ins that only it can answer, so there is no waiting.
		return Plan{[]string{first.Master}, 0, fmt.Sprintf("the lane's own master %s is back", first.Master)}
	}
	for _, c := range best {
		if p.failbackAfter > 0 && c.Entry < current.Entry && now.Sub(c.LiveSince) >= p.failbackAfter &&
			c.State == report.Up && !c.Draining && c.Fitness < report.Unfit && (c.Mirror == report.MirrorOff || c.Mirror == report.MirrorCurrent) && !c.catchingUp(now) {
			return Plan{[]string{c.Master}, failbackPatience, fmt.Sprintf(
				"the preferred master %s has been healthy for %s (failback_after)", c.Master, p.failbackAfter)}
		}
	}
	return Plan{Masters: []string{current.Master}}
}

// withoutAwaited gives no share to a master that is catching up, as long as one that serves can go on.
func (p *Policy) withoutAwaited(best []Candidate, now time.Time) []Candidate {
	serves := func(c Candidate) bool { return slices.Contains(p.serving, c.Master) }
	if !slices.ContainsFunc(best, serves) {
		return best
	}
	return slices.DeleteFunc(best, func(c Candidate) bool { return !serves(c) && c.awaited(c.LiveSince, now) })
}

func spread(best []Candidate) Plan {
	plan := Plan{Patience: drainPatience}
	for _, c := range best {
		spare := slices.ContainsFunc(best, func(other Candidate) bool {
			return other.Entry == c.Entry && other.Priority < c.Priority && !other.Draining
		})
		if c.Draining == best[0].Draining && !spare {
			plan.Masters = append(plan.Masters, c.Master)
		}
	}
	slices.Sort(plan.Masters)
	return plan
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}
