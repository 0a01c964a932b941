package readiness

import (
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// Survey is what is known of the standbys. Its JSON form is served at
// /api/v1/readiness, so its field names are a promise.
type Survey struct {
	Enabled  bool      `json:"enabled"`
	Standbys []Standby `json:"standbys"`
	// Checking says that a check which an operator has ordered is under way.
	Checking bool `json:"checking"`
	// Actives holds what is known of the masters that are no standbys.
	Actives []Standby `json:"-"`
}

// Standby is a master that could be given minions which it does not serve now.
// A pointer is nil while the answer is not known.
type Standby struct {
	Pool    string       `json:"pool"`
	Address string       `json:"address"`
	State   report.State `json:"state"`
	Ready   bool         `json:"ready"`   // it is live, and everything was checked and found right
	Drained bool         `json:"drained"` // by an operator, so it is not ready however fit it is
	Barred  bool         `json:"barred"`  // saltweir will not move to it by itself

	KeyMatches         *bool  `json:"key_matches"`
	KeyReason          string `json:"key_reason"`
	PublishPortMatches *bool  `json:"publish_port_matches"`

	Accepted    int      `json:"accepted"`
	Unchecked   int      `json:"unchecked"`
	NotAccepted []string `json:"not_accepted"` // minion ids, Rejected included
	Rejected    []string `json:"rejected"`
	// OldestCheck is when it gave the oldest of those acceptances. A key deleted since may have gone unseen.
	OldestCheck time.Time `json:"oldest_check,omitzero"`

	// Exact says that the row comes from the master's engine, and not from auths.
	Exact bool `json:"exact"`
	// CaughtUp, Warm and BehindSeconds are as in mirror.Master. They are nil in a pool that has no link.
	CaughtUp      *bool    `json:"caught_up"`
	Warm          *bool    `json:"warm"`
	BehindSeconds *float64 `json:"behind_seconds"`

	// Refusing holds the ids that are seen to refuse its key, if they are most of the pool's.
	Refusing []string `json:"-"`
}

// WrongKey reports whether minions are known, or taken, to refuse its key.
func (s Standby) WrongKey() bool { return s.KeyMatches != nil && !*s.KeyMatches }

// WrongPort reports whether it is known to tell minions another publish port than the pool's.
func (s Standby) WrongPort() bool { return s.PublishPortMatches != nil && !*s.PublishPortMatches }

// Behind reports whether its pool has a link, and it has not caught up.
func (s Standby) Behind() bool { return s.CaughtUp != nil && !*s.CaughtUp }

// Cold reports whether its pool has a link, and it is behind or in another way not warm.
func (s Standby) Cold() bool { return s.Behind() || s.Warm != nil && !*s.Warm }

// Unfit reports whether it is known to leave minions out, or to lack what they need.
func (s Standby) Unfit() bool {
	return s.Barred || s.Drained || s.WrongKey() || s.WrongPort() || s.Cold() || len(s.NotAccepted) > 0
}

// Each survey finds the pending minions that are due, so few need wait between two.
const maxPending = 256

// sync brings the pool's masters into line with the proxy's.
func (p *pool) sync(status report.PoolStatus, now time.Time) {
	p.round++
	p.linked = mirror.HasLink(status)
	for address, m := range p.masters {
		if !slices.ContainsFunc(status.Masters, func(s report.MasterStatus) bool { return s.Address == address && !s.Draining }) {
			m.gone = true
			m.rouse()
			delete(p.masters, address)
			for len(m.proved) > 0 {
				pop(&m.proved).leaveQueue(m)
			}
		}
	}
	p.inOrder = slices.DeleteFunc(p.inOrder, func(m *master) bool { return m.gone })
	for _, s := range status.Masters {
		if s.Draining {
			continue
		}
		m := p.master(s.Address)
		m.setState(s.State, now)
		m.active, m.pending = s.Active, nil
		p.readLink(m)
		m.usable = s.State.Live() && !s.Drained
		// Until a sign-in is seen, the active master's key is the best guess.
		if m.active && p.keys.Pinned == (key{}) && m.key.Seal != (seal{}) {
			p.pin(m)
		}
	}
	if active := slices.DeleteFunc(slices.Clone(p.inOrder), func(m *master) bool { return !m.active }); len(active) > 0 {
		p.serving = active
	}
}

// count adds one minion to a master's row.
func (p *pool) count(row *Standby, of *master, member roster.Member, connected bool, now time.Time) {
	var outcome report.Outcome
	var at time.Time
	m, known := p.minions.Peek(member.ID)
	if known {
		if m.lapsed(now) {
			m.signIn, p.held = nil, p.held-len(m.signIn)
		}
		m.listed, outcome, at = now, m.standing(of), m.answerOf(of).at
	}
	if p.linked {
		fingerprint, served := p.servedKey(member.ID, m)
		// An operator has most likely deleted a key that the active master lacks, unless it lacked it as a standby.
		_, lacked := slices.BinarySearch(of.lacked, member.ID)
		alone := of.active && !p.spread
		if !served && (!alone || !lacked) {
			if !alone && member.Present && p.unlisted(member.ID) {
				row.Unchecked++
			}
			return
		}
		if of.engine.Exact {
			if outcome, at = p.foresee(of, member.ID, fingerprint, m), of.engine.Heard; alone && !lacked {
				outcome = report.Accepted
			}
		}
	}
	switch outcome {
	case "":
		row.Unchecked++
	case report.Accepted:
		row.Accepted++
		if row.OldestCheck.IsZero() || at.Before(row.OldestCheck) {
			row.OldestCheck = at.UTC()
		}
	case report.Rejected:
		row.Rejected = append(row.Rejected, member.ID)
		row.NotAccepted = append(row.NotAccepted, member.ID)
	default:
		row.NotAccepted = append(row.NotAccepted, member.ID)
		if known && connected && len(of.pending) < maxPending && m.dueAsPending(of, now) {
			of.pending = append(of.pending, member.ID)
			of.rouse()
		}
	}
}

// grade completes a row whose minions have been counted.
func (p *pool) grade(row *Standby, of *master, wrongPort bool, now time.Time) report.Fitness {
	var verdict match
	verdict, row.KeyReason = p.judgeKey(of)
	if of.refused {
		verdict, row.KeyReason = differs, "most of them auth to it again and again, and make no request"
	}
	if verdict != unknown {
		row.KeyMatches = new(verdict == matches)
	}
	portKnown := of.accepted || of.engine.Up && of.engine.PublishPort != 0
	if wrongPort || portKnown {
		row.PublishPortMatches = new(!wrongPort)
	}
	// Only what minions do can bar the master that they are on.
	pinned, _ := compare(p.keys.Pinned, of.key)
	row.Barred = pinned == differs && !of.active && p.mayBar(of, now) || of.refused && p.hasOtherKey(of, now)
	p.remember(of, row.Barred)
	switch {
	case row.Barred:
		return report.WrongKey
	case verdict == differs, wrongPort, len(row.NotAccepted) > 0:
		return report.Unfit
	case verdict == unknown, !portKnown, row.Unchecked > 0:
		return report.Unchecked
	default:
		row.Ready = row.State.Live() && !row.Drained
		return report.Fit
	}
}

// mayBar is asked of a master whose key differs from the pinned one. A wrong
// bar cuts the fleet off, so any doubt speaks against it. Shards under spread
// may each have a key of their own.
func (p *pool) mayBar(m *master, now time.Time) bool {
	former, _ := compare(p.keys.Former, m.key)
	return p.keys.Proven && !p.spread && (former != matches || now.Unix() > p.keys.FormerUntil) && p.hasBetter(m)
}

// hasBetter reports whether a master other than m is worth waiting for. If none
// is, the fleet's key has been replaced, and barring every master would keep
// the minions from ever showing that they take the new one.
func (p *pool) hasBetter(m *master) bool {
	for _, other := range p.masters {
		verdict, _ := compare(p.keys.Pinned, other.key)
		if other != m && (verdict == matches || other.address == p.keys.Holder && (other.key.Seal == seal{} || other.key.Seal != m.key.Seal)) {
			return true
		}
	}
	return false
}

func (p *pool) remember(m *master, barred bool) {
	stored, was := p.keys.Barred[m.address]
	if barred == was && (!barred || stored == m.key.Seal) {
		return
	}
	next := map[string]seal{}
	maps.Copy(next, p.keys.Barred)
	maps.DeleteFunc(next, func(address string, _ seal) bool { return address == m.address || p.masters[address] == nil })
	if barred {
		next[m.address] = m.key.Seal
	}
	p.keys.Barred, p.unsaved = next, true
}
