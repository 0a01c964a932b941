package main

import (
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
)

// ledger is what a rig has seen. The checks read nothing else.
type ledger struct {
	mu sync.Mutex // guards the rest

	jobs     []*job // in the order of publishing
	byJID    map[string]*job
	minions  map[string]*account
	troubles []*trouble
	events   []journal.Entry // of presence
}

// job is one publish. asked is when the operator began to ask which master is active.
type job struct {
	number  int
	jid     string
	master  string
	targets []string
	asked   time.Time
}

// account is one minion's part of the ledger. Its maps are by jid.
type account struct {
	real     bool
	runs     []run
	returned map[string]bool
	sent     map[string][]time.Time // each try of a return, if it is simulated
	gaveUp   map[string]time.Time
	dropped  map[string]bool // given up in a tcp reconnect
	strays   []string        // replies that were not its own
	refused  []string        // publishes that came twice, or after a later one
	spans    []span          // of its subscriptions
	signIns  []span

	// For reading a real one's log.
	ended        []string // jobs, since it last reconnected
	reconnecting bool
}

type run struct {
	jid string
	at  time.Time
}

// span is a time that is still going on while to is zero.
type span struct{ from, to time.Time }

// overlaps takes a zero to as the far future too.
func (s span) overlaps(from, to time.Time) bool {
	return (to.IsZero() || !s.from.After(to)) && (s.to.IsZero() || !s.to.Before(from))
}

// cause is what a trouble consists of.
type cause int

const (
	masterGone cause = iota // it died, or its publish connections were closed
	masterMute              // frozen or stalled: its connections stay open
	masterDrained
	masterUnlisted   // it was out of DNS or the config
	masterRenumbered // to saltweir, one master has gone for good and another has come
	masterStarved    // it did not answer the witness
	failover         // from that master, by saltweir's log
	plannedMove      // likewise
	saltweirGone     // from the signal until it runs again
	diskFull
	minionGone  // stopped
	minionCut   // its connections were reset
	newsDelayed // saltweir is frozen, or the far minions' relay is stalled
	recovered   // from an episode
)

// trouble is something that befell a master, a minion, or with none the whole rig.
type trouble struct {
	cause    cause
	subjects []string
	span
}

func newLedger() *ledger {
	return &ledger{byJID: map[string]*job{}, minions: map[string]*account{}}
}

func (l *ledger) enrol(id string, isReal bool) {
	defer hold(&l.mu)()
	l.minions[id] = &account{
		real: isReal, returned: map[string]bool{}, sent: map[string][]time.Time{}, gaveUp: map[string]time.Time{}, dropped: map[string]bool{},
	}
}

// write changes a minion's account. It ignores other ids, such as saltweir's identity.
func (l *ledger) write(id string, change func(*account)) {
	defer hold(&l.mu)()
	if a := l.minions[id]; a != nil {
		change(a)
	}
}

func (l *ledger) published(j *job) {
	defer hold(&l.mu)()
	j.number = len(l.byJID)
	l.jobs, l.byJID[j.jid] = append(l.jobs, j), j
}

// forgetJobs expects no returns for the jobs so far.
func (l *ledger) forgetJobs() {
	defer hold(&l.mu)()
	l.jobs = nil
}

func (l *ledger) open(c cause, subject string) (end func()) {
	defer hold(&l.mu)()
	t := &trouble{c, []string{subject}, span{from: time.Now()}}
	l.troubles = append(l.troubles, t)
	return func() {
		defer hold(&l.mu)()
		t.to = time.Now()
	}
}

func (l *ledger) happened(c cause, at time.Time, subjects ...string) {
	l.lasted(c, span{at, at}, subjects...)
}

func (l *ledger) lasted(c cause, s span, subjects ...string) {
	defer hold(&l.mu)()
	l.troubles = append(l.troubles, &trouble{c, subjects, s})
}

// find returns the troubles of a subject, or with "" of all, that have one of the causes.
func (l *ledger) find(subject string, causes ...cause) []*trouble {
	var found []*trouble
	for _, t := range l.troubles {
		if slices.Contains(causes, t.cause) && (subject == "" || slices.Contains(t.subjects, subject)) {
			found = append(found, t)
		}
	}
	return found
}

func anyOverlaps(troubles []*trouble, from, to time.Time) bool {
	return slices.ContainsFunc(troubles, func(t *trouble) bool { return t.overlaps(from, to) })
}

// announced reports whether a minion's latest presence event is minion.new.
func (l *ledger) announced(id string) bool {
	defer hold(&l.mu)()
	return l.announcedAt(id, time.Now())
}

func (l *ledger) announcedAt(id string, t time.Time) bool {
	for _, e := range slices.Backward(l.events) {
		if e.ID == id && !e.Time.After(t) {
			return e.Type == journal.MinionNew
		}
	}
	return false
}

// backlog returns the most jobs that one minion ran before t and is still trying to return.
func (l *ledger) backlog(t time.Time) (most int) {
	defer hold(&l.mu)()
	for _, a := range l.minions {
		n := 0
		for _, r := range slices.Backward(a.runs) {
			if t.Sub(r.at) > returning {
				break
			}
			if r.at.Before(t) && !a.returned[r.jid] && a.gaveUp[r.jid].IsZero() {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}

// silentSince lists the minions that have returned no job published after t.
func (l *ledger) silentSince(t time.Time) []string {
	defer hold(&l.mu)()
	first, _ := slices.BinarySearchFunc(l.jobs, t, func(j *job, t time.Time) int { return j.asked.Compare(t) })
	var silent []string
	for id, a := range l.minions {
		if !slices.ContainsFunc(l.jobs[first:], func(j *job) bool { return a.returned[j.jid] }) {
			silent = append(silent, id)
		}
	}
	slices.Sort(silent)
	return silent
}
