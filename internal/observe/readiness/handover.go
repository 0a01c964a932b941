package readiness

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Handover is what a Checker has learnt, by pool. No minion signs in at an upgrade, so
// without it every standby would be unchecked for up to a day. Its tags are a promise.
type Handover map[string]poolRecord

type poolRecord struct {
	Masters []masterRecord `json:"masters"`
	Minions []minionRecord `json:"minions"` // the oldest first
}

type masterRecord struct {
	Address    string                 `json:"address"`
	State      report.State           `json:"state"`
	Life       int                    `json:"life"`
	CameUp     time.Time              `json:"came_up"`
	Lacked     []string               `json:"lacked"`
	Key        key                    `json:"key"`
	KeyChecked time.Time              `json:"key_checked"`
	Accepted   bool                   `json:"accepted"`
	Doubts     map[string]doubtRecord `json:"doubts"`
	Doubted    time.Time              `json:"doubted"`
	Ordered    time.Time              `json:"ordered"`
}

type doubtRecord struct {
	First    time.Time `json:"first"`
	Again    time.Time `json:"again"`
	Admitted bool      `json:"admitted"`
}

type minionRecord struct {
	ID          string         `json:"id"`
	Fingerprint string         `json:"fingerprint"`
	Version     int            `json:"version"`
	SHA1        bool           `json:"sha1"`
	SignIn      []byte         `json:"sign_in"`
	SignedIn    time.Time      `json:"signed_in"`
	ProvedAt    time.Time      `json:"proved_at"`
	ProvedBy    string         `json:"proved_by"`
	Took        string         `json:"took"`
	Listed      time.Time      `json:"listed"`
	Answers     []answerRecord `json:"answers"`
}

type answerRecord struct {
	Master  string         `json:"master"`
	Life    int            `json:"life"`
	Outcome report.Outcome `json:"outcome"`
	At      time.Time      `json:"at"`
	Since   time.Time      `json:"since"`
}

// Handover returns what the Checker knows now.
func (c *Checker) Handover() Handover {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := Handover{}
	for name, p := range c.pools {
		h[name] = p.writeDown()
	}
	return h
}

func (p *pool) writeDown() (r poolRecord) {
	for _, m := range p.inOrder {
		doubts := map[string]doubtRecord{}
		for id, d := range m.doubts {
			doubts[id] = doubtRecord{d.first, d.again, d.admitted}
		}
		r.Masters = append(r.Masters, masterRecord{m.address, m.state, m.life, m.cameUp, m.lacked, m.key, m.keyChecked, m.accepted, doubts, m.doubted, m.ordered})
	}
	// The next process has not seen a deletion, and could show that key to a standby.
	for _, m := range slices.DeleteFunc(p.minions.Values(), p.seenDeleted) {
		record := minionRecord{m.id, m.fingerprint, m.version, m.sha1, m.signIn, m.signedIn, m.provedAt, "", m.took, m.listed, nil}
		if m.provedBy != nil {
			record.ProvedBy = m.provedBy.address
		}
		for _, a := range m.answers {
			if !a.master.gone {
				record.Answers = append(record.Answers, answerRecord{a.master.address, a.life, a.outcome, a.at, a.since})
			}
		}
		r.Minions = append(r.Minions, record)
	}
	return r
}

// Inherit fills a Checker that is not yet in use.
func (c *Checker) Inherit(h Handover) {
	for name, r := range h {
		c.in(name, func(p *pool) { p.inherit(r) })
	}
}

func (p *pool) inherit(from poolRecord) {
	for _, r := range from.Masters {
		m := p.master(r.Address)
		m.state, m.life, m.cameUp, m.lacked, m.doubted, m.ordered = r.State, r.Life, r.CameUp, r.Lacked, r.Doubted, r.Ordered
		m.key, m.keyChecked, m.accepted = r.Key, r.KeyChecked, r.Accepted
		for id, d := range r.Doubts {
			m.doubts[id] = doubt{d.First, d.Again, d.Admitted}
		}
	}
	for _, r := range from.Minions {
		m := &minion{
			id: r.ID, fingerprint: r.Fingerprint, version: r.Version, sha1: r.SHA1, signIn: r.SignIn, signedIn: r.SignedIn,
			provedAt: r.ProvedAt, provedBy: p.masters[r.ProvedBy], took: r.Took, listed: r.Listed,
		}
		for _, a := range r.Answers {
			m.answers = append(m.answers, answer{p.master(a.Master), a.Life, a.Outcome, a.At, a.Since})
		}
		p.minions.Add(m.id, m)
		p.hold(minionCost + len(m.signIn))
	}
}
