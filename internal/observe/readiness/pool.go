package readiness

import (
	"math"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

const (
	// A sign-in with a 4096-bit key takes about 1.5 KB.
	maxSignIn = 16 << 10
	// What a pool may hold, counting minionCost for each minion besides its sign-in.
	maxHeld    = 256 << 20
	minionCost = 400
	// More proofs than this would go stale before their turn.
	maxProved = 4096
	// Salt rotates its AES key daily, so every minion in use signs in within a day.
	day = 25 * time.Hour
)

// pool holds the decisions for one pool. It does no I/O, and Checker.mu guards it.
type pool struct {
	spread   bool
	interval time.Duration
	masters  map[string]*master
	inOrder  []*master // the same, for the loop that every request runs
	minions  *simplelru.LRU[string, *minion]
	held     int
	keys     poolKeys
	unsaved  bool
	round    uint32    // it rises whenever a master may have changed; it starts at 1
	vouched  time.Time // when an operator's order last caused a question

	link    *mirror.Tracker
	linked  bool      // the pool has a link
	serving []*master // those that are active, or that were last
}

// poolKeys is a pool's record in the state file.
type poolKeys struct {
	Pinned key             `json:"pinned"`           // the key that minions trust
	Holder string          `json:"holder"`           // the master on which they were seen to
	Barred map[string]seal `json:"barred,omitempty"` // the masters graded WrongKey; replaced, never changed
	// Proven says that a minion has made a request under Pinned. Until then it is
	// a guess, and bars no master.
	Proven bool `json:"proven,omitempty"`
	// Former is the proven key before Pinned. One new minion is enough to change
	// Pinned, so until FormerUntil (Unix time) the rest may well trust this one.
	Former      key   `json:"former"`
	FormerUntil int64 `json:"former_until,omitempty"`
}

type master struct {
	address string
	state   report.State
	active  bool
	usable  bool // it is live, and not drained
	gone    bool // it has left the pool
	life    int  // it rises whenever the master may have restarted

	cameUp time.Time     // when it was last seen to become live
	engine mirror.Engine // as of this survey
	lacked []string      // the sorted ids that it did not accept at the last survey

	key        key
	keyChecked time.Time // zero until it has answered the key check in this life
	accepted   bool      // it has shown its publish port in this life
	// toldWrongPort says that it showed a wrong one to the other host of a pair, and none here since.
	toldWrongPort bool

	doubts  map[string]doubt // by id, in this life
	doubted time.Time        // when one of them last signed in
	refused bool             // most minions refuse its key
	ordered time.Time        // when an operator last had it checked afresh

	vouch   []string  // ids of its own minions to ask it about, at that order
	proved  []*minion // those to ask about, the freshest proof last
	pending []string  // ids to ask about when none is proved
	wake    chan struct{}
}

func newPool(cfg config.Pool, opts Options, keys poolKeys) *pool {
	p := &pool{
		spread: cfg.Policy == config.Spread, interval: opts.Interval, masters: map[string]*master{}, keys: keys, round: 1,
		link: opts.Link, linked: cfg.Link != nil,
	}
	p.minions, _ = simplelru.NewLRU(math.MaxInt, func(_ string, m *minion) { // it fails only for a size below 1
		m.signIn, p.held = nil, p.held-minionCost-len(m.signIn) // so that no master is asked about it
	})
	return p
}

func (p *pool) master(address string) *master {
	m := p.masters[address]
	if m == nil {
		m = &master{
			address: address, state: report.Unknown, key: key{Seal: p.keys.Barred[address]},
			doubts: map[string]doubt{}, wake: make(chan struct{}, 1),
		}
		p.masters[address], p.inOrder = m, append(p.inOrder, m)
	}
	return m
}

func (m *master) rouse() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// mayHaveRestarted forgets what a restart can change. The seal stays until the
// key check replaces it, so that a wrong key is not forgiven meanwhile.
func (m *master) mayHaveRestarted() {
	m.life++
	clear(m.doubts)
	m.key, m.keyChecked, m.accepted, m.toldWrongPort = key{Seal: m.key.Seal}, time.Time{}, false, false
	m.rouse()
}

func (m *master) setState(s report.State, now time.Time) {
	if s.Live() && !m.state.Live() {
		m.cameUp = now
	}
	m.state = s
}

func (p *pool) health(e *report.Health, now time.Time) {
	m := p.master(e.Master)
	m.setState(e.State, now)
	p.round++
	if e.State == report.Down || e.Previous == report.Down {
		m.mayHaveRestarted()
	}
}

func (p *pool) rekeyed(e *report.Rekey) {
	p.master(e.Master).mayHaveRestarted()
	p.round++
}

func (p *pool) request(e *report.Request, id string, now time.Time) {
	by := p.masters[e.Master]
	if by == nil {
		return
	}
	m, known := p.minions.Peek(id)
	if e.Kind == report.KindSignIn {
		p.doubt(id, m, by, e.Outcome, now)
		sameKey := known && m.fingerprint == e.Fingerprint.Body
		switch {
		case e.Outcome == report.Accepted && !sameKey:
			p.minions.Remove(id)
			p.minions.Add(id, &minion{id: id, fingerprint: e.Fingerprint.Body, version: e.Version})
			p.hold(minionCost)
		case e.Outcome == report.Accepted:
			m.version = e.Version
		case (e.Outcome == report.Pending || e.Outcome == report.Rejected) && sameKey:
			p.minions.Remove(id)
		}
		return
	}
	if e.Outcome == report.OK && (e.Kind == report.KindEncrypted || e.Kind == report.KindPillar) {
		p.trusted(by, now)
		by.took(id, m)
	}
	switch {
	case !known || e.Version < 3:
	case e.Verified && m.lapsed(now):
		m.signIn, p.held = nil, p.held-len(m.signIn)
		m.record(answer{master: by, life: by.life, outcome: report.Accepted, at: now})
	case e.Verified:
		// The master looked at the key before it began work, which may have been long.
		p.proveByRequest(m, by, e.Received.Add(e.QueueTime), now)
	case e.Outcome == report.BadLoad:
		m.provedAt = time.Time{}
	}
}

func (p *pool) admitted(e *report.Admitted, id string, now time.Time) {
	by := p.master(e.Master)
	by.showed(e.MasterKey)
	p.guess(by)
	m, known := p.minions.Get(id) // keeps it from being the oldest
	if !known || len(e.SignIn) > maxSignIn {
		return
	}
	grown := len(e.SignIn) - len(m.signIn)
	m.signIn, m.signedIn, m.listed = e.SignIn, now, time.Time{}
	m.sha1 = p.linked && usesSHA1(e.SignIn)
	p.prove(m, by, e.Time, now)
	p.hold(grown)
}

// guess pins the key that a serving master has shown, unless more is known.
func (p *pool) guess(by *master) {
	if pinned := p.keys.Pinned; pinned.Fingerprint == "" && (pinned.Seal == seal{} || pinned.Seal == by.key.Seal) {
		p.pin(by)
	}
}

func (m *master) showed(k report.MasterKey) {
	// Every reply brings a copy of the fingerprint, and minions are to share one.
	if m.key.Fingerprint != k.Fingerprint.Body {
		m.key.Fingerprint = k.Fingerprint.Body
	}
	m.key.Signed, m.accepted, m.toldWrongPort = k.Signed, true, false
}

// hold makes room. A minion that has made a request gets a second chance, which
// spares each request the cost of moving its minion to the front.
func (p *pool) hold(bytes int) {
	for p.held += bytes; p.held > maxHeld; {
		if id, m, _ := p.minions.GetOldest(); m.used {
			m.used = false
			p.minions.Get(id)
		} else {
			p.minions.Remove(id)
		}
	}
}

// proveByRequest goes over the masters only once a second for a busy minion,
// unless they, or their answers about it, have changed meanwhile.
func (p *pool) proveByRequest(m *minion, by *master, at, now time.Time) {
	if m.round != p.round || m.provedBy != by || m.provedAt.Unix() != at.Unix() {
		p.prove(m, by, at, now)
	} else if at.After(m.provedAt) {
		m.provedAt = at
	}
	m.round, m.used = p.round, true
}

func (p *pool) prove(m *minion, by *master, at, now time.Time) {
	if at.After(m.provedAt) {
		m.provedAt, m.provedBy = at, by
	}
	m.record(answer{master: by, life: by.life, outcome: report.Accepted, at: now})
	for _, other := range p.inOrder {
		// One that is down but answers has only its publish port closed, which a check explains.
		away := other.state == report.Down && other.keyChecked.IsZero()
		if !away && !other.engine.Up && !slices.Contains(m.queuedAt, other) && m.dueOnProof(other, now, p.interval) {
			other.enqueue(m)
		}
	}
}

func (m *master) enqueue(proved *minion) {
	if len(m.proved) == maxProved {
		m.proved[0].leaveQueue(m)
		m.proved = m.proved[1:]
	}
	m.proved, proved.queuedAt = append(m.proved, proved), append(proved.queuedAt, m)
	m.rouse()
}

// trusted notes that minions use a master's AES key, so that they took its key
// pair. A sign-in that it accepted is not enough: the minion may have refused the reply.
func (p *pool) trusted(by *master, now time.Time) {
	// Shards may each have a key of their own; one of them must be the measure.
	if holder := p.masters[p.keys.Holder]; p.spread && holder != nil && holder != by {
		return
	}
	pinned, sealed := p.keys.Pinned, !by.keyChecked.IsZero() && by.key.Seal != seal{}
	same := sealed && by.key.Seal == pinned.Seal || by.key.Fingerprint != "" && by.key.Fingerprint == pinned.Fingerprint
	switch {
	case by.key.Fingerprint == "" && (!sealed || pinned.Seal == seal{} && pinned.Fingerprint != ""):
		return // there is no telling whether its key is the pinned one
	case !same && p.keys.Proven:
		p.keys.Former, p.keys.FormerUntil = pinned, now.Add(day).Unix()
	}
	if !same || by.key.Fingerprint != "" {
		p.pin(by)
	}
	if !p.keys.Proven {
		p.keys.Proven, p.unsaved = true, true
	}
}

func (p *pool) pin(m *master) {
	k := m.key
	if m.keyChecked.IsZero() {
		k.Seal = seal{}
	}
	if (k.Seal == seal{}) && k.Fingerprint == p.keys.Pinned.Fingerprint {
		k.Seal = p.keys.Pinned.Seal
	}
	if k != p.keys.Pinned || m.address != p.keys.Holder {
		p.keys.Pinned, p.keys.Holder, p.unsaved = k, m.address, true
	}
}

// question is one sign-in to send to a master.
type question struct {
	minion   *minion // nil for the key check
	vouches  string  // its id, if the answer is to be proof for the other masters
	signIn   []byte  // nil if the master's engine has given the answer
	life     int
	deadline time.Time
}

// next returns what a master should be asked now, if anything.
func (p *pool) next(to *master, now time.Time) (question, bool) {
	if len(p.masters) < 2 {
		return question{}, false
	}
	q := question{life: to.life, deadline: now.Add(sendWithin)}
	if to.keyChecked.IsZero() || to.keyChecked.Before(to.ordered) || now.Sub(to.keyChecked) >= p.interval {
		q.signIn = envelope.KeyCheck()
		return q, true
	}
	replays := p.replaysTo(to, now)
	for len(to.proved) > 0 {
		m := pop(&to.proved)
		if m.leaveQueue(to); replays && m.dueOnProof(to, now, p.interval) && !p.seenDeleted(m) {
			q.minion, q.signIn, q.deadline = m, m.signIn, m.provedAt.Add(sendWithin)
			return q, true
		}
	}
	if q.vouches, q.minion = p.nextToVouch(to, now); q.minion != nil {
		if replays {
			q.signIn = q.minion.signIn
		} else if key := p.link.Key(to.address, q.vouches); p.link.Engine(to.address).Exact &&
			key == (mirror.Key{State: report.Accepted, Fingerprint: q.minion.fingerprint}) {
			p.prove(q.minion, to, now, now)
		}
		return q, true
	}
	for replays && len(to.pending) > 0 {
		if m, ok := p.minions.Peek(pop(&to.pending)); ok && m.dueAsPending(to, now) && !p.seenDeleted(m) {
			q.minion, q.signIn = m, m.signIn
			return q, true
		}
	}
	return question{}, false
}

func pop[T any](stack *[]T) T {
	last := len(*stack) - 1
	top := (*stack)[last]
	*stack = slices.Delete(*stack, last, last+1)
	return top
}

// answered takes in a master's reply to q.
func (p *pool) answered(by *master, q question, a report.Answer, now time.Time) {
	if q.life != by.life {
		return
	}
	if q.minion == nil {
		if by.keyChecked = now; a.SignatureDigest == "" {
			by.key.Seal = seal{}
			return
		}
		by.key.Seal = sealOf(a)
		if by.key.Fingerprint != "" && by.key.Fingerprint == p.keys.Pinned.Fingerprint && by.key.Seal != p.keys.Pinned.Seal {
			p.keys.Pinned.Seal, p.unsaved = by.key.Seal, true
		}
		return
	}
	if a.Outcome == report.Accepted {
		by.showed(a.MasterKey)
	}
	switch current, _ := p.minions.Peek(q.vouches); {
	case q.vouches == "":
		q.minion.record(answer{master: by, life: by.life, outcome: a.Outcome, at: now})
	case current != q.minion: // it has changed its key meanwhile
	case a.Outcome == report.Accepted:
		p.prove(q.minion, by, q.deadline.Add(-sendWithin), now)
	case a.Outcome == report.Pending || a.Outcome == report.Rejected:
		p.minions.Remove(q.vouches)
	}
}
