package findings

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Handover is the findings and what they rest on, for another process to go on
// with, so that it neither clears one nor raises one again. Its tags are a promise.
type Handover struct {
	Findings   []findingRecord       `json:"findings"`
	Masters    []masterRecord        `json:"masters"`
	Refusals   []refusalRecord       `json:"refusals"`
	Losses     []lossRecord          `json:"losses"`
	Pools      map[string]poolRecord `json:"pools"`
	Failovers  []failoverRecord      `json:"failovers"`
	Pair       *Pair                 `json:"pair"`
	HolderSays Verdict               `json:"holder_says"`
}

type findingRecord struct {
	Finding Finding   `json:"finding"`
	Hidden  bool      `json:"hidden"`
	Until   time.Time `json:"until"` // set if it was inherited before, and has not been seen since
}

type masterRecord struct {
	Pool    string      `json:"pool"`
	Master  string      `json:"master"`
	Falls   []time.Time `json:"falls"`
	Unheard time.Time   `json:"unheard"`
}

type failoverRecord struct {
	Time   time.Time `json:"time"`
	Pool   string    `json:"pool"`
	From   string    `json:"from"`
	To     string    `json:"to"`
	Reason string    `json:"reason"`
}

type refusalRecord struct {
	Pool        string         `json:"pool"`
	ID          string         `json:"id"`
	Fingerprint string         `json:"fingerprint"`
	Outcome     report.Outcome `json:"outcome"`
	Address     netip.Addr     `json:"address"`
	Master      string         `json:"master"`
	First       time.Time      `json:"first"`
	At          time.Time      `json:"at"`
	Known       string         `json:"known"`
}

type lossRecord struct {
	Code    Code            `json:"code"`
	Pool    string          `json:"pool"`
	Last    time.Time       `json:"last"`
	Causes  map[string]int  `json:"causes"`
	Minions map[string]bool `json:"minions"`
}

type poolRecord struct {
	Moved        time.Time    `json:"moved"`
	Rekeyed      time.Time    `json:"rekeyed"`
	PassiveUntil time.Time    `json:"passive_until"`
	Began        time.Time    `json:"began"`
	NoneSince    time.Time    `json:"none_since"`
	FewSince     time.Time    `json:"few_since"`
	Peaks        []peakRecord `json:"peaks"`
}

type peakRecord struct {
	At      time.Time `json:"at"`
	Minions int       `json:"minions"`
}

// refoundWithin is how long a new process may need to see for itself a problem whose evidence is not handed over.
var refoundWithin = map[Code]time.Duration{
	MinionsShutOut: shutOutFor, DescriptorsLow: shutOutFor, RosterFull: shortFor, SpansDropped: shortFor, NoisyPeer: shortFor,
	IDAtTwoAddresses: 2 * time.Minute, AlertRouteFailing: 2 * time.Minute, SessionKeysUnusable: 2 * time.Minute,
	SlowRequests: time.Minute, StaleDNS: time.Minute, DeepProbeFailing: time.Minute, WrongPublishPort: time.Minute,
}

// stillInherited returns the inherited findings that this process has yet to see for itself.
func (w *Watcher) stillInherited(found []Finding, now time.Time) (still []Finding) {
	w.inherited = slices.DeleteFunc(w.inherited, func(r findingRecord) bool {
		return now.After(r.Until) || slices.ContainsFunc(found, func(f Finding) bool { return f.identity() == r.Finding.identity() })
	})
	for _, r := range w.inherited {
		still = append(still, r.Finding)
	}
	return still
}

// Handover must not be called while Run runs.
func (w *Watcher) Handover() Handover {
	to := Handover{Pools: map[string]poolRecord{}}
	if to.Pair = w.pair.Load().current(); to.Pair != nil {
		to.HolderSays = to.Pair.HolderSays
	}
	for _, f := range w.seen.Load().Findings {
		record := findingRecord{Finding: f, Hidden: f.hidden}
		if i := slices.IndexFunc(w.inherited, func(r findingRecord) bool { return r.Finding.identity() == f.identity() }); i >= 0 {
			record.Until = w.inherited[i].Until
		}
		to.Findings = append(to.Findings, record)
	}
	h := w.history
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, c := range w.census {
		past := h.pools[name]
		record := poolRecord{past.moved, past.rekeyed, past.passiveUntil, c.began, c.noneSince, c.fewSince, nil}
		for _, p := range c.peaks {
			record.Peaks = append(record.Peaks, peakRecord{p.at, p.minions})
		}
		to.Pools[name] = record
	}
	for m, falls := range h.falls {
		to.Masters = append(to.Masters, masterRecord{Pool: m.pool, Master: m.master, Falls: slices.Clone(falls)})
	}
	for m, at := range h.unheard {
		to.Masters = append(to.Masters, masterRecord{Pool: m.pool, Master: m.master, Unheard: at})
	}
	for _, move := range h.failovers {
		to.Failovers = append(to.Failovers, failoverRecord{move.Time, move.Pool, move.From, move.To, move.Reason})
	}
	for _, r := range h.refused.Values() {
		to.Refusals = append(to.Refusals, refusalRecord{r.pool, r.id, r.fingerprint, r.outcome, r.address, r.master, r.first, r.at, r.known})
	}
	for key, l := range h.losses {
		to.Losses = append(to.Losses, lossRecord{key.code, key.pool, l.last, maps.Clone(l.causes), maps.Clone(l.minions)})
	}
	return to
}

// Inherit fills a Watcher that is not yet in use.
func (w *Watcher) Inherit(from Handover, now time.Time) {
	seen := &Evidence{Findings: []Finding{}}
	for _, r := range from.Findings {
		r.Finding.hidden, r.Finding.Since = r.Hidden, r.Finding.Since.UTC()
		seen.Findings = append(seen.Findings, r.Finding)
		if within := refoundWithin[r.Finding.Code]; within > 0 {
			r.Until = cmp.Or(r.Until.UTC(), now.Add(within))
			w.inherited = append(w.inherited, r)
		}
	}
	w.seen.Store(seen)
	if from.Pair != nil {
		from.Pair.HolderSays = from.HolderSays
		w.Pair(*from.Pair)
	}
	h := w.history
	for name, r := range from.Pools {
		h.pools[name] = poolHistory{moved: r.Moved, rekeyed: r.Rekeyed, passiveUntil: r.PassiveUntil}
		c := &census{began: r.Began, noneSince: r.NoneSince, fewSince: r.FewSince}
		for _, p := range r.Peaks {
			c.peaks, c.last = append(c.peaks, peak{p.At, p.Minions}), p.Minions
		}
		w.census[name] = c
	}
	for _, r := range from.Masters {
		if m := (poolMaster{r.Pool, r.Master}); len(r.Falls) > 0 {
			h.falls[m] = r.Falls
		} else {
			h.unheard[m] = r.Unheard
		}
	}
	for _, r := range from.Failovers {
		h.failovers[poolMaster{r.Pool, r.From}] = &report.Move{Time: r.Time, Pool: r.Pool, From: r.From, To: r.To, Reason: r.Reason}
	}
	for _, r := range from.Refusals {
		key := minionKey{r.Pool, r.ID, r.Fingerprint}
		h.refused.Add(key, refusal{key, r.Outcome, r.Address, r.Master, r.First, r.At, r.Known})
	}
	for _, r := range from.Losses {
		h.losses[lossKey{r.Code, r.Pool}] = &loss{r.Last, r.Causes, r.Minions}
	}
}
