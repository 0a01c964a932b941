package proxy

import (
	"time"

	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/proxy/internal/fanout"
)

// outlets is what the publishers of both transports do alike: they write what
// their hub queues, and pace the minions that must sign in.
type outlets struct {
	*pool
	hub   *fanout.Hub
	dirty chan struct{}
	ahead map[*master]struct{} // whose minions are yet to be signed in ahead of a job
}

func newOutlets(pl *pool) outlets {
	return outlets{
		pool: pl, hub: fanout.New(pl.config.Limits.SubscriberQueue),
		dirty: make(chan struct{}, 1), ahead: map[*master]struct{}{},
	}
}

func (o *outlets) flush() {
	o.mu.Lock()
	dirty := o.hub.TakeDirty()
	o.unlock()
	for _, s := range dirty {
		s.Outlet.Flush()
	}
}

func (o *outlets) wake() {
	if o.hub.Dirty() {
		select {
		case o.dirty <- struct{}{}:
		default:
		}
	}
}

// startedElsewhere reports whether the first choice is another master than the one whose key the minions hold.
func (o *outlets) startedElsewhere() bool {
	last := o.memory.Serving[o.settings.Name]
	return last != "" && last != o.serving[0].name
}

// chilled says that some of m's minions now lack its key.
func (o *outlets) chilled(m *master) {
	if m != nil && m.standing != nil && o.config.Identity.SignInAhead {
		o.ahead[m] = struct{}{}
	}
}

// signInAhead gives those minions the one publish that saltweir makes up.
func (o *outlets) signInAhead(now time.Time) {
	for m := range o.ahead {
		key, coming := m.sharedKey()
		if len(m.pools) > 0 && (coming || !m.live()) {
			continue
		}
		if key != nil {
			plain, filtered := o.transport.Broadcast(identity.Ahead(key))
			if done := o.hub.Ahead(m.name, plain, filtered, now); !done {
				continue
			}
		}
		delete(o.ahead, m)
	}
}

func (o *outlets) rekey(m *master) {
	o.hub.Rekey(m.name)
	o.chilled(m)
}

func (o *outlets) keyed(_ *master, _ *saltcrypt.Crypticle, now time.Time) {
	o.signInAhead(now)
	o.wake()
}

func (o *outlets) signedIn(m *master, r *request, accepted bool, now time.Time) {
	o.hub.SignedIn(m.name, r.MinionID, accepted, now)
	o.wake()
}

func (o *outlets) tick(now time.Time) {
	o.signInAhead(now)
	o.hub.Tick(now, func(master string) int {
		backlog := o.held.SignIns()
		if mb := findMember(o.members, master); mb != nil {
			backlog += mb.queue.SignIns()
		}
		return backlog
	})
	o.wake()
}

func (o *outlets) paced() int { return o.hub.Paced() }
