package console

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

// Move is a planned move that has been ordered.
type Move struct {
	From []Place // must become idle
	To   []Place // must become active
}

// DrainOf returns the move that draining places brings about.
func DrainOf(places []Place) Move { return Move{From: places} }

// SwitchTo returns the move that switching to places brings about.
func SwitchTo(places []Place, before report.Status) Move {
	move := Move{To: places}
	for _, place := range places {
		pool, _, _ := lookUp(before, place)
		for _, m := range pool.Masters {
			// One that is not active may still be busy from an earlier move.
			if m.Address != place.Master && (m.Active || !m.Idle) {
				move.From = append(move.From, Place{place.Pool, m.Address})
			}
		}
	}
	return move
}

// pending says what the move still waits for. It fails if another event has undone the order.
func (move Move) pending(status report.Status, waited time.Duration) (waits []string, err error) {
	for _, place := range move.To {
		if _, m, _ := lookUp(status, place); !m.Switched {
			return nil, fmt.Errorf("the switch to %s has been undone, by its loss or by another order; see `saltweir events`", place.Master)
		}
	}
	for _, place := range move.From {
		pool, m, listed := lookUp(status, place)
		switch {
		case !listed:
		case !m.Drained && move.To == nil:
			return nil, fmt.Errorf("%s has been enabled again; see `saltweir events`", place.Master)
		case m.Active:
			waits = append(waits, fmt.Sprintf("pool %q waits for a quiet moment to leave %s", pool.Name, m.Address))
		case m.Idle:
		case m.Subscribers == 0:
			waits = append(waits, m.Address+" has no minions left, but still serves their requests"+hurry(pool, waited))
		default:
			waits = append(waits, fmt.Sprintf("%s still has %s", m.Address, plural(m.Subscribers, "minion")))
		}
	}
	for _, place := range move.To {
		if _, m, _ := lookUp(status, place); !m.Active && waits == nil {
			waits = append(waits, m.Address+" is not active yet")
		}
	}
	return waits, nil
}

// hurry is for a master that is slow to become idle. A minion's request
// connection stays with it until a job makes that minion sign in elsewhere.
func hurry(pool report.PoolStatus, waited time.Duration) string {
	active := activeMasters(pool)
	if waited < 5*time.Second || len(active) == 0 {
		return ""
	}
	return fmt.Sprintf(" (if that lasts, run `salt '*' test.ping` on %s: a job makes minions move their requests too)", some(active))
}

// Await follows a move until it is done or its time is up. It returns the last
// status, and what was still awaited then.
func (c *Client) Await(ctx context.Context, move Move, timeout time.Duration, progress func(string)) (status report.Status, waiting string, err error) {
	start := time.Now()
	var told string
	var toldAt time.Time
	for {
		// An interrupt is taken between two looks, so that there is always a status to give.
		if status, err = c.Status(context.WithoutCancel(ctx)); err != nil {
			return status, "", fmt.Errorf("the order stands, but its progress is not known: %w", err)
		}
		waits, err := move.pending(status, time.Since(start))
		if waiting = strings.Join(waits, "; "); err != nil || waiting == "" || time.Since(start) >= timeout {
			return status, waiting, err
		}
		if since := time.Since(toldAt); waiting != told && since >= time.Second || since >= 10*time.Second {
			told, toldAt = waiting, time.Now()
			progress(fmt.Sprintf("%3.0fs  %s", time.Since(start).Seconds(), waiting))
		}
		if !pause(ctx, pollEvery) {
			return status, waiting, nil
		}
	}
}

// Serving says who serves the pools of places.
func (p *Printer) Serving(status report.Status, places []Place) {
	for _, place := range places {
		pool, _, _ := lookUp(status, place)
		switch active := activeMasters(pool); {
		case len(active) == 0:
			p.table([]cell{text("Pool %q has no master in service; its minions wait until it has one.", place.Pool).in(bad)})
		case pool.Policy == config.Failover:
			p.Say("Pool %q is on %s, with %s. Run jobs there.", place.Pool, active[0], plural(pool.Subscribers, "minion"))
		default:
			p.Say("Pool %q is on %s.", place.Pool, some(active))
		}
	}
}

// Enabled says what has become of a master that was enabled.
func (p *Printer) Enabled(status report.Status, places []Place) {
	for _, place := range places {
		switch pool, m, _ := lookUp(status, place); {
		case !m.State.Live():
			p.Say("%s is enabled in pool %q, but it is %s: %s. It is used once it is up.", m.Address, pool.Name, m.State, m.Reason)
		case m.Active:
			p.Say("%s is enabled in pool %q, and is active.", m.Address, pool.Name)
		case pool.Moving:
			p.Say("%s is enabled in pool %q, whose minions are about to move.", m.Address, pool.Name)
		case pool.Policy != config.Failover:
			p.Say("%s is enabled in pool %q, as a standby.", m.Address, pool.Name)
		default:
			p.Say("%s is enabled in pool %q, as a standby. To move the minions to it, run `saltweir switch %[1]s`.", m.Address, pool.Name)
		}
	}
}
