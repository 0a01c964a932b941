// Package master is one Salt master: its health, saltweir's subscription to it,
// its connections, and its requests, waiting and in flight.
package master

import (
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/health"
	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/reporter"
	"github.com/saltweir/saltweir/proxy/internal/transport"
	"github.com/saltweir/saltweir/report"
)

const rotated = "it has rotated its AES key"

// State is what is known of a master at one moment. It never changes.
type State struct {
	health.Verdict
	Verdicts  int       // how many were news
	Since     time.Time // in its state
	LiveSince time.Time
	LastSeen  time.Time // alive, before it last went down
	LastFault string    // why it did
	Falls     int       // how often it has gone down
	Restarts  int       // how often its publish port has been reconnected
	// PublishPort is where its accepted sign-ins have sent minions since it came up; nil if there was none.
	PublishPort *int
}

// Live reports whether the master may be sent traffic.
func (s *State) Live() bool { return s.State.Live() }

// User is a pool's use of a master. Its functions are called with no lock of the master's held.
type User struct {
	Pool     string
	Host     string // by which it names the master
	Limits   Limits
	Audience Audience
	// Changed says that the master has a new State.
	Changed func(*Master)
	// Needs reports whether no other master can stand in for this one.
	Needs func(*Master) bool
	// CanLeave reports whether its minions would be better off elsewhere, given the master's fault.
	CanLeave func(*Master, report.Fault) bool
	// Minions returns how many of its subscribers the master has.
	Minions func(*Master) int
}

// Audience is told what concerns a master's subscribers.
type Audience interface {
	// Deliver takes a message from saltweir's own subscription.
	Deliver(*Master, Publish)
	// Rekeyed says that the master's minions must auth again.
	Rekeyed(*Master)
	// KeyChecked says that a sign-in of saltweir's identity has ended, and whether it has learnt a key.
	KeyChecked(m *Master, learnt bool)
}

// Master is one Salt master. However many pools use it, it is probed once and has one Queue.
type Master struct {
	Name     string // the address of its request port
	Queue    *Queue
	Identity *Identity // nil unless saltweir has one

	target    transport.Target
	reporter  *reporter.Reporter
	monitor   *health.Monitor
	state     atomic.Pointer[State]
	users     atomic.Pointer[[]User]
	service   service
	published atomic.Pointer[time.Time] // when it last did
	echoed    atomic.Pointer[time.Time] // when the last echo that it answered was sent
	gate      *netio.Gate
	engines   Engines

	requestProbe, publishProbe atomic.Pointer[probe] // the latest
	inherited                  bool
	refused                    atomic.Bool               // the last dial of its request port was
	starting                   atomic.Pointer[time.Time] // until when it may be, since its port has only just opened
	inheritedLinks             []*link

	workerSilence    time.Duration
	showsCertificate bool      // saltweir does, to this master
	downSince        time.Time // in saltweir's last run; zero if it was not down

	rotating sync.Mutex // holds back other copies of a publish while its new key is acted on

	mu sync.Mutex // guards the rest, and a change of state
	// What accepted sign-ins show of its AES key, and of the one before.
	keyMark, oldKeyMark [sha256.Size]byte
	misconfigured       bool // its fault has been reported as one of the settings
}

// State returns the master's present state.
func (m *Master) State() *State { return m.state.Load() }

// Linked reports whether the master's engine answers.
func (m *Master) Linked() bool { return m.engines.Up(m.Name) }

// Target says how to reach the master.
func (m *Master) Target() transport.Target { return m.target }

// String returns the master's name in reports, which is empty for none.
func (m *Master) String() string {
	if m == nil {
		return ""
	}
	return m.Name
}

func (m *Master) run(ctx context.Context) {
	m.gate.Do(func() {}) // an inherited one waits here for the proxy to run
	defer m.closeProbes()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { m.serveQueue(ctx) })
	if m.Identity != nil {
		tasks.Go(func() { m.keepSignedIn(ctx) })
		tasks.Go(func() { m.probeDeeply(ctx) })
	}
	m.monitor.Run(ctx)
}

// Blame reports a message of the master's own that broke a limit, if err says so.
func (m *Master) Blame(port report.Port, err error) {
	if users := *m.users.Load(); len(users) > 0 {
		m.reporter.Refuse(report.Refusal{Pool: users[0].Pool, Port: port, Peer: m.target.Request, Detail: "from a master: "}, err)
	}
}

// update replaces the State by a changed copy.
func (m *Master) update(change func(*State)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := *m.State()
	change(&next)
	m.state.Store(&next)
}

func (m *Master) announce() {
	for _, user := range *m.users.Load() {
		user.Changed(m)
	}
}

// watcher is a Master as its health.Monitor sees it.
type watcher struct{ *Master }

func (m watcher) Judged(v health.Verdict) {
	m.gate.Enter()
	defer m.gate.Leave()
	var b netio.Batch
	defer b.Flush()
	was, live := m.State(), v.State.Live()
	rose, fell := live && !was.Live(), !live && was.Live()
	m.update(func(s *State) {
		now := time.Now()
		// A new reason for the same state is news only if it points at a setting.
		diagnosed := (v.Misconfigured || v.PublisherOnly) && !m.misconfigured
		m.misconfigured = !live && (m.misconfigured || diagnosed)
		if s.Verdict = v; v.State != was.State {
			s.Since = now
		}
		if was.State == report.Unknown && v.State == report.Down && !m.downSince.IsZero() {
			s.Since = m.downSince
		}
		if v.State != was.State || diagnosed || v.Fault != was.Fault && v.Fault != "" {
			s.Verdicts++
		}
		if fell {
			s.LastSeen, s.LastFault, s.Falls = m.lastSign(v), v.Reason, s.Falls+1
		} else if rose {
			s.LiveSince, s.PublishPort = now, nil // a wrong one may have been corrected; the next sign-in tells
			m.Identity.Recheck()
		}
	})
	if rose || fell {
		m.Queue.setLive(&b, live)
	}
	// The pools move first, so that what was in flight finds its next master.
	if m.announce(); fell {
		m.Queue.resetLinks()
	}
}

// lastSign returns when the master was last known to be alive. With no pings the verdict has only the
// time at which a connection was found closed, and the next master may have published before that.
func (m *Master) lastSign(v health.Verdict) time.Time {
	last := m.echoed.Load()
	if t := m.target.Transport.Traits(); t.Pings || t.PerMinion || last == nil { // a minion's own relay has its own rule
		return v.LastSign
	}
	if m.PublishedAfter(*last) {
		last = m.published.Load()
	}
	return slices.MinFunc([]time.Time{*last, v.LastSign}, time.Time.Compare)
}

func (m watcher) Echoed(sent, now time.Time) {
	var b netio.Batch
	m.echoed.Store(&sent)
	m.service.change(func() { m.service.signIns.othersAnswered(sent, now) })
	m.Queue.echoed(&b, sent, now)
	b.Flush()
}

func (m watcher) Resubscribed() {
	m.gate.Enter()
	defer m.gate.Leave()
	m.Identity.Recheck() // before anyone can see the restart
	m.update(func(s *State) {
		s.Restarts++
		m.forgetKey()
	})
	m.service.forgetRefusals()
	m.rekey("its publish port was reconnected, as after a restart")
}

func (m watcher) Needs() (needed, loaded bool) {
	m.gate.Enter()
	defer m.gate.Leave()
	m.observe(time.Now())
	load := m.Queue.Load()
	return slices.ContainsFunc(*m.users.Load(), func(user User) bool { return user.Needs(m.Master) }),
		m.State().Live() && (load.Waiting > 0 || 2*load.InFlight >= load.Limit)
}

// noteSignIn watches what accepted sign-ins show of the AES key and of the publish port.
func (m *Master) noteSignIn(reply *envelope.Reply) {
	var unknown [sha256.Size]byte
	var rotation, moved bool
	m.update(func(s *State) {
		// A slow worker's reply can still show the old key.
		if mark := reply.KeyMark; mark != unknown && mark != m.keyMark && mark != m.oldKeyMark {
			if rotation = m.keyMark != unknown; rotation {
				m.oldKeyMark = m.keyMark
			}
			m.keyMark = mark
		}
		if moved = s.PublishPort == nil || *s.PublishPort != reply.PublishPort; moved {
			s.PublishPort = new(reply.PublishPort)
		}
	})
	if rotation {
		m.Identity.Recheck()
		m.rekey(rotated)
	}
	if moved {
		m.announce()
	}
}

// TakeOverKey says that m has got the minions of a master whose AES key it shares. It took that key unseen,
// so what was last seen of its own would pass for a rotation, and its first job would be paced.
func (m *Master) TakeOverKey(from *Master) {
	m.update(func(*State) { m.forgetKey() })
	if own, shared := m.Identity.Keys().Current, from.Identity.Keys().Current; own != nil && (shared == nil || !own.Equal(shared)) {
		m.Identity.Recheck()
	}
}

// forgetKey needs mu.
func (m *Master) forgetKey() {
	clear(m.keyMark[:])
	clear(m.oldKeyMark[:])
}

func (m *Master) rekey(reason string) {
	for _, user := range *m.users.Load() {
		user.Audience.Rekeyed(m)
		m.reporter.Report(&report.Rekey{Time: time.Now(), Pool: user.Pool, Master: m.Name, Reason: reason})
	}
}
