package pool

import (
	"path/filepath"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

// Status returns the state of the pool and its masters.
func (p *Pool) Status(linkUp func(master string) bool) report.PoolStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, load := time.Now(), p.subscribers.Load(nil)
	s := report.PoolStatus{
		Name: p.Name, Listen: p.settings.Listen.String(),
		PublishPort: int(p.settings.PublishPort), RetPort: int(p.settings.RetPort), PortOffset: p.settings.PortOffset,
		Transport: p.settings.Transport, Policy: p.settings.Policy,
		Ready:              len(p.serving) > 0 && p.listening,
		Moving:             !p.planned.IsZero(),
		RequestConnections: p.requests.Connections(), Subscribers: load.Subscribers,
		PacedSubscribers: load.Paced, HeldRequests: p.hold.Load().Waiting,
		Masters: []report.MasterStatus{}, Names: []report.NameStatus{},
	}
	if p.settings.Policy == config.Lane && p.settings.Link != nil {
		s.LinkGroup = filepath.Clean(p.settings.Link.KeyFile)
	}
	for _, mb := range p.members {
		link := report.LinkDown
		if p.settings.Link == nil {
			link = report.LinkOff
		} else if linkUp(mb.Name) {
			link = report.LinkUp
		}
		queue, subscribers := mb.Queue.Load(), p.subscribers.Load(mb.Master)
		var slow *[]string
		if mb.state.Fault == report.FaultSlowRequests {
			slow = new(mb.SlowMinions())
		}
		s.Masters = append(s.Masters, report.MasterStatus{
			Address: mb.Name, Name: mb.entry.Host,
			State: mb.state.State, Reason: mb.state.Reason, Since: mb.state.Since,
			Active: p.serves(mb), Draining: !mb.unlisted.IsZero(), Fallback: p.settings.Policy == config.Lane && !mb.first,
			Drained: p.drained(mb.Name), Switched: p.orders.Switched == mb.Name, Idle: p.idle(mb, now),
			Subscribers: subscribers.Placed, StandbySubscribers: subscribers.OnStandby,
			InFlight: queue.InFlight, Queued: queue.Waiting, Limit: queue.Limit,
			Kept: p.services.Spool.Count(p.Name, mb.Name), Fault: mb.state.Fault, SlowMinions: slow,
			WrongPublishPort: mb.wrongPort, Identity: mb.IdentityStatus(), Link: link,
		})
	}
	for _, e := range p.entries {
		if e.again == nil {
			continue
		}
		name := report.NameStatus{Name: e.Host, Addresses: []string{}, Error: e.problem}
		for _, address := range e.addresses {
			name.Addresses = append(name.Addresses, address.String())
		}
		s.Names = append(s.Names, name)
	}
	if p.certs != nil {
		s.Certificates = p.certs.Expiries()
	}
	return s
}
