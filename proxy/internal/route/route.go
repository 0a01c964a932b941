// Package route is a pool's routing at one moment. A Table never changes: its
// pool swaps in another, so that choosing a master takes no lock.
package route

import (
	"net/netip"
	"slices"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/placement"
)

// Member is a master as a pool has it.
type Member struct {
	*master.Master
	Live  bool
	Falls int       // how often it has gone down
	Grace time.Time // until when request connections stay with it after a planned move
	Own   bool      // the pool is a lane, and this is its own master
}

// Table says which masters a pool has, and which of them serve.
type Table struct {
	Members []Member
	Serving []*master.Master
	Seats   []placement.Seat // of Serving
	Hold    *master.Queue    // for requests while no master serves
	Lane    bool
	ByID    bool      // minions are placed by id, where that is known
	Started bool      // some master has served
	Since   time.Time // when the serving master last changed
	Keys    Keys      // nil if no master shares any
}

// Keys is proxy.Link's SharesKeys.
type Keys func(from, to string) bool

// Shared reports whether minions that hold the keys of master from need no new auth at another, to.
func (k Keys) Shared(from, to string) bool {
	return k != nil && from != to && from != "" && to != "" && k(from, to)
}

// Equal reports whether two Tables of one pool route alike.
func (t *Table) Equal(other *Table) bool {
	return slices.Equal(t.Members, other.Members) && slices.Equal(t.Serving, other.Serving) && slices.Equal(t.Seats, other.Seats) &&
		t.Started == other.Started && t.Since.Equal(other.Since)
}

// Place is the one place where a minion's master is chosen, for its requests
// and its subscription alike. It returns nil while no master serves.
func (t *Table) Place(id string, address netip.Addr) *master.Master {
	switch {
	case len(t.Serving) == 0:
		return nil
	case len(t.Serving) == 1:
		return t.Serving[0]
	case !t.ByID || id == "":
		id = address.String()
	}
	return t.Serving[placement.Pick(t.Seats, placement.Key(id))]
}

// Member returns how the pool has m, which is the zero Member if it does not.
func (t *Table) Member(m *master.Master) Member {
	for _, mb := range t.Members {
		if mb.Master == m {
			return mb
		}
	}
	return Member{}
}

// Named returns the pool's master of that name, or nil.
func (t *Table) Named(name string) *master.Master {
	for _, mb := range t.Members {
		if mb.Name == name {
			return mb.Master
		}
	}
	return nil
}

// Serves reports whether new requests can go to m.
func (t *Table) Serves(m *master.Master) bool { return slices.Contains(t.Serving, m) }

// Publishes reports whether m's publishes may reach the pool's subscribers. In a
// lane only its own master's do: a minion has any other's from that master's lane.
func (t *Table) Publishes(m *master.Master) bool { return !t.Lane || t.Member(m).Own }

// InGrace reports whether a connection may stay with mb, although its minion is now placed on next. A master that
// shares the keys would take the returns of the next one's jobs too, with no bad load, so the first of those ends it.
func (t *Table) InGrace(mb Member, next *master.Master) bool {
	return time.Now().Before(mb.Grace) && (!next.PublishedAfter(t.Since) || !t.Keys.Shared(mb.Name, next.Name))
}

// HasHeir reports whether some live master shares the keys of this one.
func (t *Table) HasHeir(name string) bool {
	return slices.ContainsFunc(t.Members, func(mb Member) bool { return mb.Live && t.Keys.Shared(name, mb.Name) })
}

// Readers returns the masters that can read a request under this one's key: first any that serve in its
// place, and then itself. One that has left the pool may be any of the others, at a new address.
func (t *Table) Readers(name string) (heirs, own []*master.Master) {
	for _, mb := range t.Members {
		if own = append(own, mb.Master); mb.Name == name {
			own = own[len(own)-1:]
			break
		}
	}
	for _, m := range t.Serving {
		if m.Name == name {
			return nil, own
		} else if t.Keys.Shared(name, m.Name) {
			heirs = append(heirs, m)
		}
	}
	return heirs, own
}

// Queues returns every Queue that can hold the pool's requests.
func (t *Table) Queues() []*master.Queue {
	queues := []*master.Queue{t.Hold}
	for _, mb := range t.Members {
		queues = append(queues, mb.Queue)
	}
	return queues
}
