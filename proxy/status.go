package proxy

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Status returns the state of every pool and master.
func (p *Proxy) Status() report.Status {
	status := report.Status{BufferedBytes: p.budget.Used()}
	status.Connections, status.ConnectionLimit = p.crowd.Count()
	p.mu.Lock()
	defer p.unlock()
	status.Ticks = p.ticks
	for _, pl := range p.pools {
		status.Pools = append(status.Pools, pl.status())
	}
	return status
}

func (pl *pool) status() report.PoolStatus {
	now := time.Now()
	s := report.PoolStatus{
		Name: pl.settings.Name, Listen: pl.settings.Listen.String(),
		PublishPort: int(pl.settings.PublishPort), RetPort: int(pl.settings.RetPort),
		Transport: pl.settings.Transport, Policy: pl.settings.Policy,
		Ready:              len(pl.serving) > 0 && pl.listening,
		Moving:             !pl.planned.IsZero(),
		RequestConnections: len(pl.clients), Subscribers: len(pl.subscribers),
		PacedSubscribers: pl.publisher.paced(), HeldRequests: pl.held.Waiting(),
		Masters: []report.MasterStatus{}, Names: []report.NameStatus{},
	}
	for _, mb := range pl.members {
		s.Masters = append(s.Masters, report.MasterStatus{
			Address: mb.name, Name: mb.entry.Host,
			State: mb.verdict.State, Reason: mb.verdict.Reason, Since: mb.since,
			Active: slices.Contains(pl.serving, mb.master), Draining: !mb.left.IsZero(),
			Drained: pl.drained(mb.name), Switched: pl.orders.Switched == mb.name, Idle: pl.idle(mb, now),
			Subscribers: pl.placed[mb.master],
			InFlight:    mb.queue.InFlight(), Queued: mb.queue.Waiting(), Limit: mb.queue.Limit(),
			WrongPublishPort: mb.wrongPort, Identity: mb.identityStatus(),
		})
	}
	for _, e := range pl.entries {
		if e.again == nil {
			continue
		}
		name := report.NameStatus{Name: e.Host, Addresses: []string{}, Error: e.problem}
		for _, address := range e.addresses {
			name.Addresses = append(name.Addresses, address.String())
		}
		s.Names = append(s.Names, name)
	}
	if pl.certs != nil {
		s.Certificates = pl.certs.Expiries()
	}
	return s
}
