package findings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/report"
)

// Fleet is what the minions of one pool get. Its JSON form is served in
// /api/v1/status, so its field names are a promise.
type Fleet struct {
	Pool     string `json:"pool"`
	Served   int    `json:"served"`   // subscribed, and with nothing known between them and their master
	Expected int    `json:"expected"` // at least Served and Refused together
	Refused  int    `json:"refused"`  // turned away by their master, or refusing its key
	// Passive says that this host is one of a pair, and that the other has the pool's minions.
	Passive bool `json:"passive"`

	unserved int // those of Refused that are subscribed
}

// at brings a Fleet up to date with a later status of its pool.
func (f Fleet) at(pool report.PoolStatus) Fleet {
	f.Pool, f.Served = pool.Name, max(pool.Subscribers-f.unserved, 0)
	f.Expected = max(f.Expected, f.Served+f.Refused)
	if !pool.Ready || refusesAll(pool) {
		f.Served = 0
	}
	return f
}

func refusesAll(pool report.PoolStatus) bool {
	active := activeMasters(pool)
	return len(active) > 0 && !slices.ContainsFunc(active, func(m report.MasterStatus) bool { return m.Fault != report.FaultBadLoad })
}

func activeMasters(pool report.PoolStatus) []report.MasterStatus {
	return slices.DeleteFunc(slices.Clone(pool.Masters), func(m report.MasterStatus) bool { return !m.Active })
}

const (
	// A fleet that stays smaller for this long is taken to have shrunk.
	usualOver = time.Hour
	// A count of the roster goes over the whole fleet.
	countEvery = 2 * time.Second
	// A change of master, or of its key, makes every tcp minion connect again, in its turn.
	rejoinPerMinion = 50 * time.Millisecond
	// The follower of a pair renews this every second, unless the other host is slow to answer.
	passiveFor = 20 * time.Second
)

// census knows how many minions one pool usually has, and since when it has had too few.
type census struct {
	began   time.Time
	last    int    // the previous sample
	peaks   []peak // within usualOver; each is lower and later than the one before
	counted time.Time
	roll    roster.Attendance

	noneSince, fewSince time.Time // zero unless the pool has a master and no minions, or too few
}

type peak struct {
	at      time.Time
	minions int
}

// newCensus takes the minions that were present in the last run as the usual ones.
func newCensus(pool string, minions *roster.Roster, now time.Time) *census {
	return &census{began: now, peaks: []peak{{now, minions.List(roster.Query{Pool: pool, State: roster.Present}).Total}}}
}

// usual returns the most minions that the pool has had lately. It counts only
// what the roster can vouch for, in two samples in a row: salt-call subscribes
// for a moment, anyone may subscribe under a made-up id, and a minion that has
// reconnected leaves a dead subscription behind.
func (c *census) usual(pool report.PoolStatus, counts roster.Counts, now time.Time) int {
	sample := min(pool.Subscribers, counts.Present+min(counts.Unnamed, counts.Known))
	lasting := min(sample, c.last)
	c.last = sample
	c.peaks = slices.DeleteFunc(c.peaks, func(p peak) bool { return p.minions <= lasting || now.Sub(p.at) > usualOver })
	c.peaks = append(c.peaks, peak{now, lasting})
	return c.peaks[0].minions
}

// expected is never more than the roster holds, so `saltweir forget` lowers it.
// A pool with no minion at all expects every one that it has had, however long ago.
func (c *census) expected(pool report.PoolStatus, minions *roster.Roster, now time.Time) int {
	counts := minions.Counts()
	usual := c.usual(pool, counts, now)
	if usual <= pool.Subscribers && pool.Subscribers > 0 {
		c.counted = time.Time{}
		return usual
	}
	if now.Sub(c.counted) >= countEvery {
		var since time.Time
		if usual > 0 {
			since = now.Add(-usualOver)
		}
		c.roll, c.counted = minions.Attendance(pool.Name, since), now
	}
	switch {
	case usual == 0:
		return c.roll.Count
	case pool.Policy == config.Lane: // the roster files a minion under only one of its lanes
		return min(usual, counts.Known)
	case pool.Subscribers == 0: // some may have gone before a restart, which forgets the usual number
		return max(min(usual, c.roll.Count), len(c.roll.Lost))
	default:
		return min(usual, c.roll.Count)
	}
}

// largeShare says that part is too much of a fleet to be a few hosts' own trouble.
func largeShare(part, whole int) bool {
	return part >= 3 && part*5 > whole || part >= 2 && part*2 >= whole
}

// lasted notes whether something holds now, and says whether it has for so long.
func lasted(since *time.Time, holds bool, long time.Duration, now time.Time) bool {
	if !holds {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = now
	}
	return holds && now.Sub(*since) >= long
}

// ofFleet counts what a pool's minions get, and finds those that get nothing.
func (w *Watcher) ofFleet(pool report.PoolStatus, facts Facts, refusals []refusal, now time.Time) (Fleet, []Finding) {
	c := w.census[pool.Name]
	if c == nil {
		c = newCensus(pool.Name, w.roster, now)
		w.census[pool.Name] = c
	}
	past := w.history.ofPool(pool.Name)
	if now.Before(past.passiveUntil) {
		*c = census{began: c.began}
		return Fleet{Passive: true}.at(pool), nil
	}
	turned := w.turnedAway(pool, facts, refusals, past.moved)
	fleet := Fleet{Expected: c.expected(pool, w.roster, now), Refused: len(turned.ids), unserved: turned.subscribed}.at(pool)

	var found []Finding
	if byMaster := turned.byMaster; len(byMaster) > 0 && (turned.sinceMove || fleet.Served == 0 || largeShare(len(byMaster), fleet.Expected)) {
		found = append(found, Finding{
			Code: MinionsRefused, Pool: pool.Name,
			Message: fmt.Sprintf("master %s refuses %d of the %s of pool %q: %s",
				strings.Join(distinct(turned.masters), " or "), len(byMaster), plural(fleet.Expected, "minion"), pool.Name, some(byMaster)),
			Remedy: "On that master, accept each key with `salt-key -a ID`, or replace it if it is rejected and start that minion again; " +
				"a `test.ping` then clears this. Or move the pool to a master that has their keys.",
		}.about(byMaster))
	}

	grace, atStart := w.roster.Graces()
	missing := fleet.Expected - pool.Subscribers - (fleet.Refused - fleet.unserved)
	rejoining := transports.Named(pool.Transport).PerMinion && now.Sub(past.rekeyed) < time.Duration(fleet.Expected)*rejoinPerMinion
	none := lasted(&c.noneSince, pool.Ready && missing > 0 && pool.Subscribers == 0, grace, now)
	few := lasted(&c.fewSince, pool.Ready && largeShare(missing, fleet.Expected) && !rejoining, grace, now)
	if (none || few) && now.Sub(c.began) >= atStart {
		found = append(found, ofMissing(pool, missing, fleet.Expected, c.roll.Lost))
	}
	return fleet, found
}

func addresses(masters []report.MasterStatus) (all []string) {
	for _, m := range masters {
		all = append(all, m.Address)
	}
	return all
}

func ofMissing(pool report.PoolStatus, missing, expected int, lost []string) Finding {
	f := Finding{
		Code: ManyMinionsLost, Pool: pool.Name, Message: fmt.Sprintf("pool %q has lost %d of its %s", pool.Name, missing, plural(expected, "minion")),
		Remedy: "Look for what they share, such as a network, a firewall or a job that they have just run. If they are gone for good, `saltweir forget` them.",
	}
	if pool.Subscribers == 0 {
		f.Code, f.Message = MinionsVanished, fmt.Sprintf("pool %q has a master, but no minion is connected, of %d that it has had", pool.Name, expected)
		f.Remedy = "Check the way from the minions to this host: the name that they dial, its address, and any firewall. " +
			"If they are gone for good, or use another saltweir, `saltweir forget` them."
	}
	if len(lost) > 0 {
		f.Message += ": " + some(lost)
	}
	f = f.about(lost)
	f.Count = missing
	return f
}

// turnedAway is the known minions that cannot use the master that they are on.
type turnedAway struct {
	ids        []string // sorted
	byMaster   []string // those of them that the master refuses; the others refuse its key
	masters    []string // that refuse them
	subscribed int      // of ids
	// sinceMove says that a change of master cut one off. Otherwise an operator has most likely deleted its key.
	sinceMove bool
}

func (w *Watcher) turnedAway(pool report.PoolStatus, facts Facts, refusals []refusal, moved time.Time) (t turnedAway) {
	active := addresses(activeMasters(pool))
	for _, r := range refusals {
		if r.pool != pool.Name || !slices.Contains(active, r.master) || r.known != "" && r.known != r.fingerprint {
			continue
		}
		if m, known := w.roster.Lookup(r.id); known && !m.LastRequest.After(r.at) {
			t.byMaster, t.masters = append(t.byMaster, r.id), append(t.masters, r.master)
			deleted := facts.Deleted != nil && facts.Deleted(r.id, r.fingerprint)
			t.sinceMove = t.sinceMove || m.LastRequest.Before(moved) && r.first.After(moved) && !deleted
		}
	}
	// An idle minion does not sign in at a move, but its new master was asked about it as a standby.
	for _, row := range facts.Actives {
		if row.Pool != pool.Name || !slices.Contains(active, row.Address) {
			continue
		}
		t.ids = append(t.ids, row.Refusing...)
		if len(row.NotAccepted) > 0 {
			t.byMaster, t.masters, t.sinceMove = append(t.byMaster, row.NotAccepted...), append(t.masters, row.Address), true
		}
	}
	t.byMaster, t.ids = distinct(t.byMaster), distinct(append(t.ids, t.byMaster...))
	for _, id := range t.ids {
		// A tcp minion subscribes only once it has signed in, and any other stays subscribed.
		if m, _ := w.roster.Lookup(id); len(m.Subscriptions) > 0 || m.Present == nil && !transports.Named(pool.Transport).PerMinion {
			t.subscribed++
		}
	}
	return t
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }
