package readiness

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Copy is what one host of a pair tells the other of its checks, by pool. It holds no sign-in.
type Copy map[string]poolCopy

type poolCopy struct {
	Keys    poolKeys              `json:"keys"`
	Masters map[string]masterCopy `json:"masters"` // those that have accepted a sign-in in this life
	Minions map[string]minionCopy `json:"minions"`
}

type masterCopy struct {
	Key       key  `json:"key"`
	WrongPort bool `json:"wrong_port,omitempty"`
}

type minionCopy struct {
	Fingerprint string                `json:"fingerprint"`
	Version     int                   `json:"version"`
	SHA1        bool                  `json:"sha1,omitempty"`
	Answers     map[string]answerCopy `json:"answers"` // by master
}

type answerCopy struct {
	Outcome report.Outcome `json:"outcome"`
	At      time.Time      `json:"at"`
}

// Copy returns what is known of the masters, and of their answers to these minions.
func (c *Checker) Copy(status report.Status, ids []string) Copy {
	all := Copy{}
	for _, s := range status.Pools {
		known := poolCopy{Masters: map[string]masterCopy{}, Minions: map[string]minionCopy{}}
		c.in(s.Name, func(p *pool) {
			known.Keys = p.keys
			for _, ms := range s.Masters {
				if m := p.masters[ms.Address]; m != nil && m.accepted {
					known.Masters[m.address] = masterCopy{m.key, ms.WrongPublishPort != "" || m.toldWrongPort}
				}
			}
		})
		for part := range slices.Chunk(ids, chunk) {
			c.in(s.Name, func(p *pool) {
				for _, id := range part {
					if m, ok := p.minions.Peek(id); ok {
						known.Minions[id] = m.copy()
					}
				}
			})
		}
		all[s.Name] = known
	}
	return all
}

func (m *minion) copy() minionCopy {
	answers := map[string]answerCopy{}
	for _, a := range m.answers {
		if outcome := m.standing(a.master); outcome != "" {
			answers[a.master.address] = answerCopy{outcome, a.at}
		}
	}
	return minionCopy{m.fingerprint, m.version, m.sha1, answers}
}

// Adopt takes the other host's word for these pools. An acceptance lapses
// as one of this host's own does, when its master may have restarted.
func (c *Checker) Adopt(all Copy, pools []string) {
	for _, name := range pools {
		known := all[name]
		c.in(name, func(p *pool) { p.adoptKeys(known) })
		for id, theirs := range known.Minions {
			c.in(name, func(p *pool) { p.adopt(id, theirs) })
		}
	}
}

func (p *pool) adoptKeys(known poolCopy) {
	if k, own := known.Keys, p.keys; k.Proven && (!own.Proven || k.Pinned != own.Pinned || k.Holder != own.Holder || k.Former != own.Former) {
		k.Barred = own.Barred
		p.keys, p.unsaved = k, true
	}
	for address, theirs := range known.Masters {
		// This host's own key check shows whether that is still the key which the master has.
		if m := p.masters[address]; m != nil && !m.keyChecked.IsZero() && m.key.Seal == theirs.Key.Seal {
			m.key, m.accepted, m.toldWrongPort = theirs.Key, true, theirs.WrongPort
		}
	}
}

func (p *pool) adopt(id string, theirs minionCopy) {
	m, ok := p.minions.Peek(id)
	if !ok || m.fingerprint != theirs.Fingerprint {
		m = &minion{id: id, fingerprint: theirs.Fingerprint}
		p.minions.Remove(id)
		p.minions.Add(id, m)
		p.hold(minionCost)
	}
	m.version, m.sha1, m.answers = theirs.Version, theirs.SHA1, nil
	for address, a := range theirs.Answers {
		if by := p.masters[address]; by != nil {
			m.record(answer{master: by, life: by.life, outcome: a.Outcome, at: a.At})
		}
	}
}
