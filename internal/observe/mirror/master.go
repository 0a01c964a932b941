package mirror

import (
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

// An engine may be wrong, so all that is kept of its answers is bounded.
const (
	maxPeers    = 64
	maxListed   = 1000 // disputes, and differences from one peer
	maxProblems = 10
	maxSentence = 1000
	maxSeconds  = 10 * 365 * 24 * 3600
)

// Kinds are the kinds of state that a master can mirror.
func Kinds() []string { return []string{"keys", "mine", "grains", "pillar", "jobs"} }

// Engine is what is known of one master's engine. All but Up and Lost is as of Heard.
type Engine struct {
	Up    bool
	Lost  time.Time // when its link or a dial first failed, since Heard
	Heard time.Time // when it last answered a poll
	// HasKeys says that it has listed all of its master's keys, and Exact that it has on the link that is up now.
	HasKeys, Exact bool

	Key                report.MasterKey
	PublishPort        int
	MinimumAuthVersion int
	AcceptsAny, FIPS   bool
}

// master is the state machine for one engine. Its times are on saltweir's clock.
type master struct {
	Engine
	failure string // why its link is down
	salt    string
	mirrors []string
	keys    keys

	// These are of the link that is up now.
	sources      map[string]source
	disputes     []Dispute
	disputeCount int
	problems     []string
	drift        map[string]drift
}

type source struct {
	asOf      time.Time // the master has all that the peer had then; zero if it has not caught up
	connected bool
	problem   string
}

// Engine returns the zero value for a master that was never dialled.
func (t *Tracker) Engine(address string) Engine {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.master(address).Engine
}

func (m *master) linked(hello engine.Hello) {
	*m = master{
		Engine: Engine{
			Up: true, Lost: m.Lost, Heard: m.Heard, HasKeys: m.HasKeys,
			PublishPort: hello.PublishPort, MinimumAuthVersion: hello.MinimumAuthVersion, AcceptsAny: hello.AcceptsAny, FIPS: hello.FIPS,
		},
		salt: text(hello.Salt, report.MaxText), keys: m.keys,
		mirrors: slices.DeleteFunc(Kinds(), func(kind string) bool { return !slices.Contains(hello.Mirrors, kind) }),
	}
	if hello.PublicKey != "" {
		m.Key = report.MasterKey{Fingerprint: envelope.Fingerprint([]byte(hello.PublicKey)), Signed: hello.SignsKey}
	}
	m.keys.relist()
}

func (m *master) unlinked(err error, at time.Time) {
	if m.Lost.IsZero() {
		m.Lost = at
	}
	m.Up, m.Exact = false, false
	*m = master{Engine: m.Engine, salt: m.salt, mirrors: m.mirrors, keys: m.keys}
	if err != nil {
		m.failure = text(err.Error(), maxSentence)
	}
}

func (m *master) polled(poll engine.Poll, at time.Time) {
	if !m.Up {
		return
	}
	m.Heard, m.Lost = at, time.Time{}
	m.Exact = m.keys.update(poll.Keys, poll.KeysComplete)
	m.HasKeys = m.Exact || m.HasKeys && !m.keys.overflowed

	m.sources = map[string]source{}
	for _, s := range head(poll.Sources, maxPeers) {
		from := source{connected: s.Connected, problem: text(s.Problem, maxSentence)}
		if s.Behind != nil {
			from.asOf = at.Add(-span(*s.Behind))
		}
		m.sources[text(s.Peer, report.MaxText)] = from
	}
	m.disputes, m.disputeCount, m.problems = nil, poll.DisputeCount, nil
	for _, d := range head(poll.Disputes, maxListed) {
		m.disputes = append(m.disputes, Dispute{text(d.ID, report.MaxText), text(d.Cause, report.MaxText)})
	}
	for _, problem := range head(poll.Problems, maxProblems) {
		m.problems = append(m.problems, text(problem, maxSentence))
	}
	if poll.Drift != nil {
		m.drift = map[string]drift{}
		for _, d := range head(*poll.Drift, maxPeers) {
			m.drift[text(d.Peer, report.MaxText)] = readDrift(d, poll.Now, at)
		}
	}
}

// text makes an engine's text safe to show, and lets go of the answer that held it.
func text(s string, limit int) string { return report.Text(strings.Clone(s[:min(len(s), limit)])) }

func head[T any](items []T, n int) []T { return items[:min(len(items), n)] }

func span(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, 0), maxSeconds) * float64(time.Second))
}
