package roster

import (
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/saltweir/saltweir/report"
)

// leastVouch outlasts a few calls of Vouch, whatever the settings.
const leastVouch = 10 * time.Second

// Vouch keeps the minions that Adopt found present from being lost, for the grace of a start.
func (r *Roster) Vouch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.vouchedUntil = r.clock + max(r.opts.StartupGrace, leastVouch)
}

// Adopt makes these pools' part of the roster match a page of the other host's, which began after an id.
// It is no news of this host's, so Advance announces none of it. A minion that is subscribed here keeps its own facts.
func (r *Roster) Adopt(page Page, after string, pools []string) {
	listed := map[string]bool{}
	for _, row := range page.Minions {
		if listed[row.ID] = true; slices.Contains(pools, row.Pool) {
			r.adopt(row)
		}
	}
	var gone bool
	for m := range r.all() {
		if m.id > after && (page.Next == "" || m.id <= page.Next) && !listed[m.id] && len(m.subs) == 0 && slices.Contains(pools, m.Pool) {
			if !m.absent() {
				r.setPresent(m, false, m.Since) // the next round forgets it
			} else {
				r.forget(m)
				gone = true
			}
		}
	}
	if gone {
		r.compact()
	}
}

func (r *Roster) adopt(row Minion) {
	id := row.ID
	if id == "" || strings.ContainsFunc(id+row.Master+row.Fingerprint+row.FingerprintPEM+string(row.Key), unicode.IsControl) {
		return // no roster gives that
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.minions[id]
	if m == nil || !m.verified {
		if r.counts.Known >= r.opts.MaxMinions {
			return
		}
		m = r.enter(id, m)
	}
	if m.vouched = row.Present != nil && *row.Present && r.opts.Named[row.Pool]; m.presence.settled > 0 {
		return
	}
	r.setPresent(m, m.vouched, millis(row.Since))
	was := m.facts
	m.Address, _ = netip.ParseAddr(row.Address)
	m.Pool, m.Master, m.Version, m.Refused = row.Pool, row.Master, row.ProtocolVersion, ""
	m.Fingerprint, m.FingerprintPEM, m.LastSignIn = row.Fingerprint, row.FingerprintPEM, millis(row.LastSignIn)
	if row.Key != report.Accepted {
		m.Refused = row.Key
	}
	changed := m.facts != was
	if m.LastRequest = millis(row.LastRequest); changed || m.LastRequest-m.savedRequest > saveRequestEvery.Milliseconds() {
		r.touch(m)
	}
}

func (r *Roster) setPresent(m *minion, present bool, since int64) {
	if m.Present == present && m.Since == since {
		return
	}
	m.presence.present, m.Present, m.Since = present, present, since
	r.touch(m)
	r.unshown = append(r.unshown, m)
	if present {
		r.awaitVouched(m)
	}
}

// awaitVouched puts a minion's loss off for as long as the other host is taken to have it.
func (r *Roster) awaitVouched(m *minion) {
	m.presence.lostAt = r.vouchedUntil
	r.restored.add(r.vouchedUntil, m)
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
