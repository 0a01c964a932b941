package request

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	// So near to a change of master, a minion's request may be under the key of either.
	overlapTime = time.Minute
	// A session key lasts a day, and a minion in use signs in at least that often.
	forgetTime = 48 * time.Hour
	// A request can be unanswered while its minion changes master several times.
	maxTenures = 8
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

// heldKey is whose keys a minion has held of late. Its times are Unix nanoseconds.
type heldKey struct {
	tenures  []tenure // the latest first; replaced, and never changed
	signedIn int64
	channel  *channel // nil unless its connections share one
}

type tenure struct {
	master string
	since  int64
}

// accepted notes that a master has signed a minion in, or has read its request.
func (k *keyHolders) accepted(who minion, master string, signIn bool, now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	held := k.minions[who]
	if len(held.tenures) == 0 || held.tenures[0].master != master {
		held.tenures = slices.Concat([]tenure{{master, now.UnixNano()}}, held.tenures[:min(len(held.tenures), maxTenures-1)])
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

// channel returns the one that a minion's connections share, or nil if no master has accepted that minion.
func (k *keyHolders) channel(who minion) *channel {
	k.mu.Lock()
	defer k.mu.Unlock()
	held, known := k.minions[who]
	if known && held.channel == nil {
		held.channel = &channel{kind: ofMinion}
		k.minions[who] = held
	}
	return held.channel
}

func (k *keyHolders) forget(now time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.minions, func(_ minion, held heldKey) bool {
		return now.Sub(time.Unix(0, max(held.tenures[0].since, held.signedIn))) > forgetTime
	})
}

// readers returns the masters that may be able to read a request, the likelier first, leaving out one that could not.
func (held heldKey) readers(received time.Time, unable string) (first, second string) {
	at := slices.IndexFunc(held.tenures, func(t tenure) bool { return t.since <= received.UnixNano() })
	if at < 0 {
		at = len(held.tenures)
	}
	// A minion may go on using a key for a moment after it got the next, and saltweir may learn of a key late.
	likely := []int{at, at - 1}
	if at < len(held.tenures) && received.Sub(time.Unix(0, held.tenures[at].since)) <= overlapTime {
		likely = []int{at, at + 1, at - 1}
	}
	for _, i := range likely {
		switch {
		case i < 0 || i >= len(held.tenures) || held.tenures[i].master == unable:
		case first == "":
			first = held.tenures[i].master
		case held.tenures[i].master != first:
			return first, held.tenures[i].master
		}
	}
	return first, ""
}
