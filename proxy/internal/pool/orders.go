package pool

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

// ErrStopped refuses a change to a pool that has stopped.
var ErrStopped = errors.New("saltweir is stopping")

// Drain takes a master out of service, by a planned move.
func (p *Pool) Drain(master string, force bool) error {
	return p.order(report.Maintenance{Action: "drain", Master: master, Forced: force}, func(mb *member) error {
		if !force && !p.drained(master) && p.reliesOn(mb) {
			if err := p.checkSuccessors(mb); err != nil {
				return err
			}
		}
		p.orders.Drained = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(p.orders.Drained), master))))
		if p.orders.Switched == master {
			p.orders.Switched = ""
		}
		return nil
	})
}

// Enable undoes Drain, and ends any Switch.
func (p *Pool) Enable(master string) error {
	return p.order(report.Maintenance{Action: "enable", Master: master}, func(*member) error {
		p.orders = report.Orders{Drained: without(p.orders.Drained, master)}
		return nil
	})
}

// Switch moves a failover pool to a master, by a planned move.
func (p *Pool) Switch(master string, force bool) error {
	return p.order(report.Maintenance{Action: "switch", Master: master, Forced: force}, func(mb *member) error {
		switch {
		case p.settings.Policy != config.Failover:
			return fmt.Errorf("pool %q has the policy %s, which has no one active master; drain a master instead", p.Name, p.settings.Policy)
		case !mb.state.Live():
			return fmt.Errorf("master %s is %s: %s", master, mb.state.State, mb.state.Reason)
		case p.drained(master):
			return fmt.Errorf("master %s is drained; enable it first", master)
		case !mb.unlisted.IsZero():
			return fmt.Errorf("master %s has left DNS or the config; list it again first", master)
		case !force && !p.serves(mb) && p.fitness[master] >= report.Unfit:
			return notReady(master)
		}
		p.orders.Switched = master
		return nil
	})
}

func (p *Pool) order(e report.Maintenance, change func(*member) error) error {
	p.mu.Lock()
	defer p.unlock()
	mb := p.member(e.Master)
	switch {
	case p.stopped:
		return ErrStopped
	case mb == nil:
		return fmt.Errorf("pool %q has no master %s", p.Name, e.Master)
	}
	if err := change(mb); err != nil {
		return err
	}
	now := time.Now()
	p.reportOrders(e, now)
	p.rebalance(now)
	return nil
}

// reliesOn reports whether a master serves, or may be about to: at a start, or
// while an earlier drain has yet to move the pool.
func (p *Pool) reliesOn(mb *member) bool {
	settled := slices.ContainsFunc(p.serving, func(m *member) bool { return !p.drained(m.Name) })
	return p.serves(mb) || !settled && mb.state.State != report.Down
}

// checkSuccessors refuses to leave a master unless others can take its minions:
// the best of them, or under spread all.
func (p *Pool) checkSuccessors(leaving *member) error {
	var unready error
	ready := false
	for _, mb := range p.members {
		switch {
		case mb == leaving || !mb.state.Live() || p.drained(mb.Name) || !mb.unlisted.IsZero() || p.fitness[mb.Name] == report.WrongKey:
		case p.fitness[mb.Name] == report.Unfit:
			unready = notReady(mb.Name)
		default:
			ready = true
		}
	}
	switch {
	case ready && p.settings.Policy != config.Spread:
		return nil
	case ready || unready != nil:
		return unready
	}
	return fmt.Errorf("%s is the last master of pool %q that its minions can use (saltweir status says why), so they would have none; "+
		"use --force to drain it anyway", leaving.Name, p.Name)
}

func notReady(master string) error {
	return fmt.Errorf("standby %s is not ready, so some minions would be left out (saltweir readiness says why); use --force to go ahead anyway", master)
}

func (p *Pool) drained(master string) bool { return slices.Contains(p.orders.Drained, master) }

// forgetOrders drops what was ordered of a master that the pool has let go.
func (p *Pool) forgetOrders(master string, now time.Time) {
	if !p.drained(master) && p.orders.Switched != master {
		return
	}
	p.orders.Drained = without(p.orders.Drained, master)
	if p.orders.Switched == master {
		p.orders.Switched = ""
	}
	p.reportOrders(report.Maintenance{}, now)
}

func without(masters []string, master string) []string {
	return slices.DeleteFunc(slices.Clone(masters), func(name string) bool { return name == master })
}

func (p *Pool) reportOrders(e report.Maintenance, now time.Time) {
	e.Time, e.Pool, e.Orders = now, p.Name, p.orders
	p.report(&e)
}

// idle reports whether a master can be stopped without any minion of this pool noticing.
func (p *Pool) idle(mb *member, now time.Time) bool {
	subscribed := p.subscribers.Load(mb.Master).Placed > 0 && len(p.serving) > 0
	owed := mb.state.Live() && p.services.Spool.Count(p.Name, mb.Name) > 0 // no other master can read these
	return !p.serves(mb) && !subscribed && !owed && now.Sub(mb.Queue.LastSent(p.Name)) >= idleTime && len(mb.Queue.Calls(p.Name)) == 0
}
