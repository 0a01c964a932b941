package findings

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	// A minion that cannot connect tries again within 11 s.
	shutOutFor = time.Minute
	maxDenied  = 1024
)

// denial is connections that saltweir itself has turned away, with no pause as long as shutOutFor.
type denial struct {
	last   time.Time
	count  int
	detail string // of the last one
}

func (d denial) again(e *report.Refusal, now time.Time) denial {
	if now.Sub(d.last) >= shutOutFor {
		d.count = 0
	}
	return denial{now, d.count + 1, e.Detail}
}

type deniedAddress struct {
	cause   report.Cause
	address netip.Addr
}

func (h *history) deny(e *report.Refusal, now time.Time) {
	switch e.Cause {
	case report.CauseDescriptors, report.CauseConnections:
		h.mu.Lock()
		defer h.mu.Unlock()
		h.full = h.full.again(e, now)
	case report.CausePerAddress, report.CauseNetwork:
		h.mu.Lock()
		defer h.mu.Unlock()
		key := deniedAddress{e.Cause, e.Peer.Addr()}
		before, _ := h.denied.Peek(key)
		h.denied.Add(key, before.again(e, now))
	}
}

func (h *history) outOfConnections() denial {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.full
}

// deniedLately returns the addresses that each cause is keeping out.
func (h *history) deniedLately(now time.Time) map[report.Cause][]netip.Addr {
	h.mu.Lock()
	defer h.mu.Unlock()
	denied := map[report.Cause][]netip.Addr{}
	for _, key := range h.denied.Keys() {
		if d, _ := h.denied.Peek(key); now.Sub(d.last) < shutOutFor {
			denied[key.cause] = append(denied[key.cause], key.address)
		}
	}
	return denied
}

func ofFull(d denial) Finding {
	return Finding{
		Code: MinionsShutOut, Subject: string(report.CauseConnections),
		Message: fmt.Sprintf("minions are shut out, with %s refused so far: %s", plural(d.count, "connection"), d.detail),
		Remedy:  "Raise limits.connections and reload, or the descriptor limit (LimitNOFILE under systemd) and restart. Allow 4 descriptors for each minion.",
	}
}

// ofDenied finds known minions at the addresses that saltweir keeps out.
func (w *Watcher) ofDenied(now time.Time) []Finding {
	var found []Finding
	denied := w.history.deniedLately(now)
	for _, limit := range []struct {
		cause           report.Cause
		atLeast         int // known minions at the address
		setting, remedy string
	}{
		// One host that hoards connections harms only itself, and is a noisy peer.
		{report.CausePerAddress, 2, "limits.connections_per_address", "If that address is a NAT gateway, raise the limit and reload."},
		{report.CauseNetwork, 1, "allow_networks", "Add their network and reload. If they are meant to stay out, `saltweir forget` them."},
	} {
		if len(denied[limit.cause]) == 0 {
			continue
		}
		var at, ids []string
		for address, behind := range w.roster.Behind(denied[limit.cause]) {
			if len(behind) >= limit.atLeast {
				at, ids = append(at, address.String()), append(ids, behind...)
			}
		}
		if len(ids) > 0 {
			found = append(found, Finding{
				Code: MinionsShutOut, Subject: string(limit.cause), Remedy: limit.remedy,
				Message: fmt.Sprintf("minions are shut out by %s, which refuses %s, the address of %s", limit.setting, some(distinct(at)), some(distinct(ids))),
			}.about(distinct(ids)))
		}
	}
	return found
}
