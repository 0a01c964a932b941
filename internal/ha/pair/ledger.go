package pair

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

// A holder that shuts down gives the address up and then closes its
// connections, which no minion hears. So one that leaves its list stays here for a while.
const lingerTime = 15 * time.Second

// pauses are the times between the tickles of one connection. A tickle may be
// lost, or be answered to the old holder, by a stale ARP entry.
var pauses = []time.Duration{3 * time.Second, 9 * time.Second, 18 * time.Second, 30 * time.Second, 60 * time.Second}

// ledger holds the peer's connections to the shared addresses, and decides
// when each is tickled. It does no I/O and reads no clock.
type ledger struct {
	addresses []netip.Addr
	entries   map[connection]*entry
}

type entry struct {
	listed  time.Time
	tickles int
	due     time.Time
}

func newLedger(addresses []netip.Addr) *ledger {
	return &ledger{addresses: addresses, entries: map[connection]*entry{}}
}

// note takes the peer's listing, and reports whether it has any connection to a shared address.
func (l *ledger) note(listing Listing, now time.Time) (has bool) {
	for _, port := range listing.Ports {
		if !slices.Contains(l.addresses, port.Local.Addr()) {
			continue
		}
		has = true
		for _, peer := range port.Peers {
			if a := peer.Addr(); !a.IsGlobalUnicast() || a.BitLen() != port.Local.Addr().BitLen() {
				continue
			}
			c := connection{port.Local, peer}
			if l.entries[c] == nil {
				l.entries[c] = &entry{}
			}
			l.entries[c].listed = now
		}
	}
	maps.DeleteFunc(l.entries, func(_ connection, e *entry) bool { return e.tickles == 0 && now.Sub(e.listed) > lingerTime })
	return has
}

// take returns the connections of an address that are due a tickle, and counts it as sent.
func (l *ledger) take(address netip.Addr, now time.Time) (due []connection) {
	for c, e := range l.entries {
		if c.local.Addr() != address || now.Before(e.due) {
			continue
		}
		due = append(due, c)
		if e.tickles == len(pauses) {
			delete(l.entries, c)
			continue
		}
		e.due = now.Add(pauses[e.tickles])
		e.tickles++
	}
	// By port, so that a minion has dropped its request connection when it gets a job.
	slices.SortFunc(due, func(a, b connection) int { return b.local.Compare(a.local) })
	return due
}

// rewind starts the tickles of an address afresh, for the next time that this host takes it.
func (l *ledger) rewind(address netip.Addr) {
	for c, e := range l.entries {
		if c.local.Addr() == address {
			*e = entry{listed: e.listed}
		}
	}
}
