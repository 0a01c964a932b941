package pool

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/discovery"
	"github.com/saltweir/saltweir/proxy/internal/handover"
	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/report"
)

// HoldPorts accepts no connection until UnholdPorts.
func (p *Pool) HoldPorts() {
	p.requestPort.Hold()
	p.publishPort.Hold()
}

// SettlePorts is listen.Port.Settle.
func (p *Pool) SettlePorts(ctx context.Context, patience time.Time) error {
	if err := p.requestPort.Settle(ctx, patience); err != nil {
		return err
	}
	return p.publishPort.Settle(ctx, patience)
}

// UnholdPorts undoes HoldPorts.
func (p *Pool) UnholdPorts() {
	p.requestPort.Unhold()
	p.publishPort.Unhold()
}

// Save writes down a suspended pool. It must come before the masters are saved.
func (p *Pool) Save(w *handover.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.settings
	publishPort, retPort := s.ListenPorts()
	saved := &handover.Pool{
		Name: p.Name, Transport: s.Transport, TLS: s.TLS != nil, Listen: s.Listen, RetPort: retPort, PublishPort: publishPort,
		Serving: names(p.serving), Served: names(p.served), Reported: p.reported.Master, Since: p.reported.Time, Planned: p.planned,
		Drained: p.orders.Drained, Switched: p.orders.Switched, Left: map[string]handover.Departure{}, Listening: p.listening, SharedKeys: p.sharedKeys,
	}
	for _, mb := range p.members {
		e := mb.entry
		one := handover.Member{
			Address: mb.Target().Request, Host: e.Host, RetPort: e.RetPort, PublishPort: e.PublishPort, Weight: e.Weight,
			Unlisted: mb.unlisted, Grace: mb.grace, First: mb.first,
			Fitness: int(p.fitness[mb.Name]), Mirror: int(p.mirrors[mb.Name]),
		}
		if share, fromSRV := mb.share(); fromSRV {
			one.SRV = &handover.SRV{Priority: share.Priority, Weight: share.Weight}
		}
		saved.Members = append(saved.Members, one)
	}
	for fault, last := range p.left {
		saved.Left[string(fault)] = handover.Departure{From: last.from.Name, At: last.at}
	}
	p.requests.Save(w, p.requestPort, saved)
	p.publisher.Save(w, p.publishPort, saved)
	p.requestPort.Save(w)
	p.publishPort.Save(w)
	w.Pools = append(w.Pools, saved)
}

func names(members []*member) (all []string) {
	for _, mb := range members {
		all = append(all, mb.Name)
	}
	return all
}

// Restore has a new pool go on from the one of its name, with whatever still fits. It
// returns a function that makes one of that pool's requests anew, or nil if there was no such pool.
func (p *Pool) Restore(r *handover.Reader) func(*handover.Call) *master.Call {
	i := slices.IndexFunc(r.Pools, func(saved *handover.Pool) bool { return saved != nil && saved.Name == p.Name })
	if i < 0 {
		p.ExpectReconnects()
		return nil
	}
	saved, s := r.Pools[i], p.settings
	alike := saved.Transport == s.Transport && saved.TLS == (s.TLS != nil)
	p.mu.Lock()
	p.restoreRouting(saved, alike, time.Now())
	p.unlock()

	fits := func(port *listen.Port, was uint16) func(*handover.Peer) bool {
		return func(peer *handover.Peer) bool {
			return alike && port.Reaches(netip.AddrPortFrom(saved.Listen, was), peer)
		}
	}
	if all := alike && p.publisher.Restore(r, p.publishPort, saved, fits(p.publishPort, saved.PublishPort)); !all {
		p.ExpectReconnects()
	}
	p.publisher.Route(p.Routes()) // a new policy or weight may place some elsewhere
	p.listening = saved.Listening
	return p.requests.Restore(r, p.requestPort, saved, fits(p.requestPort, saved.RetPort))
}

// restoreRouting brings the pool to where the last one was, and then to where a reload would take that.
// Unless its masters are spoken to alike, they are not the ones that it had.
func (p *Pool) restoreRouting(saved *handover.Pool, alike bool, now time.Time) {
	p.orders = report.Orders{Drained: saved.Drained, Switched: saved.Switched}
	p.services.Memory.Addresses = addressesOf(saved.Members, p.services.Memory.Addresses)
	p.inherited = saved.Members
	defer func() { p.inherited = nil }()
	p.apply(p.settings, now)
	if !alike {
		return
	}
	for _, old := range saved.Members {
		p.restoreMember(old, now)
	}
	find := func(names []string) (members []*member) {
		for _, name := range names {
			if mb := p.member(name); mb != nil {
				members = append(members, mb)
			}
		}
		return members
	}
	if p.serving, p.served = find(saved.Serving), find(saved.Served); p.served == nil && len(saved.Served) > 0 {
		p.served = []*member{{Master: master.Departed(saved.Served[0]), state: &master.State{}}}
	}
	p.policy.Restore(names(p.serving), saved.Served)
	p.sharedKeys, p.planned, p.reported = saved.SharedKeys, saved.Planned, report.Serving{Time: saved.Since, Pool: p.Name, Master: saved.Reported}
	if p.served != nil {
		p.subscribers.LastMaster = ""
	}
	for fault, last := range saved.Left {
		from := master.Departed(last.From)
		if mb := p.member(last.From); mb != nil {
			from = mb.Master
		}
		p.left[report.Fault(fault)] = departure{from, last.At}
	}
}

// addressesOf returns what the members' names last resolved to, and for other names what is remembered.
func addressesOf(members []handover.Member, remembered map[string][]netip.AddrPort) map[string][]netip.AddrPort {
	listed, all := map[string][]netip.AddrPort{}, map[string][]netip.AddrPort{}
	for _, mb := range members {
		address := mb.Address
		if mb.SRV == nil {
			address = netip.AddrPortFrom(address.Addr(), 0)
		}
		if mb.Unlisted.IsZero() {
			listed[mb.Host] = append(listed[mb.Host], address)
		}
	}
	maps.Copy(all, remembered)
	maps.Copy(all, listed)
	return all
}

// knows reports whether m's State is no news, since the last process has reported it for this pool.
func (p *Pool) knows(m *master.Master) bool {
	return m.Inherited() && slices.ContainsFunc(p.inherited, func(mb handover.Member) bool { return mb.Address == m.Target().Request })
}

// restoreMember keeps one that the config no longer lists, until it is needed no more.
func (p *Pool) restoreMember(saved handover.Member, now time.Time) {
	mb := p.member(saved.Address.String())
	if mb == nil {
		e := &entry{Master: config.Master{Host: saved.Host, RetPort: saved.RetPort, PublishPort: saved.PublishPort, Weight: saved.Weight}, rank: removed}
		mb = p.attach(e, saved.Address, now)
		if mb.entry, mb.unlisted = e, saved.Unlisted; mb.unlisted.IsZero() {
			mb.unlisted = now
		}
		p.members = append(p.members, mb)
	}
	if mb.grace = saved.Grace; p.entries[0].pending {
		mb.first = saved.First
	}
	if e := mb.entry; saved.SRV != nil && e.Host == saved.Host {
		if e.shares == nil {
			e.shares = map[netip.AddrPort]discovery.Share{}
		}
		e.shares[saved.Address] = discovery.Share{Priority: saved.SRV.Priority, Weight: saved.SRV.Weight}
	}
	p.fitness[mb.Name], p.mirrors[mb.Name] = report.Fitness(saved.Fitness), report.Mirror(saved.Mirror)
}
