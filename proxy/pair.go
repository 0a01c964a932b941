package proxy

import (
	"time"

	"github.com/saltweir/saltweir/proxy/internal/publish/shared"
	"github.com/saltweir/saltweir/report"
)

// These let two proxies that share an address hand a zeromq pool's publishes on.
// They do nothing for a tcp pool, whose master sends a job only to connections that it has.

// Progress says, by master, what a pool's minions have been sent, for the other proxy's TakeOver.
func (p *Proxy) Progress(pool string) (progress map[string]report.Progress) {
	p.withShared(pool, func(side *shared.Publisher) { progress = side.Progress() })
	return progress
}

// HoldPublishes is for a proxy that is about to give the address up. Its minions
// get no publish until the time given, and then, if they are still here, all that they have missed.
func (p *Proxy) HoldPublishes(pool string, until time.Time) {
	p.withShared(pool, func(side *shared.Publisher) { side.Hold(until) })
}

// StandBy has a pool keep its latest publishes for the minions that the other proxy has, until TakeOver.
func (p *Proxy) StandBy(pool string, present []string) {
	p.withShared(pool, func(side *shared.Publisher) { side.StandBy(present) })
}

// TakeOver gives each of those minions, when it subscribes, what it lacks by the
// other proxy's Progress, which was true at the time heard.
func (p *Proxy) TakeOver(pool string, theirs map[string]report.Progress, heard time.Time) {
	p.withShared(pool, func(side *shared.Publisher) { side.TakeOver(theirs, heard) })
}

func (p *Proxy) withShared(pool string, do func(*shared.Publisher)) {
	if pl, err := p.pool(pool); err == nil {
		if side, ok := pl.Shared(); ok {
			do(side)
		}
	}
}
