package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
)

// Word says whether the fleet is safe.
type Word string

// The words of a verdict.
const (
	Safe   Word = "safe"
	AtRisk Word = "at_risk" // some minions are not served, or would not be after a failure
	Down   Word = "down"    // a pool serves none of its minions
)

// Good is the Tone of a verdict that has nothing to add. No finding has it.
const Good Severity = "good"

// Verdict is what `saltweir status`, the page and the dashboards say first. Its
// JSON form is served in /api/v1/status, so its field names are a promise.
type Verdict struct {
	Word    Word     `json:"verdict"`
	Summary string   `json:"summary"` // the worst thing that is true
	Tone    Severity `json:"tone"`
	Fleet   []Fleet  `json:"fleet"` // for each pool
	Pair    *Pair    `json:"pair,omitempty"`
}

// Evidence is what a verdict rests on. All but Status may be a moment old, so
// the verdict goes by the masters themselves where it can.
type Evidence struct {
	Status   report.Status
	Findings []Finding // most urgent first
	Standbys []readiness.Standby
	Link     mirror.Survey
	Fleet    []Fleet
	Known    int // minions in the roster
	Pair     *Pair
}

// Verdict judges the fleet.
func (e Evidence) Verdict() Verdict {
	known := e.Fleet
	e.Fleet = []Fleet{}
	for _, pool := range e.Status.Pools {
		e.Fleet = append(e.Fleet, first(known, func(f Fleet) bool { return f.Pool == pool.Name }).at(pool))
	}
	v := Verdict{Fleet: e.Fleet}
	v.Word, v.Tone, v.Summary = e.judge()
	return e.Pair.amend(v)
}

// of narrows the evidence to one pool, and what concerns all of them.
func (e Evidence) of(pool report.PoolStatus) Evidence {
	e.Status.Pools = []report.PoolStatus{pool}
	e.Findings = slices.DeleteFunc(slices.Clone(e.Findings), func(f Finding) bool { return f.Pool != "" && f.Pool != pool.Name })
	return e
}

// judge takes the cases from the worst to the best.
func (e Evidence) judge() (Word, Severity, string) {
	if outages := e.each(e.outage); len(outages) > 0 {
		if e.starting() {
			return Down, Info, "saltweir is starting, and checks its masters"
		}
		return Down, Critical, strings.Join(outages, "; ") + e.otherLanes()
	}
	served := e.served()
	if worst := first(e.Findings, func(f Finding) bool { return f.Severity == Critical }); worst.Code != "" {
		return AtRisk, Critical, served + ", but " + worst.Message
	}
	if risks := slices.Concat(e.each(e.awaited), e.each(ailments), e.each(e.uncovered)); len(risks) > 0 {
		return AtRisk, Warning, served + ", but " + strings.Join(risks, ", and ")
	}
	summary := served + ", and " + e.cover()
	switch worst := first(e.Findings, func(f Finding) bool { return f.Severity == Warning }); {
	case worst.Code != "":
		return Safe, Warning, summary + "; but " + worst.Message
	case e.mostlyAbsent():
		return Safe, Warning, fmt.Sprintf("%s; but most of the %s in the roster are not connected", summary, plural(e.Known, "minion"))
	case slices.ContainsFunc(e.Fleet, func(f Fleet) bool { return f.Served == 0 || f.Served < f.Expected }):
		return Safe, Info, summary
	default:
		return Safe, Good, summary
	}
}

// mostlyAbsent outlasts many_minions_lost. It is no finding, since a fleet whose hosts come and go is always so.
func (e Evidence) mostlyAbsent() bool {
	var served int
	for _, f := range e.Fleet {
		if f.Passive {
			return false
		}
		served += f.Served
	}
	return served*2 < e.Known
}

// each returns what there is to say of each pool.
func (e Evidence) each(say func(report.PoolStatus, Fleet) string) (said []string) {
	for i, pool := range e.Status.Pools {
		if sentence := say(pool, e.Fleet[i]); sentence != "" && !slices.Contains(said, sentence) {
			said = append(said, sentence)
		}
	}
	return said
}

// outage says why a pool serves nobody, if it has anybody to serve.
func (e Evidence) outage(pool report.PoolStatus, fleet Fleet) string {
	if !pool.Ready {
		minions := "minions"
		if fleet.Expected > 0 {
			minions = plural(fleet.Expected, "minion")
		}
		return fmt.Sprintf("pool %q has no master in service, so its %s cannot be reached", pool.Name, minions)
	}
	if refusesAll(pool) {
		return badLoad(activeMasters(pool)[0])
	}
	if fleet.Served > 0 || fleet.Expected == 0 {
		return ""
	}
	return first(e.Findings, func(f Finding) bool {
		return f.Pool == pool.Name && (f.Code == MinionsVanished || f.Code == MinionsRefused || f.Code == ActiveWrongKey)
	}).Message
}

func (e Evidence) starting() bool {
	return !slices.ContainsFunc(e.Status.Pools, func(pool report.PoolStatus) bool {
		return !undecided(pool) || slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.State != report.Unknown })
	})
}

func (e Evidence) otherLanes() string {
	var serves bool
	for i, pool := range e.Status.Pools {
		out := e.outage(pool, e.Fleet[i]) != ""
		if out && pool.Policy != config.Lane {
			return ""
		}
		serves = serves || !out && pool.Policy == config.Lane
	}
	if serves {
		return "; the other lanes still serve"
	}
	return ""
}

func (e Evidence) served() string {
	if len(e.Fleet) != 1 {
		return fmt.Sprintf("all %d pools have a master (%s)", len(e.Fleet), strings.Join(e.each(func(pool report.PoolStatus, f Fleet) string {
			return pool.Name + " serves " + f.share()
		}), ", "))
	}
	fleet, active := e.Fleet[0], activeMasters(e.Status.Pools[0])
	switch {
	case fleet.Passive && fleet.Served == 0:
		return e.Pair.passive()
	case fleet.Expected == 0 && len(active) == 1:
		return active[0].Address + " serves no minion yet"
	case len(active) == 1:
		return active[0].Address + " serves " + fleet.share()
	default:
		return fmt.Sprintf("%d masters serve %s", len(active), fleet.share())
	}
}

func (f Fleet) share() string {
	if f.Served < f.Expected {
		return fmt.Sprintf("%d of %s", f.Served, plural(f.Expected, "minion"))
	}
	return plural(f.Served, "minion")
}

// awaited covers the grace in which missing minions are not yet a finding.
func (e Evidence) awaited(pool report.PoolStatus, fleet Fleet) string {
	if fleet.Expected > 0 && fleet.Served == 0 || largeShare(fleet.Expected-fleet.Served, fleet.Expected) {
		return fmt.Sprintf("pool %q is waiting for its minions to come back", pool.Name)
	}
	return ""
}

func ailments(pool report.PoolStatus, _ Fleet) string {
	var said []string
	for _, m := range pool.Masters {
		if m.Fault != "" || m.Active && m.State == report.Degraded {
			said = append(said, cmp.Or(ofFault(m).Message, degraded(m)))
		}
	}
	return strings.Join(said, ", and ")
}

func (e Evidence) uncovered(pool report.PoolStatus, _ Fleet) string {
	switch live, fit, _ := e.spares(pool); {
	case pool.Policy == config.Lane && len(pool.Masters) == 1: // the other lanes stand by for it
		return ""
	case live == 0:
		return fmt.Sprintf("pool %q has no standby", pool.Name)
	case fit == 0 && e.cold(pool) != "":
		return e.cold(pool)
	case fit == 0:
		return fmt.Sprintf("no standby of pool %q is ready", pool.Name)
	default:
		return ""
	}
}

// cold says why the link keeps a pool's standbys from being warm, if it does.
func (e Evidence) cold(pool report.PoolStatus) string {
	link, _ := e.Link.Pool(pool.Name)
	if !slices.ContainsFunc(link.Masters, func(m mirror.Master) bool { return !m.Warm && isWatched(pool, m.Address) }) {
		return ""
	}
	cause := first(e.Findings, func(f Finding) bool {
		return f.Pool == pool.Name && slices.Contains([]Code{LinkDown, MirrorFailing, StandbyBehind, MirrorKindsDiffer}, f.Code)
	})
	return cmp.Or(cause.Message, fmt.Sprintf("no standby of pool %q has caught up", pool.Name))
}

func (e Evidence) cover() string {
	if len(e.Status.Pools) != 1 {
		return "none depends on a single one"
	}
	switch live, _, ready := e.spares(e.Status.Pools[0]); {
	case ready > 0:
		return "a standby is ready" + e.failoverKind(e.Status.Pools[0])
	case live == 0:
		return "its lane needs no standby"
	default:
		return "a standby is up, though not fully checked" + e.failoverKind(e.Status.Pools[0])
	}
}

// spares counts the masters that could take over: those that are live, those of
// them with nothing known against them, and those known to be ready.
func (e Evidence) spares(pool report.PoolStatus) (live, fit, ready int) {
	for _, m := range pool.Masters {
		if !m.State.Live() || m.Drained || m.Draining || m.Active && pool.Policy != config.Spread {
			continue
		}
		s := standbyOf(e.Standbys, pool, m)
		live++
		// The link counts even where readiness is turned off.
		if link, _ := e.Link.Master(pool.Name, m.Address); mirror.HasLink(pool) && !link.Warm {
			continue
		}
		if !s.Unfit() {
			fit++
		}
		if s.Ready {
			ready++
		}
	}
	if pool.Policy == config.Spread { // each stands by for the others, and none for itself
		return max(live-1, 0), max(fit-1, 0), max(ready-1, 0)
	}
	return live, fit, ready
}

// first returns the zero value if no item matches.
func first[T any](items []T, matches func(T) bool) (found T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		found = items[i]
	}
	return found
}
