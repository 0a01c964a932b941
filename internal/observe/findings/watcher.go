package findings

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/offenders"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/state/recorder"
	"github.com/saltweir/saltweir/report"
)

// Facts is the state of everything that findings are drawn from, at one moment.
type Facts struct {
	Status       report.Status
	Standbys     []readiness.Standby
	Actives      []readiness.Standby // what the same checks have shown of the active masters
	Link         mirror.Survey
	Drift        mirror.Drift
	DriftAfter   map[string]time.Duration          // by pool
	Deleted      func(id, fingerprint string) bool // whether an engine has seen that key deleted; may be nil
	State        recorder.Trouble
	Offenders    func() offenders.Top
	SpansDropped uint64 // since the start
	SessionKeys  []report.KeyTrouble
	Routes       []RouteTrouble
}

// RouteTrouble is a route of alerts that keeps failing.
type RouteTrouble struct{ Name, Problem string }

// Watcher keeps the current findings. It is safe for concurrent use.
type Watcher struct {
	roster  *roster.Roster
	history *history
	seen    atomic.Pointer[Evidence] // at the last look, with the hidden findings too
	pair    atomic.Pointer[Pair]
	wake    chan struct{}
	tell    func([]Finding)

	// Only Run uses these.
	inherited    []findingRecord
	spansDropped uint64
	droppedAt    time.Time
	noise        []Finding
	noiseAt      time.Time
	shutOut      []Finding
	shutOutAt    time.Time
	census       map[string]*census     // by pool
	began        map[identity]time.Time // of what waits out its linkGrace
}

// New returns a Watcher with no findings.
func New(minions *roster.Roster) *Watcher {
	w := &Watcher{roster: minions, history: newHistory(), wake: make(chan struct{}, 1), tell: func([]Finding) {}, census: map[string]*census{}}
	w.seen.Store(&Evidence{Findings: []Finding{}})
	w.wake <- struct{}{} // so that the first look comes at once
	return w
}

// Report is the watcher's report.Sink.
func (w *Watcher) Report(e report.Event) {
	w.history.report(e, w.roster.Fingerprint)
	switch e.(type) {
	case *report.Health, *report.Move:
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// Tell has Run pass to a function, after each look, every finding that has not
// ended, hidden or not, and the recent failovers. The function must not block.
// Call Tell before Run.
func (w *Watcher) Tell(tell func([]Finding)) { w.tell = tell }

// Current returns the findings, most urgent first.
func (w *Watcher) Current() []Finding { return w.seen.Load().shown().Findings }

// Evidence returns all that a verdict rests on, with a status that is newer than the last look.
func (w *Watcher) Evidence(status report.Status) Evidence {
	e := w.seen.Load().shown()
	e.Status, e.Pair = status, w.pair.Load().current()
	return e
}

func (e Evidence) shown() Evidence {
	e.Findings = slices.DeleteFunc(slices.Clone(e.Findings), func(f Finding) bool { return f.hidden })
	return e
}

// Passive notes that the other host of a pair has these pools' minions, so that
// they are not missed here. It holds only for as long as it is repeated.
func (w *Watcher) Passive(pools []string) {
	for _, pool := range w.seen.Load().Status.Pools {
		if slices.Contains(pools, pool.Name) {
			w.history.note(pool.Name, func(p *poolHistory) { p.passiveUntil = time.Now().Add(passiveFor) })
		}
	}
}

const (
	lookEvery = 500 * time.Millisecond
	// After a verdict, so that one look takes in all that follows from it.
	lookAfter = 50 * time.Millisecond
	// Ranking the offenders goes over the whole fleet.
	rankEvery = 10 * time.Second
)

// Run keeps the findings current until ctx ends. It logs and records each one
// when it is raised and when it clears.
func (w *Watcher) Run(ctx context.Context, facts func() Facts, record func(...journal.Entry), log *slog.Logger) error {
	for w.awaitLook(ctx) {
		seen := facts()
		// A proxy that is stopping has lost its masters, and that is no problem.
		if ctx.Err() != nil {
			return nil
		}
		now := time.Now()
		raised, cleared := w.update(seen, now)
		w.tell(slices.Concat(w.seen.Load().Findings, w.history.ofFailovers(now)))
		for _, f := range cleared {
			record(f.entry(journal.FindingCleared, "no longer: "+f.Message))
			log.Info("finding cleared", "code", string(f.Code), "was", f.Message)
		}
		for _, f := range raised {
			record(f.entry(journal.FindingRaised, f.Message))
			log.Log(ctx, f.Severity.level(), "finding raised", "code", string(f.Code), "problem", f.Message, "remedy", f.Remedy)
		}
	}
	return nil
}

func (w *Watcher) awaitLook(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(lookEvery):
	case <-w.wake:
		select {
		case <-ctx.Done():
		case <-time.After(lookAfter):
		}
	}
	return ctx.Err() == nil
}

func (s Severity) level() slog.Level {
	switch s {
	case Critical:
		return slog.LevelError
	case Warning:
		return slog.LevelWarn
	default:
		return slog.LevelInfo
	}
}

func (f Finding) entry(t journal.Type, message string) journal.Entry {
	return journal.Entry{Type: t, Message: message, Pool: f.Pool, Master: f.Master, Code: string(f.Code), Severity: string(f.Severity)}
}

func (w *Watcher) update(facts Facts, now time.Time) (raised, cleared []Finding) {
	fleet, found := w.find(facts, now)
	found = append(found, w.stillInherited(found, now)...)
	order := Codes()
	old := map[identity]Finding{}
	for _, f := range w.seen.Load().Findings {
		old[f.identity()] = f
		if pool, _ := poolOf(f, facts.Status); outOfSight(f, facts.Status) || unheardOf(f, pool, facts) {
			f.hidden = true
			found = append(found, f)
		}
	}
	found = w.withoutFresh(found, old, facts.Link, now)
	// Stable, so that what was found now comes before what was carried over.
	slices.SortStableFunc(found, func(a, b Finding) int {
		return cmp.Or(slices.Index(order, a.Code)-slices.Index(order, b.Code),
			strings.Compare(a.Pool, b.Pool), strings.Compare(a.Master, b.Master), strings.Compare(a.Subject, b.Subject))
	})
	found = slices.CompactFunc(found, func(a, b Finding) bool { return a.identity() == b.identity() })
	for i := range found {
		f := &found[i]
		before, lasting := old[f.identity()]
		delete(old, f.identity())
		f.Severity, f.Since, f.View = f.Code.Severity(), cmp.Or(before.Since, f.Since, now).UTC(), f.Explanation()
		if f.Master != "" {
			pool, _ := poolOf(*f, facts.Status)
			f.Planned = f.Code != MasterDrained && isDrained(pool, f.Master)
		}
		if !lasting {
			raised = append(raised, *f)
		}
	}
	for _, f := range w.seen.Load().Findings {
		if _, gone := old[f.identity()]; gone {
			cleared = append(cleared, f)
		}
	}
	w.seen.Store(&Evidence{
		Status: facts.Status, Findings: found, Standbys: facts.Standbys, Link: facts.Link, Fleet: fleet, Known: w.roster.Counts().Known,
	})
	return raised, cleared
}

func (w *Watcher) find(facts Facts, now time.Time) (fleets []Fleet, found []Finding) {
	found = []Finding{}
	refusals := w.history.refusals(now, w.roster.Fingerprint)
	for _, pool := range facts.Status.Pools {
		fleet, unserved := w.ofFleet(pool, facts, refusals, now)
		fleets = append(fleets, fleet)
		found = append(append(found, unserved...), ofPool(pool, facts.Standbys, now)...)
		found = append(found, ofLink(pool, facts, now)...)
		w.history.pardon(pool)
	}
	for _, active := range facts.Actives {
		if active.WrongKey() {
			found = append(found, ofRefused(active))
		}
	}
	found = append(found, w.history.ofMasters(now)...)
	found = append(found, w.history.ofExpired(facts.Status, now)...)
	found = append(found, ofKeys(refusals)...)
	found = append(found, w.history.ofLosses(now)...)
	found = append(found, ofClones(w.roster.Clones())...)
	if now.Sub(w.noiseAt) >= rankEvery {
		w.noise, w.noiseAt = ofNoise(facts.Offenders(), w.minionsAt), now
	}
	if now.Sub(w.shutOutAt) >= countEvery {
		w.shutOut, w.shutOutAt = w.ofDenied(now), now
	}
	return fleets, append(found, slices.Concat(w.noise, w.shutOut, w.ofProcess(facts, now))...)
}

func (w *Watcher) minionsAt(address netip.Addr) int {
	return w.roster.List(roster.Query{Network: netip.PrefixFrom(address, address.BitLen())}).Total
}

// ofProcess finds what is wrong with saltweir itself.
func (w *Watcher) ofProcess(facts Facts, now time.Time) []Finding {
	var found []Finding
	used, limit := facts.Status.Connections, facts.Status.ConnectionLimit
	full := w.history.outOfConnections()
	if now.Sub(full.last) < shutOutFor {
		found = append(found, ofFull(full))
	}
	if limit > 0 && used*5 >= limit*4 || now.Sub(full.last) < shortFor {
		found = append(found, Finding{
			Code: DescriptorsLow, Message: fmt.Sprintf("connections are running out: %d are open, of %d", used, limit),
			Remedy: "Raise the descriptor limit (LimitNOFILE under systemd) and limits.connections. A minion needs two connections, and more while it runs jobs.",
		})
	}
	if facts.State.NotSaved != "" {
		found = append(found, Finding{
			Code: StateNotSaved, Message: "the state is not being saved, so a restart would lose the roster, the journal and the choice of master: " + facts.State.NotSaved,
			Remedy: "Free some space. If the folder cannot be used at all, set state_dir to one that can, and restart. Minions are served meanwhile.",
		})
	}
	if len(facts.State.SetAside) > 0 {
		found = append(found, Finding{
			Code: StateSetAside, Message: "a damaged state file was set aside, and a new one begun: " + some(facts.State.SetAside),
			Remedy: "Check the disk, then delete that file. Minions enter the roster again as they auth or make a request.",
		})
	}
	if at := facts.State.Rewritten; now.Sub(at) < lossFor {
		found = append(found, Finding{
			Code: StateRewritten, Message: "the state folder or its file was deleted, and was written anew from memory at " + at.UTC().Format(time.RFC3339),
			Remedy: "Find out what deleted it. Had saltweir been stopped, it would have forgotten the roster and every drain.",
		})
	}
	if now.Sub(w.roster.TurnedAway()) < shortFor {
		found = append(found, Finding{
			Code: RosterFull, Message: "the roster is full, so new minions are served but not listed",
			Remedy: "Raise presence.max_minions, or drop absent minions with `saltweir forget`.",
		})
	}
	for _, folder := range facts.SessionKeys {
		found = append(found, ofSessionKeys(folder))
	}
	for _, route := range facts.Routes {
		found = append(found, Finding{
			Code: AlertRouteFailing, Subject: route.Name, Message: fmt.Sprintf("alerts are not reaching route %q: %s", route.Name, route.Problem),
			Remedy: "Mend the receiver, or the route's settings and reload; `saltweir alert test` tries it. The alerts are kept and tried again.",
		})
	}
	if facts.SpansDropped > w.spansDropped {
		w.spansDropped, w.droppedAt = facts.SpansDropped, now
	}
	if now.Sub(w.droppedAt) < shortFor {
		found = append(found, Finding{
			Code: SpansDropped, Message: fmt.Sprintf("spans are being dropped: %d so far", w.spansDropped),
			Remedy: "Check that the collector at OTEL_EXPORTER_OTLP_ENDPOINT is up and keeps pace, or sample with OTEL_TRACES_SAMPLER.",
		})
	}
	return found
}
