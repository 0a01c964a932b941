package main

import "time"

const (
	// noticing is how long after a fault's end saltweir may still be acting on it.
	noticing = time.Second
	// testifying is how long the witness may take to write a stall down.
	testifying = 3 * time.Second
)

// checkFailovers wants a cause for each failover: a fault or a stall of the master
// that was left, since the fleet last recovered.
func (l *ledger) checkFailovers(v *verdict, now time.Time) {
	defer hold(&l.mu)()
	for _, move := range l.find("", failover) {
		master, since := move.subjects[0], time.Time{}
		for _, t := range l.find("", recovered) {
			if t.from.Before(move.from.Add(-noticing)) {
				since = t.from
			}
		}
		switch {
		case anyOverlaps(l.find(master, masterGone, masterMute), since, move.from):
		case anyOverlaps(l.find(master, masterStarved), move.from.Add(-noticing), move.from):
			v.starved++
		case now.Sub(move.from) < testifying:
			v.pending++
		default:
			v.violate("failovers", "saltweir left %s at %s, which had no fault and was answering", master, clock(move.from))
		}
	}
}
