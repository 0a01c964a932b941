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
)

// Proxy is what a Host needs of the proxy.
type Proxy interface {
	Status() report.Status
	LastPublishes(pool string) map[string]uint64
	HoldPublishes(pool string, until time.Time)
	StandBy(pool string, present []string)
	TakeOver(pool string, last map[string]uint64, heard time.Time)
}

// Parts are what a Host reads, and keeps in step.
type Parts struct {
	Proxy     Proxy
	Roster    *roster.Roster
	Readiness *readiness.Checker
	Findings  *findings.Watcher
	Alerts    *notify.Notifier
	Log       *slog.Logger
}

// Host is saltweir's own side of a pair. It answers the other host's follower on the admin
// port, where nothing can be changed, and is told things only by its own, on the control socket.
type Host struct {
	Parts

	turn sync.Mutex // held while a word or a page is taken in, so that none is after a takeover

	mu        sync.Mutex // guards the rest; the data path's reports take it
	word      word
	told      time.Time
	checks    streak
	leaving   time.Time // until when
	publishes uint64
	changed   chan struct{} // closed at a publish, and when the host begins to leave; nil while nobody waits
}

// State is the body of /api/v1/pair.
type State struct {
	Role findings.Role `json:"role"` // empty if it is not known
	// Managed says that its follower runs, and that keepalived has lately found it fit.
	Managed bool             `json:"managed"`
	Verdict findings.Verdict `json:"verdict"`
	Alerts  notify.Sent      `json:"alerts"`
}

// Publishes is the body of /api/v1/pair/publishes.
type Publishes struct {
	Count uint64 `json:"count"`
	// Last is by pool and master. It is nil unless the host held the address when it was read.
	Last map[string]map[string]uint64 `json:"last"`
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
	s.Managed = time.Since(h.told) < heardFor && h.checks.steady(time.Now())
	return s
}

// Publishes answers as soon as the count of publishes is not the one given. So the
// other host knows of a publish about when the minions do.
func (h *Host) Publishes(ctx context.Context, after uint64) (p Publishes) {
	h.await(ctx, awaitTime, func() bool { p.Count = h.publishes; return p.Count != after })
	last := map[string]map[string]uint64{}
	for _, pool := range h.Proxy.Status().Pools {
		last[pool.Name] = h.Proxy.LastPublishes(pool.Name)
	}
	// What is written after the address has gone reaches nobody, so this is asked last.
	if h.role() == findings.Holder {
		p.Last = last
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
