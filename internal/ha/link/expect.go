package link

import "time"

// Expect begins a landing of so many more minions, which the other host of a pair has had.
func (l *Links) Expect(pool string, minions int) {
	l.landingsMu.Lock()
	defer l.landingsMu.Unlock()
	if p := l.landings[pool]; p != nil {
		now := time.Now()
		// Those that this host still counts may be left from its last turn.
		p.began, p.rose, p.peak, p.peaked = now, now, p.last+minions, now
		l.changed.raise()
	}
}
