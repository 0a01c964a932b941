package readiness

import (
	"slices"
	"time"

	"github.com/saltweir/saltweir/report"
)

// A standby with auto_accept takes back any key that it is shown, so a sign-in
// is repeated only on fresh proof that a master still has that key. There are
// two proofs: it accepts the sign-in, or it answers a protocol 3 request, for
// which it reads the minion's key file every time. An open subscription proves
// nothing, and asking the active master would itself bring the key back.
const (
	startWithin = 3 * time.Second // of the proof
	sendWithin  = 5 * time.Second
)

// How soon a standby that did not accept a minion is asked again.
const (
	retryOnProof   = 2 * time.Second
	retryPending   = 5 * time.Second // at first; it grows with the time spent pending
	retryPendingAt = 5 * time.Minute // at most
	pendingFor     = time.Hour
)

// minion is what one pool knows of a minion's key.
type minion struct {
	id          string
	fingerprint string
	version     int       // of the protocol in which it signs in
	sha1        bool      // its sign-in asks for SHA-1; known only in a pool with a link
	signIn      []byte    // the last accepted one; nil if there is none
	provedAt    time.Time // zero while there is reason to doubt the key
	provedBy    *master
	took        string // the fingerprint of the master key under which it last made a request
	signedIn    time.Time
	listed      time.Time // when a survey last found it in the roster, since then
	answers     []answer
	queuedAt    []*master // those that have it in proved
	round       uint32    // pool.round at its last request; 0 after a later answer
	used        bool      // it has made a request since pool.hold last came to it
}

func (m *minion) leaveQueue(of *master) {
	m.queuedAt = slices.DeleteFunc(m.queuedAt, func(at *master) bool { return at == of })
}

// answer is a master's last word on a minion.
type answer struct {
	master  *master
	life    int // master.life when it was given
	outcome report.Outcome
	at      time.Time
	since   time.Time // when the outcome became this one
}

func (m *minion) answerOf(of *master) answer {
	for _, a := range m.answers {
		if a.master == of {
			return a
		}
	}
	return answer{}
}

func (m *minion) record(a answer) {
	a.since, m.round = a.at, 0
	for i := range m.answers {
		if old := &m.answers[i]; old.master == a.master && old.outcome == a.outcome && old.life == a.life {
			old.at = a.at
			return
		}
	}
	m.answers = append(slices.DeleteFunc(m.answers, func(old answer) bool { return old.master == a.master || old.master.gone }), a)
}

// standing returns what the master would say now, or "" if that is not known.
// A master that has been away may have been rebuilt, so its acceptance lapses, as
// it does at an operator's order; a refusal stands until it is disproved.
func (m *minion) standing(of *master) report.Outcome {
	a := m.answerOf(of)
	if a.outcome == report.Accepted && (a.life != of.life || a.at.Before(of.ordered)) {
		return ""
	}
	return a.outcome
}

// lapsed reports whether the minion may have changed its key unseen, through
// another saltweir or none. A request proves that its id is known, not which key.
func (m *minion) lapsed(now time.Time) bool {
	return now.Sub(m.signedIn) > day || !m.listed.IsZero() && now.Sub(m.listed) > 3*surveyAtLeast
}

// dueOnProof reports whether the sign-in may and should be repeated to a master.
func (m *minion) dueOnProof(to *master, now time.Time, interval time.Duration) bool {
	if m.signIn == nil || now.Sub(m.provedAt) > startWithin {
		return false
	}
	switch age := now.Sub(m.answerOf(to).at); m.standing(to) {
	case "":
		return true
	case report.Accepted:
		return age >= interval
	default:
		return age >= retryOnProof
	}
}

// dueAsPending is the one case that needs no proof, so that accepting the key of
// an idle minion is noticed. A master that left this key pending, and has not
// restarted since, has shown that it does not accept it by itself. A rejection
// shows no such thing. Autosign files change without a restart, so this ends
// pendingFor after the last proof.
func (m *minion) dueAsPending(to *master, now time.Time) bool {
	a := m.answerOf(to)
	if m.signIn == nil || now.Sub(m.provedAt) > pendingFor || a.outcome != report.Pending || a.life != to.life || !to.state.Live() {
		return false
	}
	return now.Sub(a.at) >= min(max(retryPending, a.at.Sub(a.since)/10), retryPendingAt)
}
