package notify

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
)

const (
	// holderTime is how long the passive host of a pair leaves a problem to the holder.
	holderTime = 10 * time.Second
	// followFor is how long the holder's word lasts.
	followFor = 20 * time.Second
)

// Sent is the alerts that are firing and have been delivered, and those of the other host's that
// have been resolved, by the digest of their URL.
type Sent map[string][]alert

// ofHost reports whether a code is about the host that finds it, so that two of them are two problems.
func ofHost(code findings.Code) bool {
	return slices.Contains([]findings.Code{
		heartbeat, findings.DescriptorsLow, findings.MinionsShutOut, findings.KeptRequestsDropped, findings.CertificateExpiring, findings.StateNotSaved,
		findings.StateSetAside, findings.StateRewritten, findings.SpansDropped, findings.SessionKeysUnusable,
	}, code)
}

// Sent returns what the other host of a pair need not send.
func (n *Notifier) Sent() Sent {
	n.mu.Lock()
	defer n.mu.Unlock()
	sent := Sent{}
	for id, s := range n.senders {
		unsent := s.unsent()
		sent[id] = slices.DeleteFunc(slices.AppendSeq(s.firing(), maps.Values(s.ended)), func(a alert) bool {
			return ofHost(a.Code) || slices.ContainsFunc(unsent, func(b alert) bool { return a.ID == b.ID })
		})
	}
	return sent
}

// Follow is for the passive host, and takes what the holder has sent. The
// holder must never call it: then nobody who poses as the other host can silence a pair.
func (n *Notifier) Follow(sent Sent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, s := range n.senders {
		alerts, shared := sent[id]
		if s.holder.until = time.Now().Add(followFor); !shared {
			s.holder = holder{}
		}
		s.follow(alerts)
	}
	signal(n.changed)
}

// Lead ends Follow. The last holder's alerts become this host's, to keep firing and to resolve under the same id.
func (n *Notifier) Lead() {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	for _, s := range n.senders {
		if s.lead(now) {
			n.unsettled = now
			signal(n.changed)
		}
	}
}

// holder is what a passive host knows of the other's alerts to one URL.
type holder struct {
	until   time.Time
	sent    map[string]alert     // by key
	awaited map[string]time.Time // since when this host has found what the holder has not sent
}

func (o *outbox) follow(alerts []alert) {
	o.holder.sent = map[string]alert{}
	for _, a := range alerts {
		k := key(a.Finding)
		if ofHost(a.Code) || !slices.Contains(append(findings.Codes(), findings.Failover), a.Code) {
			continue
		}
		if a.Status == firing {
			o.holder.sent[k] = a
		}
		// The holder has taken it over from this host, and may have resolved it while this one was away.
		if o.open[k].ID == a.ID && (a.Status == firing || o.restored[k]) {
			delete(o.open, k)
			delete(o.restored, k)
		}
	}
}

func (o *outbox) lead(now time.Time) (took bool) {
	for k, a := range o.holder.sent {
		if _, own := o.open[k]; !own && now.Before(o.holder.until) {
			o.open[k], o.restored[k], took = a, true, true
			delete(o.ended, k)
		}
	}
	o.holder = holder{}
	return took
}

// leftToHolder returns the keys of those findings that the holder has sent, or may be about to.
func (h *holder) leftToHolder(found []findings.Finding, now time.Time) map[string]bool {
	left, awaited := map[string]bool{}, map[string]time.Time{}
	for _, f := range found {
		k := key(f)
		switch _, sent := h.sent[k]; {
		case ofHost(f.Code) || !now.Before(h.until):
		case sent:
			left[k] = true
		default:
			awaited[k] = cmp.Or(h.awaited[k], now)
			left[k] = now.Sub(awaited[k]) < holderTime
		}
	}
	h.awaited = awaited
	return left
}

// sameFailover allows for two hosts, which see a master fail at different moments.
func sameFailover(a alert, f findings.Finding, s settings) bool {
	return f.Since.Equal(a.Since) || a.Instance != s.Instance && f.Since.Sub(a.Since).Abs() < holderTime
}
