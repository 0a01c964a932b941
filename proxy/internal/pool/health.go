package pool

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/report"
)

const diagnoseEvery = 5 * time.Second

// changed follows a master's new State.
func (p *Pool) changed(m *master.Master) {
	p.mu.Lock()
	defer p.unlock()
	if mb := p.member(m.Name); mb != nil && mb.Master == m && !p.stopped {
		now := time.Now()
		p.observe(mb, now)
		p.rebalance(now)
		p.resolveFailed(now)
	}
}

// observe brings a member up to date, and reports what is news.
func (p *Pool) observe(mb *member, now time.Time) {
	was, is := mb.state, mb.State()
	if mb.state = is; is.Verdicts != was.Verdicts {
		p.report(&report.Health{Time: now, Pool: p.Name, Master: mb.Name, State: is.State, Previous: was.State, Reason: is.Reason})
		if is.State == report.Down && p.orders.Switched == mb.Name {
			p.orders.Switched = ""
			p.reportOrders(report.Maintenance{}, now)
		}
	}
	// The port is in a signed reply, so saltweir cannot correct it.
	problem := ""
	if ours := int(p.settings.PublishPort); is.PublishPort != nil && *is.PublishPort != ours {
		problem = fmt.Sprintf("master %s advertises publish port %d but pool %q listens on %d; set publish_port to the same value on both",
			mb.Name, *is.PublishPort, p.Name, ours)
	}
	p.setWrongPort(mb, problem, now)
}

func (p *Pool) setWrongPort(mb *member, problem string, now time.Time) {
	if mb.wrongPort != problem {
		mb.wrongPort = problem
		p.report(&report.WrongPublishPort{Time: now, Pool: p.Name, Master: mb.Name, Problem: problem})
	}
}

// diagnose finds out where a master publishes, if its publish port is closed
// and minions wait for it. Only the reply to a sign-in tells. That reply is
// kept from the minion, which would dial the wrong port until it is restarted.
func (p *Pool) diagnose(now time.Time) {
	for _, mb := range p.members {
		if !mb.state.PublisherOnly || mb.wrongPort != "" || now.Sub(mb.diagnosed) < diagnoseEvery {
			continue
		}
		held := p.hold.Calls(p.Name)
		if i := slices.IndexFunc(held, func(c *master.Call) bool { return c.Kind == report.KindSignIn }); i >= 0 {
			mb.diagnosed = now
			p.services.Tasks.Go(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, diagnoseEvery)
				defer cancel()
				_, _ = mb.Ask(ctx, held[i].Body) // the reply shows in the master's State
			})
		}
	}
}

// Routes returns the Table in force.
func (p *Pool) Routes() *route.Table { return p.requests.Routes() }

// Master returns one of the pool's masters.
func (p *Pool) Master(name string) (*master.Master, error) {
	for _, mb := range p.requests.Routes().Members {
		if mb.Name == name {
			return mb.Master, nil
		}
	}
	return nil, fmt.Errorf("pool %q has no master %s", p.Name, name)
}

// sameSymptom is how long a pool that has left a master for a fault does not leave another for it.
const sameSymptom = 30 * time.Minute

// departure is a pool's last move away from a fault.
type departure struct {
	from *master.Master
	at   time.Time
}

// canLeave reports whether m's minions would be better off elsewhere. A fault that has
// followed them from the last master comes from them, and would follow them to the next.
func (p *Pool) canLeave(m *master.Master, fault report.Fault) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := p.left[fault]; last.from != m && time.Since(last.at) < sameSymptom {
		return false
	}
	return slices.ContainsFunc(p.members, func(mb *member) bool {
		// A standby's bad_load is old news, since only minions' requests can end it.
		sound := mb.state.Fault == "" || mb.state.Fault == report.FaultBadLoad && fault != report.FaultBadLoad
		return mb.Master != m && mb.state.Live() && sound && !p.drained(mb.Name) && p.fitness[mb.Name] != report.WrongKey
	})
}
