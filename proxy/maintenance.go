package proxy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

// idleTime is longer than the gap between two requests of a download or a state run.
const idleTime = 2 * time.Second

// Drain takes a master out of a pool's service, by a planned move. Unless
// forced, it refuses if that leaves no master, or only ones that are not ready.
func (p *Proxy) Drain(poolName, master string, force bool) error {
	return p.order(report.Maintenance{Pool: poolName, Action: "drain", Master: master, Forced: force}, func(pl *pool, mb *member) error {
		if !force && !pl.drained(master) && pl.reliesOn(mb) {
			if err := pl.checkSuccessors(mb); err != nil {
				return err
			}
		}
		pl.orders.Drained = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(pl.orders.Drained), master))))
		if pl.orders.Switched == master {
			pl.orders.Switched = ""
		}
		return nil
	})
}

// Enable undoes Drain, and ends any Switch of the pool. It moves no minion by
// itself, unless the pool's policy then wants that.
func (p *Proxy) Enable(poolName, master string) error {
	return p.order(report.Maintenance{Pool: poolName, Action: "enable", Master: master}, func(pl *pool, _ *member) error {
		pl.orders = report.Orders{Drained: without(pl.orders.Drained, master)}
		return nil
	})
}

// Switch moves a failover pool to a master, by a planned move, and keeps it
// there until that master is lost or drained. Unless forced, it refuses one
// that is not ready.
func (p *Proxy) Switch(poolName, master string, force bool) error {
	return p.order(report.Maintenance{Pool: poolName, Action: "switch", Master: master, Forced: force}, func(pl *pool, mb *member) error {
		switch {
		case pl.settings.Policy != config.Failover:
			return fmt.Errorf("pool %q has the policy %s, which has no one active master; drain a master instead", poolName, pl.settings.Policy)
		case !mb.live():
			return fmt.Errorf("master %s is %s: %s", master, mb.verdict.State, mb.verdict.Reason)
		case pl.drained(master):
			return fmt.Errorf("master %s is drained; enable it first", master)
		case !mb.left.IsZero():
			return fmt.Errorf("master %s has left DNS or the config; list it again first", master)
		case !force && !slices.Contains(pl.serving, mb.master) && pl.fitness[master] >= report.Unfit:
			return notReady(master)
		}
		pl.orders.Switched = master
		return nil
	})
}

func (p *Proxy) order(e report.Maintenance, change func(*pool, *member) error) error {
	<-p.started
	p.mu.Lock()
	defer p.unlock()
	pl := p.pool(e.Pool)
	switch {
	case p.spawn == nil:
		return errNotRunning
	case pl == nil:
		return fmt.Errorf("there is no pool %q", e.Pool)
	}
	mb := findMember(pl.members, e.Master)
	if mb == nil {
		return fmt.Errorf("pool %q has no master %s", e.Pool, e.Master)
	}
	if err := change(pl, mb); err != nil {
		return err
	}
	now := time.Now()
	pl.reportOrders(e, now)
	pl.rebalance(now)
	return nil
}

var errNotRunning = errors.New("saltweir is stopping")

// reliesOn reports whether a master serves, or may be about to: at a start, or
// while an earlier drain has yet to move the pool.
func (pl *pool) reliesOn(mb *member) bool {
	settled := slices.ContainsFunc(pl.serving, func(m *master) bool { return !pl.drained(m.name) })
	return slices.Contains(pl.serving, mb.master) || !settled && mb.verdict.State != report.Down
}

// checkSuccessors refuses to leave a master unless others can take its minions:
// the best of them, or under spread all.
func (pl *pool) checkSuccessors(leaving *member) error {
	var unready error
	ready := false
	for _, mb := range pl.members {
		switch {
		case mb == leaving || !mb.live() || pl.drained(mb.name) || !mb.left.IsZero() || pl.fitness[mb.name] == report.WrongKey:
		case pl.fitness[mb.name] == report.Unfit:
			unready = notReady(mb.name)
		default:
			ready = true
		}
	}
	switch {
	case ready && pl.settings.Policy != config.Spread:
		return nil
	case ready || unready != nil:
		return unready
	}
	return fmt.Errorf("%s is the last master of pool %q that its minions can use (saltweir status says why), so they would have none; "+
		"use --force to drain it anyway", leaving.name, pl.settings.Name)
}

func notReady(master string) error {
	return fmt.Errorf("standby %s is not ready, so some minions would be left out (saltweir readiness says why); use --force to go ahead anyway", master)
}

func (pl *pool) drained(master string) bool { return slices.Contains(pl.orders.Drained, master) }

// forgetOrders drops what was ordered of a master that the pool has let go.
func (pl *pool) forgetOrders(master string, now time.Time) {
	if !pl.drained(master) && pl.orders.Switched != master {
		return
	}
	pl.orders.Drained = without(pl.orders.Drained, master)
	if pl.orders.Switched == master {
		pl.orders.Switched = ""
	}
	pl.reportOrders(report.Maintenance{}, now)
}

func without(masters []string, master string) []string {
	return slices.DeleteFunc(slices.Clone(masters), func(name string) bool { return name == master })
}

func (pl *pool) reportOrders(e report.Maintenance, now time.Time) {
	e.Time, e.Pool, e.Orders = now, pl.settings.Name, pl.orders
	pl.report(&e)
}

// idle reports whether a master can be stopped without any minion of this pool noticing.
func (pl *pool) idle(mb *member, now time.Time) bool {
	if slices.Contains(pl.serving, mb.master) || pl.placed[mb.master] > 0 && len(pl.serving) > 0 || now.Sub(mb.lastSent) < idleTime {
		return false
	}
	for _, r := range mb.sent {
		if r.pool == pl && !r.ended && r.client != nil {
			return false
		}
	}
	return true
}
