package keyshare

import (
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
)

// Handover is a Book, by pool. Without it the next process could not say which keys
// the minions of a master hold if that died before its first poll. Its tags are a promise.
type Handover map[string]poolRecord

type poolRecord struct {
	Masters  map[string]masterRecord `json:"masters"`
	Active   string                  `json:"active"`
	Minions  bool                    `json:"minions"`
	Unfit    string                  `json:"unfit"`
	Identity string                  `json:"identity"`
	Floor    int64                   `json:"floor"`
}

type masterRecord struct {
	Linked  bool               `json:"linked"`
	Said    *engine.SharedKeys `json:"said"`
	Heard   time.Time          `json:"heard"`
	Copied  time.Time          `json:"copied"`
	Ailing  time.Time          `json:"ailing"`
	Ordered int64              `json:"ordered"`
	Used    int64              `json:"used"`
	Busy    time.Time          `json:"busy"`
	Gave    string             `json:"gave"`
	GaveAt  time.Time          `json:"gave_at"`
	Authed  time.Time          `json:"authed"`
}

// Handover returns all that b knows.
func (b *Book) Handover() Handover {
	h := Handover{}
	for poolName, p := range b.pools {
		r := poolRecord{Masters: map[string]masterRecord{}, Minions: p.minions, Unfit: p.unfit, Identity: p.identity, Floor: p.floor}
		for name, m := range b.masters {
			if m.pool == p {
				r.Masters[name] = masterRecord{m.linked, m.said, m.heard, m.copied, m.ailing, m.ordered, m.used, m.busy, m.gave, m.gaveAt, m.authed}
			}
			if m == p.active {
				r.Active = name
			}
		}
		h[poolName] = r
	}
	return h
}

// Inherit fills an empty Book.
func (b *Book) Inherit(h Handover) {
	for poolName, r := range h {
		p := &pool{minions: r.Minions, unfit: r.Unfit, identity: r.Identity, floor: r.Floor}
		for name, m := range r.Masters {
			b.masters[name] = &master{
				pool: p, linked: m.Linked, said: m.Said, heard: m.Heard, copied: m.Copied, ailing: m.Ailing,
				ordered: m.Ordered, used: m.Used, busy: m.Busy, gave: m.Gave, gaveAt: m.GaveAt, authed: m.Authed,
			}
			if m.Heard.After(p.authed) {
				p.authed = m.Heard
			}
			if p.members = append(p.members, b.masters[name]); name == r.Active {
				p.active = b.masters[name]
			}
		}
		b.pools[poolName] = p
	}
}
