package roster

import (
	"net/netip"
	"time"
)

// Graces returns how long a minion may be away before it is lost: as a rule, and after a start.
func (r *Roster) Graces() (grace, atStart time.Duration) { return r.opts.Grace, r.opts.StartupGrace }

// Name changes Options.Named, for a pool that a reload has added or linked.
func (r *Roster) Name(pool string, named bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.opts.Named[pool] = named
}

// Attendance says which minions a pool could be expected to have.
type Attendance struct {
	Count int      // those that are present, those whose presence cannot be known, and Lost
	Lost  []string // by id
}

// Attendance counts a lost minion only if it went after since. A host that only
// runs salt-call was never present, and so is never lost.
func (r *Roster) Attendance(pool string, since time.Time) (a Attendance) {
	for m := range r.all() {
		switch {
		case !r.selects(Query{Pool: pool}, m):
		case r.state(m) != Absent:
			a.Count++
		case m.shownSince > max(since.UnixMilli(), 0):
			a.Count++
			a.Lost = append(a.Lost, m.id)
		}
	}
	return a
}

// Lookup returns one minion's row.
func (r *Roster) Lookup(id string) (Minion, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.minions[id]; m != nil && m.verified {
		return r.row(m), true
	}
	return Minion{}, false
}

// Behind returns the ids of the minions that were last seen at each of the addresses.
func (r *Roster) Behind(addresses []netip.Addr) map[netip.Addr][]string {
	behind := make(map[netip.Addr][]string, len(addresses))
	for _, address := range addresses {
		behind[address] = nil
	}
	for m := range r.all() {
		if ids, wanted := behind[m.Address]; wanted {
			behind[m.Address] = append(ids, m.id)
		}
	}
	return behind
}
