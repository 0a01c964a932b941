package link

import (
	"time"

	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/report"
)

const (
	// leastLanding covers the connections that a change of master closes late.
	leastLanding = 5 * time.Second
	// landingPatience is how long the minions that are still away are waited for, after the last that came.
	landingPatience = 15 * time.Second
)

// landings tells, for each pool, when its minions are between masters. A tcp minion
// misses what is published meanwhile, so the engines ask it again. A zeromq one misses nothing.
type landings map[string]*landing

type landing struct {
	serving string
	began   time.Time // zero unless it is under way
	rose    time.Time
	last    int
	peak    int // the most subscribers of late, since they may leave before the change shows
	peaked  time.Time
}

// follow returns the pools whose minions are landing.
func (all landings) follow(status report.Status, now time.Time) map[string]bool {
	under := map[string]bool{}
	for _, pool := range status.Pools {
		if !transports.Named(pool.Transport).PerMinion {
			continue
		}
		if all[pool.Name] == nil {
			all[pool.Name] = &landing{}
		}
		under[pool.Name] = all[pool.Name].follow(pool, now)
	}
	return under
}

func (l *landing) follow(pool report.PoolStatus, now time.Time) bool {
	serving := ""
	for _, m := range pool.Masters {
		if m.Active {
			serving += m.Address + " "
		}
	}
	if l.peak > 0 && (serving != l.serving || serving == "") {
		l.began, l.rose = now, now
	} else if pool.Subscribers > l.last {
		l.rose = now
	}
	l.serving, l.last = serving, pool.Subscribers
	if now.Sub(l.began) >= leastLanding && pool.Subscribers >= l.peak || now.Sub(l.rose) >= landingPatience {
		l.began = time.Time{}
	}
	if pool.Subscribers >= l.peak || l.began.IsZero() && now.Sub(l.peaked) >= leastLanding {
		l.peak, l.peaked = pool.Subscribers, now
	}
	return !l.began.IsZero()
}
