package readiness

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// A minion never says that it refuses a master's key: it drops the reply to its
// sign-in, and later signs in again. One sign-in with no request after it shows
// nothing, since that is all that a job for another minion causes.
const (
	// Closer sign-ins may be those of one minion's several processes.
	signInsApart = 3 * time.Second
	// A minion that took the key has had a request answered by then.
	requestWithin = 5 * time.Second
	// A master that was left gets no sign-ins, so nothing could clear it. If the next is no better, it is tried again.
	doubtFor  = 10 * time.Minute
	maxDoubts = 200_000
)

// doubt is a minion that a master has answered, and that has not used the answer.
type doubt struct {
	first, again time.Time // of its sign-ins; again is zero until it repeats one
	admitted     bool
}

// doubt notes a sign-in that a master has answered. m is nil if the id is not known.
func (p *pool) doubt(id string, m *minion, by *master, outcome report.Outcome, now time.Time) {
	if m != nil && m.took != "" && m.took == by.key.Fingerprint {
		return
	}
	d, doubted := by.doubts[id]
	switch admitted := outcome == report.Accepted; {
	case !admitted && (outcome != report.Pending && outcome != report.Rejected || !p.contradicts(by)):
		return // a master with the right key may refuse whom it likes
	case !doubted && len(by.doubts) >= maxDoubts:
		return
	case !doubted || admitted != d.admitted:
		d = doubt{first: now, admitted: admitted}
	case d.again.IsZero() && now.Sub(d.first) >= signInsApart:
		d.again = now
	}
	by.doubts[id], by.doubted = d, now
}

// took notes a request that the master could decrypt. from is nil if the id is not known.
func (m *master) took(id string, from *minion) {
	if id == "" {
		clear(m.doubts) // before protocol 3 it may be anyone's
	} else if from != nil {
		from.took = m.key.Fingerprint
	}
	delete(m.doubts, id)
}

// contradicts reports whether minions have been seen to use another key than m's.
func (p *pool) contradicts(m *master) bool {
	verdict, _ := compare(p.keys.Pinned, m.key)
	return p.keys.Proven && verdict == differs
}

// repeaters returns the minions that keep signing in to a master, and never use it.
func (p *pool) repeaters(m *master, now time.Time) (ids []string) {
	if !m.active && now.Sub(m.doubted) > doubtFor {
		clear(m.doubts)
	}
	// A key that minions have used is beyond doubt, unless it has only just displaced another.
	if verdict, _ := compare(p.keys.Pinned, m.key); p.spread || p.keys.Proven && verdict == matches && now.Unix() > p.keys.FormerUntil {
		return nil
	}
	for id, d := range m.doubts {
		if !d.again.IsZero() && now.Sub(d.again) >= requestWithin {
			ids = append(ids, id)
		}
	}
	return ids
}

// outnumber reports whether the sorted ids are more than all the other minions that a pool may have.
func outnumber(ids []string, members []roster.Member, subscribers int) bool {
	others := len(members)
	for _, member := range members {
		if _, among := slices.BinarySearch(ids, member.ID); among {
			others--
			if member.Present {
				subscribers--
			}
		}
	}
	return len(ids) > max(others, subscribers)
}

// hasOtherKey reports whether the pool could move from m to a key that minions are not known to refuse.
func (p *pool) hasOtherKey(m *master, now time.Time) bool {
	for _, other := range p.masters {
		between, _ := compare(m.key, other.key)
		pinned, _ := compare(p.keys.Pinned, other.key)
		barred := pinned == differs && p.mayBar(other, now)
		if other != m && other.usable && !other.refused && !barred && (between == differs || pinned == matches && p.contradicts(m)) {
			return true
		}
	}
	return false
}
