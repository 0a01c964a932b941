package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltweir/saltweir/internal/ha/link/keyshare"
	"github.com/saltweir/saltweir/internal/salt/engine"
)

const (
	firstRedial, lastRedial = 100 * time.Millisecond, time.Second

	// These run from the start of one poll to that of the next. The least keeps an engine that always has More from taking a core.
	leastPoll, busyPoll, idlePoll = 2 * time.Millisecond, 100 * time.Millisecond, 400 * time.Millisecond

	// maxTouched ids fit a question however they are escaped. The engine's own scans find what is left out.
	maxTouched = 10_000
)

var errReconfigured = errors.New("a reload has changed the link's port or key file; saltweir dials again")

// master is the control connection to one master's engine, through all its redials.
type master struct {
	name    string
	opts    Options
	claims  *claims
	keys    *sharedKeys
	stop    func()
	alive   signal                    // its probes are answered again
	news    signal                    // there is something to tell the engine
	changed signal                    // raised when session changes
	session atomic.Pointer[session]   // nil while the link is down
	tried   atomic.Bool               // it has been up, or has failed
	asked   atomic.Pointer[time.Time] // when the poll went out that has had no answer; nil unless one has

	cursor engine.Cursor
	logged string // the last failure, until the link is up

	mu      sync.Mutex // guards the rest
	want    assignment
	touched map[string]struct{}
	ordered engine.KeysOrder // in the last poll that had one
	heard   []string         // the last Poll.RelaysWith
}

// session is one control connection that has answered a poll. Tunnels last no longer than it does.
type session struct {
	master string
	target engine.Target
	topics []string
}

func newMaster(name string, want assignment, opts Options, changed signal, c *claims, keys *sharedKeys) *master {
	return &master{name: name, want: want, opts: opts, claims: c, keys: keys, changed: changed, alive: newSignal(), news: newSignal(), touched: map[string]struct{}{}}
}

func (m *master) follow(want assignment) {
	order := m.keys.order(m.name)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.want.role.Minions = want.role.Minions // which is no reason to poll early
	if want != m.want || order != nil && *order != m.ordered {
		m.news.raise()
	}
	m.want = want
}

func (m *master) assignment() assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.want
}

func (m *master) touch(minion string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.touched) == 0 {
		m.news.raise()
	}
	if len(m.touched) < maxTouched {
		m.touched[minion] = struct{}{}
	}
}

func (m *master) takeTouched() []string {
	m.mu.Lock()
	touched := m.touched
	m.touched = map[string]struct{}{}
	m.mu.Unlock()
	return slices.Collect(maps.Keys(touched))
}

func (m *master) run(ctx context.Context) {
	for wait := firstRedial; ; wait = min(2*wait, lastRedial) {
		err := m.converse(ctx, m.assignment().target)
		// An engine that hangs up, or refuses, shows that its host runs.
		if failure, ok := errors.AsType[*engine.Error](err); !ok || failure.Cause != engine.Silent && failure.Cause != engine.Unreachable {
			m.asked.Store(nil)
		}
		m.keys.with(func(book *keyshare.Book, _ time.Time) { book.Unlinked(m.name) })
		if first := !m.tried.Swap(true); m.session.Swap(nil) != nil || first {
			m.changed.raise()
			wait = firstRedial
		}
		if ctx.Err() != nil {
			return
		}
		if err.Error() != m.logged {
			m.logged = err.Error()
			m.opts.Log.Warn("link is down", "master", m.name, "error", m.logged)
		}
		for _, o := range m.opts.Observers {
			o.Unlinked(m.name, err, time.Now())
		}
		if !sleep(ctx, wait, m.alive) {
			return
		}
	}
}

// converse dials and polls, and returns why it has stopped.
func (m *master) converse(ctx context.Context, target engine.Target) error {
	conn, err := engine.Dial(ctx, target)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := m.claims.take(m.name, conn.Hello); err != nil {
		return err
	}
	defer m.claims.release(m.name, conn.Hello)
	for _, o := range m.opts.Observers {
		o.Linked(m.name, conn.Hello, time.Now())
	}
	for want := m.assignment(); want.target == target; want = m.assignment() {
		if err := m.claims.take(m.name, conn.Hello); err != nil {
			return err
		}
		start := time.Now()
		poll, err := m.poll(ctx, conn, want)
		if err != nil {
			return err
		}
		if m.session.CompareAndSwap(nil, &session{m.name, target, conn.Hello.Topics}) {
			m.tried.Store(true)
			m.changed.raise()
			m.logged = ""
			m.opts.Log.Info("link is up", "master", m.name, "salt", engine.Sentence(conn.Hello.Salt))
		}
		for _, o := range m.opts.Observers {
			o.Polled(m.name, poll, time.Now())
		}
		least, most := pause(poll)
		if !sleep(ctx, time.Until(start.Add(least)), nil) || !sleep(ctx, time.Until(start.Add(most)), m.news) {
			return ctx.Err()
		}
	}
	return errReconfigured
}

func (m *master) poll(ctx context.Context, conn *engine.Conn, want assignment) (engine.Poll, error) {
	q := engine.Question{Touched: m.takeTouched(), After: &m.cursor, SharedKeys: m.keys.order(m.name)}
	if want.decided {
		q.Role = &want.role
	}
	m.asked.Store(new(time.Now()))
	poll, err := conn.Poll(ctx, q)
	if err == nil {
		m.asked.Store(nil)
		m.cursor = poll.Cursor
		m.keys.with(func(book *keyshare.Book, now time.Time) { book.Polled(m.name, poll.SharedKeys, now) })
		m.mu.Lock()
		m.heard = poll.RelaysWith
		if q.SharedKeys != nil {
			m.ordered = *q.SharedKeys
		}
		m.mu.Unlock()
	} else if failure, ok := errors.AsType[*engine.Error](err); ok && failure.Cause != engine.Failed {
		// They go with the next connection, unless they may be what the engine has refused.
		for _, minion := range q.Touched {
			m.touch(minion)
		}
	}
	return poll, err
}

// pause says when the next poll is due: at least if there is news for the engine, and otherwise at most.
func pause(last engine.Poll) (least, most time.Duration) {
	switch {
	case last.More:
		return leastPoll, leastPoll
	case len(last.Summaries) > 0:
		return busyPoll, busyPoll
	}
	return busyPoll, idlePoll
}
