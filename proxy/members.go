package proxy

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
	"github.com/saltweir/saltweir/report"
)

const (
	// A master that has left DNS or the config keeps the connections that it serves until they
	// have been quiet for drainQuiet, or for drainTime in all.
	drainQuiet = time.Minute
	drainTime  = 10 * time.Minute

	// The name of a dead master is resolved again each second while it is
	// missed or has just died, and otherwise at its TTL.
	mourningTime = time.Minute

	// unlisted is the rank of an entry that a reload has removed.
	unlisted = math.MaxInt32
)

// entry is one line of a pool's masters.
type entry struct {
	config.Master
	rank      int              // its place in the list
	stop      func()           // following its name
	addresses []netip.AddrPort // of request ports
	again     chan struct{}    // nil for a literal address
	pending   bool             // its first lookup is under way
	problem   string           // with its last lookup
}

// member is a master as one pool has it.
type member struct {
	*master
	entry     *entry
	first     bool      // it is the first entry's, or was until one that is still being looked up took that place
	left      time.Time // when it left DNS or the config; zero while it is listed
	wrongPort string    // the sentence of report.WrongPublishPort
	diagnosed time.Time
	lastSent  time.Time // a request of this pool's minions
}

// setEntries makes the pool's masters those of a config, and keeps what it
// knows of the ones that it already has.
func (pl *pool) setEntries(masters []config.Master, now time.Time) {
	old := pl.entries
	pl.entries = nil
	for rank, settings := range masters {
		var e *entry
		if i := slices.IndexFunc(old, func(e *entry) bool { return e.Host == settings.Host && e.RetPort == settings.RetPort }); i >= 0 {
			e = old[i]
			old = slices.Delete(old, i, i+1)
			e.Weight = settings.Weight
		} else {
			e = pl.newEntry(settings)
		}
		e.rank = rank
		pl.entries = append(pl.entries, e)
	}
	for _, e := range old {
		e.rank = unlisted
		e.stop()
	}
	pl.updateMembers(now)
}

func (pl *pool) newEntry(settings config.Master) *entry {
	e := &entry{Master: settings, stop: func() {}}
	if ip, err := netip.ParseAddr(e.Host); err == nil {
		e.addresses = []netip.AddrPort{netip.AddrPortFrom(ip.Unmap(), e.RetPort)}
		return e
	}
	last := pl.memory.Addresses[e.Host]
	e.addresses, _ = pl.usable(e, last)
	e.again, e.pending = make(chan struct{}, 1), len(e.addresses) == 0
	e.stop = pl.spawn(func(ctx context.Context) {
		pl.resolver.Watch(ctx, e.Host, last, e.again, func(a discovery.Answer) { pl.resolved(e, a) })
	})
	return e
}

// usable gives found addresses their port, and leaves out saltweir's own.
func (pl *pool) usable(e *entry, found []netip.AddrPort) (addresses []netip.AddrPort, problem string) {
	for _, a := range found {
		a = netip.AddrPortFrom(a.Addr(), cmp.Or(a.Port(), e.RetPort))
		if slices.ContainsFunc(pl.config.Pools, func(other config.Pool) bool { return other.IsSelf(a) }) {
			problem = fmt.Sprintf("%s resolves to %s, which is saltweir itself and is left out; give the masters a name of their own", e.Host, a)
			continue
		}
		addresses = append(addresses, a)
	}
	return addresses, problem
}

func (pl *pool) resolved(e *entry, a discovery.Answer) {
	addresses, problem := pl.usable(e, a.Addresses)
	if a.Err != nil {
		problem = a.Err.Error()
	}
	pl.mu.Lock()
	defer pl.unlock()
	if pl.spawn == nil || e.rank == unlisted {
		return
	}
	pl.report(&report.Lookup{
		Start: a.Start, Duration: a.Duration, Pool: pl.settings.Name, Name: e.Host,
		Addresses: a.Addresses, TTL: a.TTL, Changed: a.Changed, Error: problem,
	})
	e.pending, e.problem = false, problem
	if len(addresses) > 0 { // a name that has moved to saltweir itself keeps its last masters
		e.addresses = addresses
	}
	now := time.Now()
	pl.updateMembers(now)
	pl.rebalance(now)
	if pl.settings.Policy == config.Lane && len(pl.serving) > 0 {
		pl.moveSubscribers(now) // the master that serves may have become its own
	}
}

// updateMembers makes members follow the entries' addresses. One that is no
// longer listed goes to the end, to be drained.
func (pl *pool) updateMembers(now time.Time) {
	var members []*member
	for _, e := range pl.entries {
		for _, address := range e.addresses {
			if findMember(members, address.String()) != nil {
				continue
			}
			mb := findMember(pl.members, address.String())
			if mb == nil {
				mb = &member{master: pl.attach(e, address, now)}
			}
			mb.entry, mb.left = e, time.Time{}
			members = append(members, mb)
		}
	}
	for _, mb := range pl.members {
		if !slices.Contains(members, mb) {
			mb.left = cmp.Or(mb.left, now)
			members = append(members, mb)
		}
	}
	pl.members = members
	if !pl.entries[0].pending {
		for _, mb := range members {
			mb.first = mb.entry.rank == 0
		}
	}
}

func findMember(members []*member, name string) *member {
	for _, mb := range members {
		if mb.name == name {
			return mb
		}
	}
	return nil
}

// dropDrained lets go of the masters that are not listed and are needed no more.
func (pl *pool) dropDrained(now time.Time) {
	var dropped []*member
	pl.members = slices.DeleteFunc(pl.members, func(mb *member) bool {
		if mb.left.IsZero() || slices.Contains(pl.serving, mb.master) {
			return false
		}
		quiet := now.Sub(mb.lastSent) > drainQuiet && pl.idle(mb, now)
		if mb.live() && !quiet && now.Sub(mb.left) < drainTime {
			return false
		}
		dropped = append(dropped, mb)
		return true
	})
	for _, mb := range dropped {
		pl.setWrongPort(mb, "", now)
		pl.detach(mb.master, now)
		pl.forgetOrders(mb.name, now)
	}
}

// resolveFailed asks for the names of dead masters, which may have moved.
func (pl *pool) resolveFailed(now time.Time) {
	for _, mb := range pl.members {
		if mb.verdict.State == report.Down && mb.left.IsZero() && (len(pl.serving) == 0 || now.Sub(mb.since) < mourningTime) {
			select {
			case mb.entry.again <- struct{}{}:
			default:
			}
		}
	}
}
