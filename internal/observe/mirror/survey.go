package mirror

import (
	"cmp"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

const (
	// An engine that is well is under 2 s behind, and its last poll is a moment old.
	caughtUpWithin = 3 * time.Second
	// A frozen master may pass for busy for three minutes. One whose engine is silent for longer is at work without it.
	frozenAtMost = 5 * time.Minute
	// Links that all break at once must not let a failback through to a cold master.
	engineMissedFor = time.Minute
)

// Survey is the state of the link. Its JSON form is served at /api/v1/link, so its field names are a promise.
type Survey struct {
	Pools []Pool `json:"pools"` // those that have a link
}

// Pool is a pool that has a link.
type Pool struct {
	Name    string   `json:"name"`
	Masters []Master `json:"masters"`
	// Disputes lists, by id, the keys that wait for an operator on any master. DisputeCount counts the unlisted too.
	Disputes     []Dispute `json:"disputes"`
	DisputeCount int       `json:"dispute_count"`
	// Group is Masters, followed by those of the other lanes that they mirror.
	Group []Master `json:"-"`
}

// Master is one master, as one pool sees it.
type Master struct {
	Address string   `json:"address"`
	Active  bool     `json:"active"`
	Link    string   `json:"link"`  // report.LinkUp or LinkDown
	Error   string   `json:"error"` // why it is down; empty until the first dial has ended
	Salt    string   `json:"salt"`
	Mirrors []string `json:"mirrors"`
	// CaughtUp says that it has all that the serving masters had a few seconds ago. Under spread, that is all other
	// live masters, and for a lane those that serve any lane of its Group.
	CaughtUp bool `json:"caught_up"`
	// BehindSeconds is nil if its link is down, or it has not caught up since its engine started.
	BehindSeconds *float64  `json:"behind_seconds"`
	Sources       []Source  `json:"sources"`
	Problems      []string  `json:"problems"`
	Disputes      []Dispute `json:"disputes"`

	// Warm says that it has caught up, mirrors the same kinds as the serving masters, and that no engine of these has a problem.
	Warm bool `json:"-"`
	// Follows holds the masters against which it is measured.
	Follows []string      `json:"-"`
	Grade   report.Mirror `json:"-"`
}

// Source is another master of the pool, as one whose state a master copies.
type Source struct {
	Address       string   `json:"address"`
	Connected     bool     `json:"connected"`
	BehindSeconds *float64 `json:"behind_seconds"`
	Problem       string   `json:"problem"`
}

// Dispute is a key on which no master follows another.
type Dispute struct {
	ID    string `json:"id"`
	Cause string `json:"cause"` // engine.Conflict or MassDeletion
}

// Pool returns false for a pool that has no link.
func (s Survey) Pool(name string) (Pool, bool) {
	for _, pool := range s.Pools {
		if pool.Name == name {
			return pool, true
		}
	}
	return Pool{}, false
}

// Master returns false for a master that is not in a pool with a link.
func (s Survey) Master(pool, address string) (Master, bool) {
	p, _ := s.Pool(pool)
	for _, m := range p.Masters {
		if m.Address == address {
			return m, true
		}
	}
	return Master{}, false
}

// HasLink reports whether a link is configured for the pool.
func HasLink(pool report.PoolStatus) bool {
	return len(pool.Masters) > 0 && (pool.Masters[0].Link == report.LinkUp || pool.Masters[0].Link == report.LinkDown)
}

// Group returns a pool with all the masters that its own mirror. For a lane, those of
// the other lanes with its key file follow its own, and each that serves any lane is active.
func Group(status report.Status, pool report.PoolStatus) report.PoolStatus {
	pool.Masters = slices.Clone(pool.Masters)
	for _, lane := range status.Pools {
		if pool.LinkGroup == "" || lane.LinkGroup != pool.LinkGroup {
			continue
		}
		for _, m := range lane.Masters {
			if i := slices.IndexFunc(pool.Masters, func(have report.MasterStatus) bool { return have.Address == m.Address }); i < 0 {
				pool.Masters = append(pool.Masters, m)
			} else if m.Active {
				pool.Masters[i].Active = true
			}
		}
	}
	return pool
}

// Survey measures each master against those that serve.
func (t *Tracker) Survey(status report.Status, now time.Time) Survey {
	t.mu.Lock()
	defer t.mu.Unlock()
	survey := Survey{Pools: []Pool{}}
	for _, pool := range status.Pools {
		if HasLink(pool) {
			survey.Pools = append(survey.Pools, t.surveyPool(Group(status, pool), pool.Masters, now))
		}
	}
	return survey
}

func (t *Tracker) surveyPool(status report.PoolStatus, own []report.MasterStatus, now time.Time) Pool {
	pool := Pool{Name: status.Name, Disputes: []Dispute{}}
	serving := t.servingOf(status)
	anyEngine := slices.ContainsFunc(status.Masters, func(s report.MasterStatus) bool {
		m := t.master(s.Address)
		return m.Up || now.Sub(m.Heard) < engineMissedFor
	})
	for i, s := range status.Masters {
		m := t.master(s.Address)
		row := m.describe(s, status.Masters, now)
		t.measure(&row, m, serving, now)
		// Before the first choice of a master, a grade would only say which was dialled first.
		if !anyEngine || len(t.serving[status.Name]) == 0 {
			row.Grade = report.MirrorOff
		}
		if pool.Group = append(pool.Group, row); i >= len(own) {
			continue
		}
		row.Active = own[i].Active
		pool.Masters, pool.Disputes = append(pool.Masters, row), append(pool.Disputes, m.disputes...)
		pool.DisputeCount = max(pool.DisputeCount, m.disputeCount)
	}
	slices.SortFunc(pool.Disputes, func(a, b Dispute) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Cause, b.Cause)) })
	pool.Disputes = slices.Compact(pool.Disputes)
	pool.DisputeCount = max(pool.DisputeCount, len(pool.Disputes))
	return pool
}

// servingOf returns the masters whose state the others need. While none serves, those are the last that did.
func (t *Tracker) servingOf(status report.PoolStatus) (serving []report.MasterStatus) {
	if slices.ContainsFunc(status.Masters, func(s report.MasterStatus) bool { return s.Active }) {
		t.serving[status.Name] = nil
		for _, s := range status.Masters {
			if s.Active || status.Policy == config.Spread && s.State.Live() {
				t.serving[status.Name] = append(t.serving[status.Name], s.Address)
			}
		}
	}
	for _, s := range status.Masters {
		if slices.Contains(t.serving[status.Name], s.Address) {
			serving = append(serving, s)
		}
	}
	return serving
}

func (m *master) describe(s report.MasterStatus, all []report.MasterStatus, now time.Time) Master {
	row := Master{
		Address: s.Address, Active: s.Active, Link: report.LinkDown, Error: m.failure, Salt: m.salt, Sources: []Source{},
		Mirrors: append([]string{}, m.mirrors...), Problems: append([]string{}, m.problems...), Disputes: append([]Dispute{}, m.disputes...),
	}
	if m.Up {
		row.Link = report.LinkUp
	}
	for _, peer := range all {
		if from, ok := m.sources[peer.Address]; ok {
			row.Sources = append(row.Sources, Source{peer.Address, from.connected, secondsSince(from.asOf, now), from.problem})
		}
	}
	return row
}

// measure says how far behind the serving masters m is. Its grade goes by when their engines were last
// heard and not by now, so that it holds through the time that it takes to find a master dead.
func (t *Tracker) measure(row *Master, m *master, serving []report.MasterStatus, now time.Time) {
	if row.Grade = report.MirrorCold; !m.Up || len(serving) == 0 {
		return
	}
	asOf, current, copying, able, readable := now, true, true, len(m.problems) == 0, true
	row.CaughtUp = true
	for _, s := range serving {
		if s.Address == row.Address {
			continue
		}
		peer, from := t.master(s.Address), m.sources[s.Address]
		if !peer.Heard.IsZero() && len(peer.mirrors)+len(m.mirrors) == 0 {
			continue // as in a cluster, there is nothing to be behind with
		}
		row.Follows = append(row.Follows, s.Address)
		if from.asOf.Before(asOf) {
			asOf = from.asOf
		}
		latest := now
		if !s.State.Live() {
			latest = peer.Heard
		}
		heard := !peer.Heard.IsZero() && latest.Sub(peer.Heard) < frozenAtMost
		row.CaughtUp = row.CaughtUp && heard && latest.Sub(from.asOf) < caughtUpWithin
		current = current && heard && peer.Heard.Sub(from.asOf) < caughtUpWithin
		copying = copying && heard && from.problem == ""
		able, readable = able && slices.Equal(peer.mirrors, m.mirrors), readable && len(peer.problems) == 0
	}
	row.BehindSeconds, row.Warm = secondsSince(asOf, now), row.CaughtUp && copying && able && readable
	switch {
	case !able:
	case current && row.Warm:
		row.Grade = report.MirrorCurrent
	case current:
		row.Grade = report.MirrorWasCurrent
	case copying:
		row.Grade = report.MirrorCatchingUp
	}
}

func secondsSince(then, now time.Time) *float64 {
	if then.IsZero() {
		return nil
	}
	return new(float64(max(now.Sub(then), 0).Milliseconds()) / 1000)
}
