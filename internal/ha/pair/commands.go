package pair

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/report"
)

// What the verbs of a pair say to their own host's saltweir.
const (
	// tell is repeated every second, so a saltweir that restarts needs to remember nothing.
	tell  control.Command[word, struct{}]     = "pair-tell"
	adopt control.Command[adoption, struct{}] = "pair-adopt"
	leave control.Command[struct{}, struct{}] = "pair-leave"
	// isLeaving is how keepalived's checks learn of leave.
	isLeaving control.Command[check, bool] = "pair-leaving"
)

const (
	// heardFor is how long the other host's answer, or the follower's word, counts.
	heardFor = 5 * time.Second
	// silentAfter is when a holder that has named no publish is taken to be lost.
	silentAfter = awaitTime + peerPatience
	// staleAfter is longer than a takeover, even from a holder that hangs. One that was silent for longer may have been serving unheard.
	staleAfter = 10 * time.Second
	// leaveFor is long enough for a keepalived.conf that only has the slow check.
	leaveFor = 8 * time.Second
	// holdFor leaves the other host time to reset the minions' connections.
	holdFor = leaveFor + 3*time.Second
	// Before the address goes, publishes are written and named to the other host, and requests answered.
	leastSettle, mostSettle = 100 * time.Millisecond, time.Second
)

// word is what the follower knows.
type word struct {
	Pair findings.Pair `json:"pair"`
	Peer State         `json:"peer"` // empty unless this host is passive, and hears the other
	Keys []string      `json:"keys"`
	// Progress is the holder's last, which is so old.
	Progress progress      `json:"progress"`
	Age      time.Duration `json:"age_ns"`
}

func (w word) holderIsSilent() bool { return w.Progress != nil && w.Age > silentAfter }

type adoption struct {
	After   string  `json:"after"`
	Minions Minions `json:"minions"`
}

type check struct {
	Fit  bool          `json:"fit"` // keepalived is about to be told so
	Wait time.Duration `json:"wait_ns"`
}

// Serve has the control socket take the commands of a pair.
func (h *Host) Serve(s *control.Server) {
	tell.Serve(s, func(_ context.Context, _ string, w word) (none struct{}, _ error) {
		h.hear(w)
		return none, nil
	})
	adopt.Serve(s, func(_ context.Context, _ string, a adoption) (none struct{}, _ error) {
		h.adopt(a)
		return none, nil
	})
	leave.Serve(s, func(ctx context.Context, user string, none struct{}) (struct{}, error) {
		return none, h.leave(ctx, user)
	})
	isLeaving.Serve(s, func(ctx context.Context, _ string, c check) (bool, error) {
		return h.await(ctx, c.Wait, func() bool {
			leaving := time.Now().Before(h.leaving)
			if c.Fit && !leaving {
				h.checks.add(time.Now())
			}
			return leaving
		}), nil
	})
}

// hear takes nothing of the other host's while this one holds the address, but at the takeover itself.
func (h *Host) hear(w word) {
	h.turn.Lock()
	defer h.turn.Unlock()
	last, pools := h.lastWord(), sharedPools(h.Proxy.Status(), w.Pair.Addresses)
	switch {
	case w.Pair.Role == findings.Passive:
		w.Pair.HolderSays = w.Peer.Verdict
		h.standBy(w, pools)
		// The link's engines doubt only the jobs of the last few seconds, and the address may take longer.
		if w.holderIsSilent() && !last.holderIsSilent() {
			h.expect(pools)
		}
	case last.Pair.Role != findings.Holder:
		h.takeOver(w, pools)
	}
	h.Findings.Pair(w.Pair)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.word, h.told = w, time.Now(); last.Pair.Role != w.Pair.Role {
		h.leaving = time.Time{}
		h.Log.Info("this host's role in its pair is known, or has changed", "role", string(w.Pair.Role))
	}
}

func (h *Host) standBy(w word, pools []string) {
	switch {
	case w.Pair.Holder != "":
		h.theirs = w.Peer.Verdict.Fleet
		h.Findings.Passive(pools)
		h.Roster.Vouch()
		h.Alerts.Follow(w.Peer.Alerts)
	case w.Peer.Role != findings.Passive:
	// Neither holds the address, so their names decide which one sends the alerts.
	case w.Pair.Peer < w.Peer.Peer:
		h.Alerts.Follow(w.Peer.Alerts)
	default:
		h.Alerts.Lead()
	}
	present := h.Roster.Present()
	for _, pool := range pools {
		h.Proxy.StandBy(pool, present)
	}
}

func (h *Host) takeOver(w word, pools []string) {
	if w.Age > staleAfter {
		w.Progress, w.Age = nil, 0
	}
	for _, pool := range pools {
		h.Proxy.TakeOver(pool, w.Progress[pool], time.Now().Add(-w.Age))
	}
	h.expect(pools)
	h.theirs = nil
	h.Roster.Vouch()
	h.Alerts.Lead()
}

// expect is for tcp, where a master sends a job only to the connections of its targets, so that this host has none to replay.
func (h *Host) expect(pools []string) {
	for _, fleet := range h.theirs {
		if fleet.Served > 0 && slices.Contains(pools, fleet.Pool) {
			h.Expect(fleet.Pool, fleet.Served)
		}
	}
}

func (h *Host) adopt(a adoption) {
	h.turn.Lock()
	defer h.turn.Unlock()
	if told := h.lastWord().Pair; told.Holder != "" {
		pools := sharedPools(h.Proxy.Status(), told.Addresses)
		h.Roster.Adopt(a.Minions.Page, a.After, pools)
		h.Readiness.Adopt(a.Minions.Readiness, pools)
	}
}

// leave fails keepalived's checks for a while. If the address stays all the same, minions have only waited.
func (h *Host) leave(ctx context.Context, user string) error {
	if h.role() != findings.Holder {
		return errors.New("saltweir has not been told that this host holds the address; start saltweir-pair.service, and try again")
	}
	h.Log.Info("this host is giving its pair's address up", "user", user)
	began := time.Now()
	for _, pool := range sharedPools(h.Proxy.Status(), h.lastWord().Pair.Addresses) {
		h.Proxy.HoldPublishes(pool, began.Add(holdFor))
	}
	held := time.Now()
	h.Report(&report.Publish{}) // so that the other host asks again
	for sleep(ctx, leastSettle) {
		if h.settledAfter(held) && !busy(h.Proxy.Status()) || time.Since(began) >= mostSettle {
			break
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leaving, h.checks = began.Add(leaveFor), streak{}
	h.wake()
	return nil
}

func (h *Host) settledAfter(then time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.settled.After(then)
}

func busy(status report.Status) bool {
	return slices.ContainsFunc(status.Pools, func(p report.PoolStatus) bool {
		return slices.ContainsFunc(p.Masters, func(m report.MasterStatus) bool { return m.InFlight+m.Queued > 0 })
	})
}

// streak tells keepalived's checks, which come every second, from one that was run by hand.
type streak struct{ first, last time.Time }

// streakTime is also what keepalived needs to take a host back after a failed check.
const streakTime = 3 * time.Second

func (s *streak) add(now time.Time) {
	if now.Sub(s.last) > streakTime {
		s.first = now
	}
	s.last = now
}

func (s streak) steady(now time.Time) bool {
	return now.Sub(s.last) <= streakTime && s.last.Sub(s.first) >= streakTime
}
