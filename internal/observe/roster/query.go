package roster

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/report"
)

// Minion is one row of the roster. Its JSON form is served at /api/v1/minions,
// so its field names are a promise.
type Minion struct {
	ID              string         `json:"id"`
	Present         *bool          `json:"present"`        // nil where it cannot be known
	Since           time.Time      `json:"since,omitzero"` // zero if it has never been present
	Address         string         `json:"address"`
	Pool            string         `json:"pool"`
	Master          string         `json:"master"`
	ProtocolVersion int            `json:"protocol_version"`
	Key             report.Outcome `json:"key"` // accepted, or a master's later answer: pending or rejected
	Fingerprint     string         `json:"fingerprint"`
	FingerprintPEM  string         `json:"fingerprint_pem"`
	LastSignIn      time.Time      `json:"last_sign_in,omitzero"`
	LastRequest     time.Time      `json:"last_request,omitzero"`
	Subscriptions   []Subscription `json:"subscriptions"`
}

// Subscription is one lasting connection of a minion to a publish port.
type Subscription struct {
	Pool    string `json:"pool"`
	Master  string `json:"master"`
	Address string `json:"address"`
}

// Counts sums the roster up.
type Counts struct {
	Known      int `json:"known"`
	Present    int `json:"present"`
	Unverified int `json:"unverified"` // subscribed ids that no master is known to have accepted
	Unnamed    int `json:"unnamed"`    // subscriptions without an id
}

// State is a minion's presence, as a Query names it.
type State string

// The states of a minion.
const (
	Present State = "present"
	Absent  State = "absent"
	Unknown State = "unknown"
)

// Query selects a page of the roster. An empty field selects everything.
type Query struct {
	ID      func(string) bool // see Glob
	Search  Search
	State   State
	Pool    string
	Master  string
	Network netip.Prefix
	After   string // the Next of the page before
	Offset  int    // how many more to skip
	Limit   int
	// OnlyAccepted asks for Page.Accepted in place of rows, which cost far more.
	OnlyAccepted bool
}

// Page is a part of the roster, by id.
type Page struct {
	Minions []Minion `json:"minions"`
	Total   int      `json:"total"`          // that match, on all pages
	Next    string   `json:"next,omitempty"` // set if there is another page
	Counts  Counts   `json:"counts"`
	// Accepted holds, on one page, the ids of those that match and that no master has since refused.
	Accepted []string `json:"-"`
}

// Glob returns a test for ids that match any of the patterns, as Salt's targets
// do. An id also matches itself, whatever characters it holds.
func Glob(patterns ...string) func(id string) bool {
	exact := map[string]bool{}
	var globs []string
	for _, pattern := range patterns {
		exact[pattern] = true
		if strings.ContainsAny(pattern, "*?[") {
			globs = append(globs, strings.NewReplacer(`\`, `\\`, "[!", "[^").Replace(pattern))
		}
	}
	return func(id string) bool {
		return exact[id] || slices.ContainsFunc(globs, func(glob string) bool {
			matched, _ := path.Match(glob, id) // a malformed glob may still be an id
			return matched
		})
	}
}

// List returns one page of the minions that q selects.
func (r *Roster) List(q Query) Page {
	page := Page{Minions: []Minion{}}
	minions := r.sorted()
	if q.Limit > chunk {
		// Rows are large, and a list that grew to a fleet's size would be copied many times.
		page.Minions = make([]Minion, 0, min(q.Limit, len(minions)))
	}
	for m := range r.walk(minions) {
		if !r.selects(q, m) {
			continue
		}
		page.Total++
		switch {
		case q.OnlyAccepted:
			if m.Refused == "" {
				page.Accepted = append(page.Accepted, m.id)
			}
		case m.id <= q.After:
		case q.Offset > 0:
			q.Offset--
		case len(page.Minions) < q.Limit:
			page.Minions = append(page.Minions, r.row(m))
		case q.Limit > 0:
			page.Next = page.Minions[q.Limit-1].ID
		}
	}
	page.Counts = r.Counts()
	return page
}

func (r *Roster) selects(q Query, m *minion) bool {
	if q.State != "" && q.State != r.state(m) || q.ID != nil && !q.ID(m.id) {
		return false
	}
	named := q.Search.Finds(m.id)
	at := func(pool, master string, address netip.Addr) bool {
		return (q.Pool == "" || q.Pool == pool) && (q.Master == "" || q.Master == master) &&
			(!q.Network.IsValid() || q.Network.Contains(address)) && (named || q.Search.FindsAddress(address))
	}
	return at(m.Pool, m.Master, m.Address) || slices.ContainsFunc(m.listed(), func(s *subscription) bool {
		return s.settled && at(s.pool, s.master, s.address)
	})
}

func (r *Roster) state(m *minion) State {
	switch {
	case m.shownPresent:
		return Present
	case r.opts.Named[m.Pool] && !r.mayBeUnread(m):
		return Absent
	default:
		return Unknown
	}
}

func (r *Roster) row(m *minion) Minion {
	row := Minion{
		ID: m.id, Address: m.Address.String(), Pool: m.Pool, Master: m.Master, ProtocolVersion: m.Version,
		Key: cmp.Or(m.Refused, report.Accepted), Fingerprint: m.Fingerprint, FingerprintPEM: m.FingerprintPEM,
		LastSignIn: instant(m.LastSignIn), LastRequest: instant(m.LastRequest), Subscriptions: []Subscription{},
	}
	if state := r.state(m); state != Unknown {
		row.Present, row.Since = new(state == Present), instant(m.shownSince)
	}
	for _, s := range m.listed() {
		if s.settled {
			row.Subscriptions = append(row.Subscriptions, Subscription{s.pool, s.master, s.address.String()})
		}
	}
	return row
}

func instant(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// Counts returns the roster's sums.
func (r *Roster) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts
}

// Entered returns how many minions have been put in the roster in this run.
func (r *Roster) Entered() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entered
}

// TurnedAway returns when a minion last found the roster full.
func (r *Roster) TurnedAway() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.turnedAt
}

// Fingerprint returns that of the key which a master last accepted for id, or "".
func (r *Roster) Fingerprint(id string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.minions[id]; m != nil {
		return m.Fingerprint
	}
	return ""
}

// Member is a minion that a pool's masters must be able to serve.
type Member struct {
	ID      string
	Present bool
}

// Salt rotates its AES key daily, so a minion in use signs in about that often.
const inUseFor = 25 * time.Hour

// Members returns, by id, the minions that would need a standby of the pool:
// the present ones, and those that were served lately and not lost since, such
// as tcp minions and hosts that only run salt-call.
func (r *Roster) Members(pool string, now time.Time) []Member {
	minions := r.sorted()
	members := make([]Member, 0, len(minions))
	recent := now.Add(-inUseFor).UnixMilli()
	for m := range r.walk(minions) {
		inUse := m.shownPresent || m.LastRequest > max(recent, m.shownSince)
		if inUse && m.Refused == "" && r.selects(Query{Pool: pool}, m) {
			members = append(members, Member{m.id, m.presence.settled > 0})
		}
	}
	return members
}

// Accepted returns where each minion that is still accepted was last served.
func (r *Roster) Accepted() map[string]report.Acceptance {
	accepted := map[string]report.Acceptance{}
	for m := range r.all() {
		if m.Refused == "" && m.Master != "" {
			accepted[m.id] = report.Acceptance{Pool: m.Pool, Master: m.Master, Address: m.Address, Version: m.Version}
		}
	}
	return accepted
}

// Present returns the ids of the minions that are present.
func (r *Roster) Present() (ids []string) {
	for m := range r.all() {
		if m.shownPresent {
			ids = append(ids, m.id)
		}
	}
	return ids
}

// Clone is an id that is subscribed to one pool from several addresses.
type Clone struct {
	ID        string
	Addresses []string
}

// A minion that changes its address leaves a dead subscription behind, which
// the proxy takes up to a minute to notice.
const cloneAfter = 90 * time.Second

// Clones returns the ids that have been at two addresses for some time, by id.
func (r *Roster) Clones() []Clone {
	r.mu.Lock()
	suspects := make([]*minion, 0, len(r.cloned))
	for m := range r.cloned {
		suspects = append(suspects, m)
	}
	r.mu.Unlock()
	slices.SortFunc(suspects, byID)

	var clones []Clone
	for _, m := range suspects {
		r.mu.Lock()
		if len(m.addresses(r.clock)) < 2 {
			delete(r.cloned, m)
		} else if addresses := m.addresses(r.clock - cloneAfter); len(addresses) > 1 {
			clones = append(clones, Clone{m.id, addresses})
		}
		r.mu.Unlock()
	}
	return clones
}

// addresses returns those of m's subscriptions, opened no later than openedBy,
// that share a pool with one from another address. Lanes may each see a minion
// at an address of their own.
func (m *minion) addresses(openedBy time.Duration) []string {
	var found []string
	for _, a := range m.listed() {
		if slices.ContainsFunc(m.listed(), func(b *subscription) bool {
			return a.pool == b.pool && a.address != b.address && max(a.opened, b.opened) <= openedBy
		}) {
			found = append(found, a.address.String())
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
