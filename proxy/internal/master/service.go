package master

import (
	"fmt"
	"maps"
	"time"

	"github.com/saltweir/saltweir/report"
)

// A master can answer every echo and still serve nobody. These two notice that,
// from what else it answers. They do no I/O, read no clock and take no lock.

const (
	signInEchoEvery = 3 * time.Second
	// Workers take requests in turn, so a burst meets each of a small pool. What
	// is unanswered waits at the master, so past maxSignInEchoes few more are sent.
	signInEchoBurst = 8
	maxSignInEchoes = 33
	promptEcho      = 3 * time.Second
)

// signInWorkers watches the workers that a master may keep for sign-ins, with echoes that are routed to them.
type signInWorkers struct {
	unanswered int
	lastSent   time.Time
	// A run of ordinary echoes that were answered promptly, while those were not at all.
	runStart, runEnd time.Time
	stopped          bool
}

// due returns how many echoes to send them now.
func (w *signInWorkers) due(now time.Time) (n int) {
	switch waited := now.Sub(w.lastSent); {
	case waited < signInEchoEvery, w.unanswered >= maxSignInEchoes && waited < 10*signInEchoEvery:
		return 0
	case w.unanswered == 0 || w.unanswered >= maxSignInEchoes:
		n = 1
	default:
		n = signInEchoBurst
	}
	w.unanswered, w.lastSent = w.unanswered+n, now
	return n
}

// answered takes a reply to one of those echoes or to a sign-in, and also a new connection.
func (w *signInWorkers) answered() { *w = signInWorkers{lastSent: w.lastSent} }

// othersAnswered takes the reply to an ordinary echo.
func (w *signInWorkers) othersAnswered(sent, now time.Time) {
	if w.unanswered == 0 || now.Sub(sent) > promptEcho {
		return
	}
	if now.Sub(w.runEnd) > promptEcho && !w.stopped {
		w.runStart = now
	}
	w.runEnd = now
}

func (w *signInWorkers) judge(silence time.Duration) (fault report.Fault, reason string) {
	if w.stopped = w.unanswered > signInEchoBurst && w.runEnd.Sub(w.runStart) > silence; !w.stopped {
		return "", ""
	}
	return report.FaultAuthWorkers, fmt.Sprintf(
		"its workers for auths have answered nothing for %s, while its others do; see the pool of _auth in its worker_pools", silence)
}

const (
	// A minion that is refused just after a sign-in signs in again, three times for each request.
	strikesToBeStuck = 2
	stuckMemory      = time.Minute
	// Most of a master's minions, or so many, must be stuck. A good reply would show within settleTime.
	manyStuck  = 25
	settleTime = 3 * time.Second
	// Once it is left, no request can show that it is well again. So it is down for downTime, and then only degraded.
	downTime = 5 * time.Minute
)

// refusals watches for a master that signs minions in, and then answers their requests "bad load".
type refusals struct {
	minions map[string]*refused // that have signed in since its last good reply
	since   time.Time           // when enough were stuck; zero unless they are
	found   time.Time           // when that last held for long enough; zero unless it has
}

type refused struct {
	signedIn time.Time
	struck   bool // since that sign-in
	strikes  int
}

func (r *refusals) signedIn(id string, now time.Time) {
	if r.minions == nil {
		r.minions = map[string]*refused{}
	}
	if r.minions[id] == nil {
		r.minions[id] = &refused{}
	}
	r.minions[id].signedIn, r.minions[id].struck = now, false
}

func (r *refusals) badLoad(id string, received time.Time) {
	if m := r.minions[id]; m != nil && !m.struck && received.After(m.signedIn) {
		m.struck, m.strikes = true, m.strikes+1
	}
}

// stuck counts the minions that have lately been refused again and again.
func (r *refusals) stuck(now time.Time) (n int) {
	maps.DeleteFunc(r.minions, func(_ string, m *refused) bool { return now.Sub(m.signedIn) > stuckMemory })
	for _, m := range r.minions {
		if m.strikes >= strikesToBeStuck {
			n++
		}
	}
	return n
}

func (r *refusals) judge(stuck, minions int, now time.Time) (fault report.Fault, reason string, recent bool) {
	switch {
	case stuck < min(minions/2+1, manyStuck):
		r.since = time.Time{}
	case r.since.IsZero():
		r.since = now
	case now.Sub(r.since) >= settleTime:
		r.found = now
	}
	if r.found.IsZero() {
		return "", "", false
	}
	return report.FaultBadLoad, `it answers "bad load" even to minions that have just authenticated; ` +
		"if request_server_ttl is set, compare its clock with theirs", now.Sub(r.found) < downTime
}
