package findings

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// Role is a host's part in a pair.
type Role string

// The roles.
const (
	Holder  Role = "holder"
	Passive Role = "passive"
)

// Pair is how a host stands with the other of its pair. Its JSON form is served
// in /api/v1/status, so its field names are a promise.
type Pair struct {
	Role      Role         `json:"role"`
	Addresses []netip.Addr `json:"addresses"`
	Peer      string       `json:"peer"` // the other host's admin port
	PeerURL   string       `json:"peer_url"`
	PeerHeard bool         `json:"peer_heard"`
	// PeerUnready says that the other host answers, but that keepalived has not lately found it fit, or its follower is not running.
	PeerUnready bool   `json:"peer_unready"`
	Holder      string `json:"holder"` // Peer, if this host is passive and has heard that one hold the address

	// HolderSays is the holder's own verdict, which has the minions' side of things.
	HolderSays Verdict `json:"-"`
	noted      time.Time
}

// Pair notes how this host stands. It holds only for as long as it is repeated.
func (w *Watcher) Pair(p Pair) {
	p.noted = time.Now()
	if w.pair.Store(&p); p.Role == Holder {
		for _, pool := range w.seen.Load().Status.Pools {
			w.history.note(pool.Name, func(p *poolHistory) { p.passiveUntil = time.Time{} })
		}
	}
}

// current returns nil for a Pair that has lapsed.
func (p *Pair) current() *Pair {
	if p == nil || time.Since(p.noted) > passiveFor {
		return nil
	}
	return p
}

// amend keeps a host from calling the fleet safe when only the other could know.
func (p *Pair) amend(v Verdict) Verdict {
	rank := func(w Word) int { return slices.Index([]Word{Safe, AtRisk, Down}, w) }
	switch v.Pair = p; {
	case p == nil:
	case p.Holder != "" && rank(p.HolderSays.Word) > rank(v.Word):
		v.Word, v.Tone = p.HolderSays.Word, Warning
		if v.Summary = p.passive() + ", where " + p.HolderSays.Summary; p.HolderSays.Tone == Critical {
			v.Tone = Critical
		}
	case v.Word != Safe:
	case p.Role == Passive && p.Holder == "":
		v.Word, v.Tone, v.Summary = AtRisk, Warning, fmt.Sprintf("this host is passive, and has not heard that %s holds the address", p.Peer)
	case !p.PeerHeard:
		v.Tone, v.Summary = Warning, fmt.Sprintf("%s; but the other host of the pair, %s, does not answer", v.Summary, p.Peer)
	case p.PeerUnready:
		v.Tone, v.Summary = Warning, fmt.Sprintf("%s; but the other host of the pair, %s, is not fit, or runs no keepalived or saltweir-pair.service", v.Summary, p.Peer)
	}
	return v
}

func (p *Pair) passive() string {
	if p == nil || p.Holder == "" {
		return "this host is passive: the other of the pair has the minions"
	}
	return fmt.Sprintf("this host is passive: %s has the minions", p.Holder)
}
