package request

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/spool"
	"github.com/saltweir/saltweir/report"
)

const (
	// A request that is unanswered after copyAge is saved. Nothing shows when a
	// tcp minion gives up on one, and a kill of saltweir leaves no time to ask.
	copyAge = 500 * time.Millisecond
	// A minion that is told "bad load" signs in and resends well within resendTime, if it has a try left.
	resendTime = 15 * time.Second
	// So near to a change of master, a minion's request may be under the key of either.
	overlapTime = time.Minute
	// A session key lasts a day, and a minion in use signs in at least that often.
	forgetTime = 48 * time.Hour
)

// keyHolders knows which master's session key each minion of a pool holds.
type keyHolders struct {
	mu      sync.Mutex
	minions map[minion]heldKey
}

// minion is who sent a request. Before protocol 3 only its address tells.
type minion struct {
	id      string // as report.Text writes it
	address netip.Addr
}

func minionOf(id string, version int, address netip.Addr) minion {
	if version < 3 {
		id = ""
	}
	return minion{report.Text(id), address}
}

type heldKey struct {
	master, former string
	since          int64 // Unix nanoseconds, as is signedIn
	signedIn       int64
}

// accepted notes that a master has signed a minion in, or has read its request.
func (k *keyHolders) accepted(who minion, master string, signIn bool, now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	held := k.minions[who]
	if held.master != master {
		held.master, held.former, held.since = master, held.master, now.UnixNano()
	}
	if signIn {
		held.signedIn = now.UnixNano()
	}
	k.minions[who] = held
}

func (k *keyHolders) get(who minion) heldKey {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.minions[who]
}

func (k *keyHolders) forget(now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.minions, func(_ minion, held heldKey) bool {
		return now.Sub(time.Unix(0, max(held.since, held.signedIn))) > forgetTime
	})
}

// readers returns the masters that may be able to read a request, the likelier first, leaving out one that could not.
func (held heldKey) readers(received time.Time, unable string) (first, second string) {
	first, second = held.master, held.former
	if after := received.Sub(time.Unix(0, held.since)); after > overlapTime {
		second = ""
	} else if after < 0 && second != "" {
		first, second = second, first
	}
	if second == unable {
		second = ""
	}
	if first == unable {
		first, second = second, ""
	}
	return first, second
}

func (r *request) minion() minion {
	return minionOf(r.MinionID, r.Version, r.client.peer.Address.Addr())
}

func (r *request) entry(unable string) *spool.Entry {
	e := &spool.Entry{Pool: r.Pool, MinionID: r.MinionID, Peer: r.client.peer.Address, Received: r.Received, Body: r.Body}
	e.Master, e.Other = r.client.server.keys.get(r.minion()).readers(r.Received, unable)
	return e
}

// save has the spool copy a request that is still under way. Its caller need not hold it.
func (r *request) save() {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Kind != report.KindEncrypted || r.copy != nil || r.settled {
		return
	}
	if r.copy = r.entry(""); r.copy.Master != "" {
		c.server.Spool.Copy(r.copy)
	}
}

// settle decides whether an encrypted request that has come to its end must still reach a master.
func (r *request) settle(res *master.Result, outcome report.Outcome) {
	if r.Kind != report.KindEncrypted {
		return
	}
	c, s := r.client, r.client.server
	c.mu.Lock()
	saved := r.copy
	r.settled = true
	c.mu.Unlock()

	var keep *spool.Entry
	switch {
	case outcome == report.BadLoad:
		if keep = r.entry(res.Master); keep.Master == "" {
			keep = nil // no master can read it
		}
	case res.Step != master.Replied && res.Step != master.Oversized && res.Step != master.Forgotten:
		keep = r.entry("")
	}
	if keep != nil && saved != nil && keep.Master == saved.Master && keep.Other == saved.Other {
		keep, saved = saved, nil
	}
	if told := !res.Late && (outcome == report.BadLoad || outcome == report.MasterLost); keep != nil && told {
		s.Spool.Keep(keep, resendTime)
		c.mu.Lock()
		c.awaited = &resend{entry: keep, id: r.MinionID, size: len(r.Body), told: time.Now(), oneOfMany: c.awaited != nil}
		c.mu.Unlock()
	} else if keep != nil {
		s.Spool.Keep(keep, 0)
	}
	if saved != nil {
		s.Spool.Discard(saved)
	}
}

// resend is the request that a minion was last told to send again.
type resend struct {
	entry     *spool.Entry
	id        string
	size      int
	told      time.Time
	oneOfMany bool // others were told too, so there is no knowing which is sent again
}

// resends reports whether r, the very next encrypted request of its connection,
// is that one: its minion has signed in since, and it has the same length.
func (r *request) resends(awaited *resend) bool {
	return !awaited.oneOfMany && len(r.Body) == awaited.size && r.MinionID == awaited.id &&
		r.client.server.keys.get(r.minion()).signedIn >= awaited.told.UnixNano()
}
