package readiness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// order is an operator's wish to have a pool's standbys checked, or every pool's.
type order struct {
	pool  string
	begun chan struct{} // closed once the survey shows it
}

// CheckNow has the standbys of a pool, or of all if name is empty, asked afresh.
// It returns once the Survey no longer rests on their earlier acceptances.
func (c *Checker) CheckNow(ctx context.Context, name string) error {
	known := name == ""
	c.in(name, func(*pool) { known = true })
	switch {
	case !c.opts.Enabled:
		return errors.New("standbys are not checked, because readiness.enabled is false")
	case !known:
		return fmt.Errorf("there is no pool %q", name)
	}
	o := order{name, make(chan struct{})}
	select {
	case c.orders <- o:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-o.begun:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// allConnected is for where subscribers give no id, and only their number can show that no member has left.
func allConnected(status report.PoolStatus, members []roster.Member) bool {
	return status.Subscribers >= len(members) && !slices.ContainsFunc(members, func(m roster.Member) bool { return m.Present })
}

// checkNow makes every acceptance lapse, and gets the proof that a new check needs
// by repeating each connected minion's sign-in to its own master. That does no
// more than the minion itself would at its next job, if its key has been deleted.
func (p *pool) checkNow(status report.PoolStatus, members []roster.Member, now time.Time) {
	if !slices.ContainsFunc(p.inOrder, func(m *master) bool { return (p.spread || !m.active) && p.replaysTo(m, now) }) && p.linked {
		return // what an engine says is always fresh
	}
	p.vouched = now
	var active *master
	for _, m := range p.masters {
		if m.vouch, m.ordered = nil, now; m.active {
			active = m
		}
		m.rouse()
	}
	noneLeft := allConnected(status, members)
	for _, member := range members {
		m, known := p.minions.Peek(member.ID)
		if !known || !member.Present && !noneLeft {
			continue
		}
		own := active
		if p.spread {
			own = m.provedBy
		}
		if own != nil {
			own.vouch = append(own.vouch, member.ID)
		}
	}
}

// nextToVouch returns a sign-in that a master is to accept again, if there is one.
func (p *pool) nextToVouch(to *master, now time.Time) (string, *minion) {
	for to.active && len(to.vouch) > 0 {
		id := pop(&to.vouch)
		if m, ok := p.minions.Peek(id); ok && m.signIn != nil && !m.lapsed(now) && !p.seenDeleted(m) {
			p.vouched = now
			return id, m
		}
	}
	to.vouch = nil
	return "", nil
}

// checking reports whether answers to an order are still to come.
func (p *pool) checking(now time.Time) bool {
	for _, m := range p.masters {
		if m.active && len(m.vouch) > 0 && len(p.masters) > 1 {
			return true
		}
	}
	return now.Sub(p.vouched) < sendWithin
}
