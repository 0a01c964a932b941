package mirror

import (
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// maxKeys is for each master. Anyone can add a pending key, so those get half of the room at most.
const maxKeys = 250_000

// Key is a minion's key on a master. State is report.Accepted, Pending or Rejected, or empty if there is no key.
type Key struct {
	State       report.Outcome
	Fingerprint string
}

var keyStates = map[string]report.Outcome{"accepted": report.Accepted, "pending": report.Pending, "rejected": report.Rejected}

// keys are one master's, by id.
type keys struct {
	known      map[string]Key
	listing    map[string]Key    // what a new link has told so far; nil once that has replaced known
	deleted    map[string]string // the fingerprints that it had accepted, until it accepts that id again
	overflowed bool
}

// Key returns a minion's key on a master, as last heard. The id is as report.Text writes it.
func (t *Tracker) Key(address, id string) Key {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.master(address).keys.known[id]
}

// Deleted reports whether a master was seen to delete or reject this key, and has not accepted its id since.
func (t *Tracker) Deleted(id, fingerprint string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.masters {
		if was, ok := m.keys.deleted[id]; ok && was == fingerprint {
			return true
		}
	}
	return false
}

// DeletedAny is Deleted for whatever key the id had.
func (t *Tracker) DeletedAny(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.masters {
		if _, ok := m.keys.deleted[id]; ok {
			return true
		}
	}
	return false
}

func (k *keys) relist() {
	k.listing, k.overflowed = map[string]Key{}, false
	if k.deleted == nil {
		k.deleted = map[string]string{}
	}
}

// update reports whether known is now all of the master's keys.
func (k *keys) update(news []engine.Key, complete bool) bool {
	into := k.known
	if k.listing != nil {
		into = k.listing
	}
	for _, told := range news {
		id, key := text(told.ID, report.MaxText), Key{keyStates[told.State], text(told.Fingerprint, report.MaxText)}
		k.compare(id, into[id], key)
		delete(into, id)
		switch {
		case key.State == "", key.State == report.Pending && len(into) >= maxKeys/2:
		case len(into) >= maxKeys:
			k.overflowed = true
		default:
			into[id] = key
		}
	}
	if complete && k.listing != nil {
		for id, was := range k.known {
			k.compare(id, was, k.listing[id])
		}
		k.known, k.listing = k.listing, nil
	}
	return k.listing == nil && !k.overflowed
}

func (k *keys) compare(id string, was, is Key) {
	switch {
	case is.State == report.Accepted:
		delete(k.deleted, id)
	case was.State == report.Accepted:
		if len(k.deleted) >= maxKeys {
			for other := range k.deleted { // in a fleet whose hosts come and go, nearly all are long gone
				delete(k.deleted, other)
				break
			}
		}
		k.deleted[id] = was.Fingerprint
	}
}
