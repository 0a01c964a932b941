package pool

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/discovery"
	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/master/admission"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/report"
)

const (
	// A master that has left DNS or the config keeps the connections that it serves until they
	// have been quiet for drainQuiet, or for drainTime in all.
	drainQuiet = time.Minute
	drainTime  = 10 * time.Minute

	// The name of a dead master is resolved again each second while it is
	// missed or has just died, and otherwise at its TTL.
	relookupTime = time.Minute

	// removed is the rank of an entry that a reload has removed.
	removed = math.MaxInt32
)

// entry is one line of a pool's masters.
type entry struct {
	config.Master
	rank      int                                // its place in the list
	stop      func()                             // following its name
	addresses []netip.AddrPort                   // of request ports
	shares    map[netip.AddrPort]discovery.Share // if they are from SRV records
	again     task.Signal                        // nil for a literal address
	pending   bool                               // its first lookup is under way
	problem   string                             // with its last lookup
}

// member is a master as one pool has it.
type member struct {
	*master.Master
	state     *master.State // as the pool last saw it
	entry     *entry
	first     bool      // it is the first entry's, or was until one that is still being looked up took that place
	unlisted  time.Time // when it left DNS or the config; zero while it is listed
	wrongPort string    // the sentence of report.WrongPublishPort
	diagnosed time.Time
	grace     time.Time // see route.Member
}

func (mb *member) share() (share discovery.Share, fromSRV bool) {
	share, fromSRV = mb.entry.shares[mb.Target().Request]
	return share, fromSRV
}

// weight is the member's claim on minions under spread. An SRV weight of 0 asks for a very small one.
func (mb *member) weight() float64 {
	weight := float64(max(mb.entry.Weight, 1))
	if share, fromSRV := mb.share(); fromSRV {
		weight *= max(float64(share.Weight), 0.01)
	}
	return weight
}

// setEntries makes the pool's masters those of a config, and keeps what it
// knows of the ones that it already has.
func (p *Pool) setEntries(masters []config.Master, now time.Time) {
	old := p.entries
	p.entries = nil
	for rank, settings := range masters {
		var e *entry
		if i := slices.IndexFunc(old, func(e *entry) bool { return e.Host == settings.Host && e.RetPort == settings.RetPort }); i >= 0 {
			e = old[i]
			old = slices.Delete(old, i, i+1)
			e.Weight = settings.Weight
		} else {
			e = p.newEntry(settings)
		}
		e.rank = rank
		p.entries = append(p.entries, e)
	}
	for _, e := range old {
		e.rank = removed
		e.stop()
	}
	p.updateMembers(now)
}

func (p *Pool) newEntry(settings config.Master) *entry {
	e := &entry{Master: settings, stop: func() {}}
	if ip, err := netip.ParseAddr(e.Host); err == nil {
		e.addresses = []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), e.RetPort)}
		return e
	}
	last := p.services.Memory.Addresses[e.Host]
	e.addresses, _ = p.usable(e, last)
	e.again, e.pending = task.NewSignal(), len(e.addresses) == 0
	e.stop, _ = p.services.Tasks.Go(func(ctx context.Context) {
		p.services.Resolver.Watch(ctx, e.Host, last, e.again, func(a discovery.Answer) { p.resolved(e, a) })
	})
	return e
}

// usable gives found addresses their port, and leaves out saltweir's own.
func (p *Pool) usable(e *entry, found []netip.AddrPort) (addresses []netip.AddrPort, problem string) {
	for _, a := range found {
		a = netip.AddrPortFrom(a.Addr(), cmp.Or(a.Port(), e.RetPort))
		if p.services.IsSelf(a) {
			problem = fmt.Sprintf("%s resolves to %s, which is saltweir itself and is left out; give the masters a name of their own", e.Host, a)
			continue
		}
		addresses = append(addresses, a)
	}
	return addresses, problem
}

func (p *Pool) resolved(e *entry, a discovery.Answer) {
	addresses, problem := p.usable(e, a.Addresses)
	if a.Err != nil {
		problem = a.Err.Error()
	}
	p.services.Tasks.Gate.Enter()
	defer p.services.Tasks.Gate.Leave()
	p.mu.Lock()
	defer p.unlock()
	if p.stopped || e.rank == removed {
		return
	}
	p.report(&report.Lookup{
		Start: a.Start, Duration: a.Duration, Pool: p.Name, Name: e.Host,
		Addresses: a.Addresses, TTL: a.TTL, Changed: a.Changed, Error: problem,
	})
	e.pending, e.problem = false, problem
	if len(addresses) > 0 { // a name that has moved to saltweir itself keeps its last masters
		e.addresses, e.shares = addresses, a.Shares
	}
	now := time.Now()
	p.updateMembers(now)
	p.rebalance(now)
}

// updateMembers makes members follow the entries' addresses. One that is no
// longer listed goes to the end, to be drained.
func (p *Pool) updateMembers(now time.Time) {
	var members []*member
	for _, e := range p.entries {
		for _, address := range e.addresses {
			if slices.ContainsFunc(members, func(mb *member) bool { return mb.Name == address.String() }) {
				continue
			}
			mb := p.member(address.String())
			if mb == nil {
				mb = p.attach(e, address, now)
			} else {
				p.services.Masters.Update(mb.Master, p.user(e))
			}
			mb.entry, mb.unlisted = e, time.Time{}
			members = append(members, mb)
		}
	}
	for _, mb := range p.members {
		if !slices.Contains(members, mb) {
			mb.unlisted = cmp.Or(mb.unlisted, now)
			members = append(members, mb)
		}
	}
	p.members = members
	if !p.entries[0].pending {
		for _, mb := range members {
			mb.first = mb.entry.rank == 0
		}
	}
}

func (p *Pool) attach(e *entry, address netip.AddrPort, now time.Time) *member {
	mb := &member{state: &master.State{Verdict: health.Verdict{State: report.Unknown}}, Master: p.services.Masters.Attach(master.Address{
		Request: address, Publish: netip.AddrPortFrom(address.Addr(), e.PublishPort), Transport: p.transport, Certs: p.certs,
	}, p.user(e))}
	if p.knows(mb.Master) {
		mb.state = mb.State()
	}
	p.observe(mb, now)
	return mb
}

func (p *Pool) user(e *entry) master.User {
	return master.User{
		Pool: p.Name, Host: e.Host, Limits: p.queueLimits(), Audience: p.audience,
		Changed: p.changed, Needs: p.needs, CanLeave: p.canLeave,
		Minions: func(m *master.Master) int { return p.subscribers.Load(m).Placed },
	}
}

func (p *Pool) queueLimits() master.Limits {
	a := p.admission
	return master.Limits{Bounds: admission.Bounds{Length: a.QueueLength, Size: a.QueueSize}, MaxInFlight: p.settings.MaxInFlight, Hold: a.Hold}
}

func (p *Pool) member(name string) *member {
	for _, mb := range p.members {
		if mb.Name == name {
			return mb
		}
	}
	return nil
}

// dropUnlisted lets go of the masters that are not listed and are needed no more.
func (p *Pool) dropUnlisted(now time.Time) {
	p.members = slices.DeleteFunc(p.members, func(mb *member) bool {
		if mb.unlisted.IsZero() || p.serves(mb) {
			return false
		}
		quiet := now.Sub(mb.Queue.LastSent(p.Name)) > drainQuiet && p.idle(mb, now)
		if mb.state.Live() && !quiet && now.Sub(mb.unlisted) < drainTime {
			return false
		}
		p.setWrongPort(mb, "", now)
		p.forgetOrders(mb.Name, now)
		p.services.Masters.Detach(mb.Master, p.Name)
		return true
	})
}

// resolveFailed asks for the names of dead masters, which may have moved.
func (p *Pool) resolveFailed(now time.Time) {
	for _, mb := range p.members {
		if mb.state.State == report.Down && mb.unlisted.IsZero() && (len(p.serving) == 0 || now.Sub(mb.state.Since) < relookupTime) {
			mb.entry.again.Raise()
		}
	}
}
