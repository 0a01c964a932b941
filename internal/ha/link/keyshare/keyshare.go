// Package keyshare is saltweir's part in the masters' sharing of keys. It does no I/O, and reads no clock.
//
// A minion ignores a publish whose serial is no higher than the last that it saw under that AES key, and
// only saltweir knows whose publishes minions have seen. So it orders each master's epoch, the upper half
// of its serials, to be above every epoch that another master has been heard in. A standby is thus ready
// before it is needed. The masters' part is agreement.py, in the engine.
package keyshare

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

const (
	// lateFor outlasts the time for which the publishes of a master that was left are still delivered.
	lateFor = 3 * time.Second
	// An engine that is well is polled, and copies session keys, several times within slack.
	slack = 2 * time.Second
	// linkPatience is how long the engine of a master that is live is given to answer again, as after a thaw.
	linkPatience = 5 * time.Second
	// An epoch has 31 bits. These leave room above whatever the clock or an engine says.
	clockZero, mostByClock, mostReported = 1_700_000_000, 1 << 30, 3 << 29
)

// Book is what saltweir knows of its masters' keys. Its owner locks it.
type Book struct {
	masters map[string]*master
	pools   map[string]*pool
}

type pool struct {
	members  []*master
	active   *master // nil while none serves
	minions  bool
	unfit    string // why its masters may not share keys
	identity string
	floor    int64     // an epoch that minions may have seen, of a master that is not known
	authed   time.Time // the latest moment at which one of its minions may have got a new session key
}

type master struct {
	pool   *pool
	linked bool
	said   *engine.SharedKeys // nil unless it has share_keys
	heard  time.Time
	copied time.Time // as of when it has the active master's session keys
	ailing time.Time // since when it has named a problem

	ordered int64
	used    int64     // the highest epoch of its that minions may have seen
	busy    time.Time // when it last had minions
	// leads says that minions have heard it above all others, and no other since. Until Follow shows
	// that move, the master that they have left is still raised, although they no longer hear it.
	leads bool

	// gave is the generation that its minions hold, as of gaveAt. An auth that is later may have given them another.
	gave           string
	gaveAt, authed time.Time

	adrift time.Time // since when it has been live with no link; zero unless it is
}

// New returns an empty Book.
func New() *Book { return &Book{masters: map[string]*master{}, pools: map[string]*pool{}} }

func (m *master) generation() string {
	if m.said == nil {
		return ""
	}
	return m.said.Generation
}

func (m *master) reported() int64 {
	if m.said == nil {
		return 0
	}
	return m.said.Epoch
}

// epoch is the highest that it may be in.
func (m *master) epoch() int64 { return max(m.ordered, m.reported()) }

// isAudible reports whether minions would take its next publish for a new one.
func (m *master) isAudible() bool { return m.leads || m.reported() > m.pool.seenBesides(m) }

func (m *master) serves(now time.Time) { m.used, m.busy = max(m.used, m.epoch()), now }

// Follow takes in which masters the pools have, and which of them serve.
func (b *Book) Follow(status report.Status, now time.Time) {
	masters, pools := map[string]*master{}, map[string]*pool{}
	for _, s := range status.Pools {
		p := b.pools[s.Name]
		if p == nil {
			p = &pool{floor: epochAt(now), authed: now}
		}
		before := p.members
		pools[s.Name], *p = p, pool{minions: s.Subscribers > 0, floor: p.floor, authed: p.authed}
		if s.Policy != config.Failover {
			p.unfit = "its pool's policy is " + s.Policy + ", under which several masters publish at once"
		}
		for _, row := range s.Masters {
			m := b.masters[row.Address]
			if m == nil {
				m = &master{}
			}
			if other := masters[row.Address]; other != nil {
				m, p.unfit = other, "its pool has a master that another pool lists too"
				m.pool.unfit = p.unfit
			}
			masters[row.Address], m.pool, p.members = m, p, append(p.members, m)
			p.place(m, row, now)
		}
		for _, m := range before {
			if !slices.Contains(p.members, m) {
				p.floor = max(p.floor, m.used)
			}
		}
	}
	b.masters, b.pools = masters, pools
	for _, p := range pools {
		p.raise(now)
	}
}

func (p *pool) place(m *master, row report.MasterStatus, now time.Time) {
	if row.Identity != nil {
		p.identity = row.Identity.ID
	}
	if row.Active {
		p.active, m.gave, m.gaveAt = m, m.generation(), m.heard
	}
	m.leads = m.leads && row.Active
	if row.Active || row.Subscribers > 0 {
		m.serves(now)
	}
	if m.linked || !row.State.Live() {
		m.adrift = time.Time{}
	} else if m.adrift.IsZero() {
		m.adrift = now
	}
}

// epochAt stands for what minions saw before this saltweir had them. Epochs rise more slowly than it does.
func epochAt(now time.Time) int64 { return min(max(now.Unix()-clockZero, 0), mostByClock) }

// raise gives a new epoch to each master that needs one.
func (p *pool) raise(now time.Time) {
	if !p.minions {
		// Those that come may have been with the other host of a pair, and on any master.
		p.floor, p.authed = max(p.floor, epochAt(now)), now
		for _, m := range p.members {
			m.used = max(m.used, m.epoch())
		}
		return
	}
	if p.active == nil {
		return
	}
	p.raiseOne(p.active)
	p.active.serves(now)
	for _, m := range p.members {
		if p.standsBy(m, now) {
			p.raiseOne(m)
		}
	}
}

// raiseOne goes above the other standbys too, so that a second failover needs no new order.
func (p *pool) raiseOne(m *master) {
	if m.epoch() > p.seenBesides(m) {
		return
	}
	highest := p.seenBesides(m)
	for _, other := range p.members {
		highest = max(highest, other.epoch())
	}
	m.ordered = highest + 1
}

// seenBesides returns the highest epoch that minions may have seen from any master but m.
func (p *pool) seenBesides(m *master) int64 {
	seen := p.floor
	for _, other := range p.members {
		if other != m {
			seen = max(seen, other.used)
		}
	}
	return seen
}

// standsBy is false for a master whose publishes may still reach minions. A higher epoch would leave them deaf to the active one.
func (p *pool) standsBy(m *master, now time.Time) bool {
	return m != p.active && now.Sub(m.busy) >= lateFor
}

// isStranded reports whether minions would be deaf to a master after a failover, with no way to raise its serial.
// Its engine may not even run, so only another key on the active master is sure to help.
func (p *pool) isStranded(m *master, now time.Time) bool {
	return m != p.active && !m.linked && !m.adrift.IsZero() && now.Sub(m.adrift) >= linkPatience &&
		m.generation() == p.active.generation() && m.reported() <= p.seenBesides(m)
}

// Order returns what to tell a master's engine, or nil.
func (b *Book) Order(name string, now time.Time) *engine.KeysOrder {
	m := b.masters[name]
	if m == nil || m.generation() == "" {
		return nil
	}
	p := m.pool
	if !p.minions || p.active == nil || p.unfit != "" {
		return nil
	}
	order := &engine.KeysOrder{Active: m == p.active, Generation: p.active.generation(), Identity: p.identity}
	if (order.Active || p.standsBy(m, now)) && m.epoch() > p.seenBesides(m) {
		order.Epoch = m.epoch()
	}
	order.Rotate = order.Active && slices.ContainsFunc(p.members, func(other *master) bool { return p.isStranded(other, now) })
	return order
}

// Polled takes in an engine's answer. said is nil if its master does not have share_keys.
func (b *Book) Polled(name string, said *engine.SharedKeys, now time.Time) {
	m := b.masters[name]
	if m == nil {
		return
	}
	if said != nil && (said.Epoch < 0 || said.Epoch > mostReported) {
		said = &engine.SharedKeys{Problem: "its serial is out of range; restart salt-master there"}
	}
	if !m.linked {
		// It may have been restored from a snapshot of its memory, with serials that it has used since.
		m.pool.floor = max(m.pool.floor, m.used)
	}
	first := m.heard.IsZero()
	if m.linked, m.said, m.heard, m.copied = true, said, now, (time.Time{}); first {
		m.used = max(m.used, m.epoch())
	}
	if said != nil && said.SessionsBehind != nil {
		m.copied = now.Add(-time.Duration(min(max(*said.SessionsBehind, 0), 1e9) * float64(time.Second)))
	}
	if said == nil || said.Problem == "" {
		m.ailing = time.Time{}
	} else if m.ailing.IsZero() {
		m.ailing = now
	}
	if m == m.pool.active {
		m.gave, m.gaveAt = m.generation(), now
	}
	m.pool.raise(now)
}

// Unlinked says that a master's engine no longer answers.
func (b *Book) Unlinked(name string) {
	if m := b.masters[name]; m != nil {
		m.linked, m.leads = false, false
	}
}

// Rekeyed says that a master has restarted, or has rotated its AES key. A linked one is about to say so itself.
func (b *Book) Rekeyed(name string) {
	if m := b.masters[name]; m != nil && !m.linked && m.said != nil {
		m.said = &engine.SharedKeys{Epoch: m.said.Epoch}
	}
}

// Authed says that a master has just given a minion its keys.
func (b *Book) Authed(name string, now time.Time) {
	if m := b.masters[name]; m != nil {
		m.authed, m.pool.authed = now, now
	}
}

// Delivered says that minions have just got a master's publish. It makes up for a move that Follow has missed.
func (b *Book) Delivered(name string, now time.Time) {
	if m := b.masters[name]; m != nil {
		for _, member := range m.pool.members {
			member.leads = member == m && m.isAudible()
		}
		m.serves(now)
		m.pool.raise(now)
	}
}

// Shares reports whether minions that got their keys from one master are served by another with no new auth.
func (b *Book) Shares(from, to string) bool {
	old, next := b.masters[from], b.masters[to]
	return old != nil && next != nil && old.pool == next.pool && shares(old, next)
}

func shares(old, next *master) bool {
	return old.pool.unfit == "" && next.linked &&
		old.gave != "" && old.gave == next.generation() && old.authed.Sub(old.gaveAt) < slack &&
		next.isAudible() &&
		// A busy master falls behind in copying session keys, but has missed none unless a minion has authed meanwhile.
		(old.gaveAt.Sub(next.copied) < slack || next.copied.Sub(next.pool.authed) > slack)
}
