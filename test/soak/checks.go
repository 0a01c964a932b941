package main

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// verdict is what the checks make of a ledger.
type verdict struct {
	violations []string
	pending    int // returns that may yet come, and failovers that may yet be explained
	starved    int // failovers from a master that the machine kept from answering
	expected   int
	returned   int
	excused    map[*exception]usage
	excuses    []excuse
}

// excuse is one use of an exception, for the rig's log.
type excuse struct {
	exception *exception
	minion    string
	what      any
}

// usage says how much one exception was needed.
type usage struct {
	times    int
	troubles []*trouble // that it was needed for
}

func (v *verdict) violate(check, format string, args ...any) {
	v.violations = append(v.violations, check+": "+fmt.Sprintf(format, args...))
}

func (v *verdict) excuse(e *exception, t *trouble, id string, what any) {
	v.excuses = append(v.excuses, excuse{e, id, what})
	u := v.excused[e]
	if u.times++; !slices.Contains(u.troubles, t) {
		u.troubles = append(u.troubles, t)
	}
	v.excused[e] = u
}

// judge runs every check but that of resources.
func (l *ledger) judge(s setup, now time.Time) *verdict {
	defer hold(&l.mu)()
	v := &verdict{excused: map[*exception]usage{}}
	for _, id := range slices.Sorted(maps.Keys(l.minions)) {
		l.checkDelivery(v, s, id)
		l.checkReturns(v, s, id, now)
		l.checkPresence(v, s, id)
	}
	return v
}

// checkDelivery holds each master's jobs to their order. Independent masters
// have none between them. An engine may send a job again after later ones, so
// with the link only the serials show the order.
func (l *ledger) checkDelivery(v *verdict, s setup, id string) {
	a := l.minions[id]
	for _, stray := range a.strays {
		v.violate("delivery", "%s got a reply that was not its own: %s", id, stray)
	}
	for _, refused := range a.refused {
		v.violate("delivery", "%s got a publish twice, or after a later one: %s", id, refused)
	}
	ran, latest := map[string]bool{}, map[string]*job{}
	for _, r := range a.runs {
		j := l.byJID[r.jid]
		switch {
		case j == nil: // the operator has yet to write it down
		case ran[r.jid]:
			v.violate("delivery", "%s ran %v twice", id, j)
		case !s.linked() && latest[j.master] != nil && latest[j.master].number > j.number:
			v.violate("delivery", "%s ran %v after %v", id, j, latest[j.master])
		default:
			latest[j.master] = j
		}
		ran[r.jid] = true
	}
}

// straggling is how long after a later job of another master an earlier one may yet run.
const straggling = 10 * time.Second

// checkReturns wants a return, on any master, from each target of each job.
func (l *ledger) checkReturns(v *verdict, s setup, id string, now time.Time) {
	a := l.minions[id]
	ranAt := map[string]time.Time{}
	for _, r := range slices.Backward(a.runs) {
		ranAt[r.jid] = r.at
	}
	var heard time.Time // when the last job that it ran was published
	for i, j := range l.jobs {
		if !slices.Contains(j.targets, id) {
			continue
		}
		v.expected++
		at, ran := ranAt[j.jid]
		lost := loss{ledger: l, setup: s, minion: id, job: j, heard: heard, ran: at, until: a.gaveUp[j.jid], dropped: a.dropped[j.jid]}
		if ran {
			heard = j.asked
		} else if next := slices.IndexFunc(l.jobs[i:], func(later *job) bool { return !ranAt[later.jid].IsZero() }); next >= 0 {
			lost.until = ranAt[l.jobs[i+next].jid]
		}
		if a.returned[j.jid] {
			v.returned++
			continue
		}
		if ran && lost.until.IsZero() && now.Sub(at) > patience {
			lost.until = at.Add(returning) // a real minion does not always say that it has given up
		}
		open := lost.until.IsZero()
		if !ran && open && now.Sub(j.asked) > straggling {
			lost.until = j.asked.Add(straggling) // it may be the last job of the run
		}
		e, t := lost.explain()
		switch {
		case ran && lost.received() && (open || now.Sub(lost.until) < patience) && e == nil:
			v.pending++ // saltweir may be keeping it
		case e != nil && !lost.until.IsZero():
			v.excuse(e, t, id, j)
		case open && now.Sub(j.asked) < 2*patience, now.Sub(lost.until) < straggling:
			v.pending++
		case ran && lost.received():
			v.violate("returns", "%s ran %v at %s, and no master got the return that saltweir received", id, j, clock(at))
		case ran:
			v.violate("returns", "%s ran %v at %s, and no master got its return", id, j, clock(at))
		default:
			v.violate("returns", "%s never got %v", id, j)
		}
	}
}

func (j *job) String() string {
	return fmt.Sprintf("job %d (%s, published on %s at %s)", j.number, j.jid, j.master, clock(j.asked))
}

func clock(t time.Time) string { return t.Local().Format("15:04:05.000") }
