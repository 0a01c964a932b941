package link

import (
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/internal/ha/link/keyshare"
	"github.com/saltweir/saltweir/report"
)

// Handover is what Links have learnt. The next process dials each engine anew, and goes by this until that answers. Its tags are a promise.
type Handover struct {
	Up       map[string]upRecord      `json:"up"` // by master
	Keys     keyshare.Handover        `json:"keys"`
	Landings map[string]landingRecord `json:"landings"` // by pool
}

type upRecord struct {
	Relays bool     `json:"relays"`
	Hears  []string `json:"hears"`
}

type landingRecord struct {
	Serving string    `json:"serving"`
	Began   time.Time `json:"began"`
	Rose    time.Time `json:"rose"`
	Last    int       `json:"last"`
	Peak    int       `json:"peak"`
	Peaked  time.Time `json:"peaked"`
}

// resumption is how far Links have got in making again what the last process had.
type resumption struct {
	up      map[string]upRecord // it never changes while Run runs
	dialled atomic.Bool         // each master that the config lists has been dialled
	planned atomic.Bool         // each live one of up has answered or failed, and its tunnels are begun
	opening atomic.Int32        // tunnels that have neither opened nor failed yet
}

// Handover returns what l knows now.
func (l *Links) Handover() Handover {
	h := Handover{Up: map[string]upRecord{}, Landings: map[string]landingRecord{}}
	for name := range *l.masters.Load() {
		if l.Up(name) {
			hears, relays := l.relaysWith(name)
			h.Up[name] = upRecord{relays, hears}
		}
	}
	l.keys.with(func(book *keyshare.Book, _ time.Time) { h.Keys = book.Handover() })
	l.landingsMu.Lock()
	defer l.landingsMu.Unlock()
	for pool, p := range l.landings {
		h.Landings[pool] = landingRecord{p.serving, p.began, p.rose, p.last, p.peak, p.peaked}
	}
	return h
}

// Inherit fills Links that are not yet in use.
func (l *Links) Inherit(h Handover) {
	settings := *l.settings.Load()
	for pool := range h.Keys {
		if _, linked := settings[pool]; !linked {
			delete(h.Keys, pool)
		}
	}
	l.keys.book.Inherit(h.Keys)
	l.resumption.up = h.Up
	for pool, r := range h.Landings {
		l.landings[pool] = &landing{r.Serving, r.Began, r.Rose, r.Last, r.Peak, r.Peaked}
	}
}

// Resumed reports whether the last process can hang up on the engines without their missing anything.
func (l *Links) Resumed() bool {
	return l.resumption.planned.Load() && l.resumption.opening.Load() == 0
}

// resuming reports whether a master's link was up in the last process, and this one has yet to hear from it or fail to.
func (l *Links) resuming(name string) bool {
	if _, was := l.resumption.up[name]; !was {
		return false
	}
	dialled, m := l.resumption.dialled.Load(), l.master(name)
	return m == nil && !dialled || m != nil && !m.tried.Load()
}

// awaitsEngines leaves out a master that has failed meanwhile. The last process still takes that
// for active, and engines that get both words for long give their shared keys up.
func (l *Links) awaitsEngines(status report.Status) bool {
	for _, pool := range status.Pools {
		for _, m := range pool.Masters {
			if m.State != report.Down && l.resuming(m.Address) {
				return true
			}
		}
	}
	return false
}
