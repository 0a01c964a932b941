package pair

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/notify"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

const (
	pageSize = 2000
	// awaitTime is how long a question about publishes waits for one.
	awaitTime = 500 * time.Millisecond
	// While minions are owed a publish, an answer is soon out of date, and costs by their number.
	leastOwing, owingPerMinion = 10 * time.Millisecond, 10 * time.Microsecond
)

// Proxy is what a Host needs of the proxy.
type Proxy interface {
	Status() report.Status
	Progress(pool string) map[string]report.Progress
	HoldPublishes(pool string, until time.Time)
	StandBy(pool string, present []string)
	TakeOver(pool string, theirs map[string]report.Progress, heard time.Time)
}

// Parts are what a Host reads, and keeps in step.
type Parts struct {
	Proxy     Proxy
	Roster    *roster.Roster
	Readiness *readiness.Checker
	Findings  *findings.Watcher
	Alerts    *notify.Notifier
	Log       *slog.Logger
	// Expect says that so many of a pool's minions are on their way here.
	Expect func(pool string, minions int)
}

// Host is saltweir's own side of a pair. It answers the other host's follower on the admin
// port, where nothing can be changed, and is told things only by its own, on the control socket.
type Host struct {
	Parts

	turn   sync.Mutex       // held while a word or a page is taken in, so that none is after a takeover
	theirs []findings.Fleet // the minions that the holder last had; turn guards it

	mu        sync.Mutex // guards the rest; the data path's reports take it
	word      word
	told      time.Time
	checks    streak
	leaving   time.Time // until when
	publishes uint64
	owed      int           // minions, in the last answer about publishes
	settled   time.Time     // when the last answer in which none was owed was begun
	changed   chan struct{} // closed at a publish, and when the host begins to leave; nil while nobody waits
}

// State is the body of /api/v1/pair.
type State struct {
	Role findings.Role `json:"role"` // empty if it is not known
	// Managed says that its follower runs, and that keepalived has lately found it fit.
	Managed bool             `json:"managed"`
	Verdict findings.Verdict `json:"verdict"`
	Alerts  notify.Sent      `json:"alerts"`
	Peer    string           `json:"peer"` // what it calls the other host
}

// Publishes is the body of /api/v1/pair/publishes.
type Publishes struct {
	Count uint64 `json:"count"`
	// Pools is nil unless the host held the address when it was read.
	Pools progress `json:"pools"`
}

// progress is by pool and master.
type progress map[string]map[string]report.Progress

func (all progress) owed() (minions int) {
	for _, pool := range all {
		for _, master := range pool {
			for _, owed := range master.Owed {
				minions += len(owed.Minions)
			}
		}
	}
	return minions
}

// Minions is the body of /api/v1/pair/minions.
type Minions struct {
	roster.Page
	Readiness readiness.Copy `json:"readiness"`
}

// Report is a report.Sink.
func (h *Host) Report(event report.Event) {
	if _, ok := event.(*report.Publish); ok {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.publishes++
		h.wake()
	}
}

// wake needs mu held.
func (h *Host) wake() {
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

// await reports whether done, which is called with mu held, became true within d.
func (h *Host) await(ctx context.Context, d time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	for {
		h.mu.Lock()
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		ok, changed := done(), h.changed
		if h.mu.Unlock(); ok || ctx.Err() != nil {
			return ok
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

func (h *Host) lastWord() word {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.word
}

// role goes by the interfaces, since the follower notices a moment later that the address has gone.
func (h *Host) role() findings.Role {
	told := h.lastWord().Pair
	switch held, err := heldAmong(told.Addresses); {
	case err != nil || told.Role == "":
		return told.Role
	case len(held) == 0:
		return findings.Passive
	case told.Role == findings.Holder:
		return findings.Holder
	default:
		return "" // it has yet to take over
	}
}

// State says how the host stands.
func (h *Host) State() State {
	s := State{Role: h.role(), Verdict: h.Findings.Evidence(h.Proxy.Status()).Verdict(), Alerts: h.Alerts.Sent()}
	h.mu.Lock()
	defer h.mu.Unlock()
	s.Managed, s.Peer = time.Since(h.told) < heardFor && h.checks.steady(time.Now()), h.word.Pair.Peer
	return s
}

// Publishes answers as soon as the count of publishes is not the one given. So the
// other host knows of a publish about when the minions do.
func (h *Host) Publishes(ctx context.Context, after uint64) (p Publishes) {
	h.mu.Lock()
	wait, owed := awaitTime, h.owed
	h.mu.Unlock()
	if owed > 0 {
		sleep(ctx, leastOwing+time.Duration(owed)*owingPerMinion)
		wait = 0
	}
	h.await(ctx, wait, func() bool { p.Count = h.publishes; return p.Count != after })
	began, all := time.Now(), progress{}
	for _, pool := range sharedPools(h.Proxy.Status(), h.lastWord().Pair.Addresses) {
		all[pool] = h.Proxy.Progress(pool)
	}
	// What is written after the address has gone reaches nobody, so this is asked last.
	if h.role() == findings.Holder {
		p.Pools = all
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.owed = p.Pools.owed(); h.owed == 0 {
		h.settled = began
	}
	return p
}

// Minions returns the page of the roster that follows an id.
func (h *Host) Minions(after string) Minions {
	page := h.Roster.List(roster.Query{After: after, Limit: pageSize})
	ids := make([]string, len(page.Minions))
	for i, m := range page.Minions {
		ids[i], page.Minions[i].Subscriptions = m.ID, nil
	}
	return Minions{page, h.Readiness.Copy(h.Proxy.Status(), ids)}
}

// sharedPools names the pools that can have minions on one of addresses.
func sharedPools(status report.Status, addresses []netip.Addr) (names []string) {
	for _, pool := range status.Pools {
		if listen, _ := netip.ParseAddr(pool.Listen); listen.IsUnspecified() || slices.Contains(addresses, listen) {
			names = append(names, pool.Name)
		}
	}
	return names
}
