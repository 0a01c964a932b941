package findings

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/report"
)

const (
	// Nothing shows when the harm of a loss has been put right, so it is told for this long.
	lossFor = time.Hour
	// Beyond this many minions, a loss names no more.
	maxLosers = 5000
)

// loss is a run of requests or transfers that a pool's minions have lost, with no pause as long as lossFor.
type loss struct {
	last    time.Time
	causes  map[string]int
	minions map[string]bool
}

type lossKey struct {
	code Code
	pool string
}

// tallyKey is a counter's labels: the pool, and a KeptOutcome or a transfer's direction.
type tallyKey struct{ pool, label string }

var dropCauses = []struct {
	outcome report.KeptOutcome
	words   string
}{
	{report.KeptNoRoom, "over admission.keep_size"},
	{report.KeptTooOld, "older than admission.keep_age"},
	{report.KeptRefused, "refused by the master"},
}

const upload, download = "upload", "download"

func (h *history) kept(e *report.KeptRequest) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.keptTotals[tallyKey{e.Pool, string(e.Outcome)}]++
	for _, cause := range dropCauses {
		if cause.outcome == e.Outcome {
			h.lose(lossKey{KeptRequestsDropped, e.Pool}, cause.words, whose(e.MinionID, e.Peer), e.Time)
		}
	}
}

func (h *history) cut(e *report.TransferCut) {
	direction := download
	if e.Upload {
		direction = upload
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cutTotals[tallyKey{e.Pool, direction}]++
	h.lose(lossKey{TransfersCut, e.Pool}, direction, whose(e.MinionID, e.Peer), e.Time)
}

// whose falls back on the address, since before protocol 3 a request names no minion.
func whose(id string, peer netip.AddrPort) string {
	return cmp.Or(report.Text(id), peer.Addr().String())
}

func (h *history) lose(key lossKey, cause, minion string, at time.Time) {
	l := h.losses[key]
	if l == nil {
		l = &loss{causes: map[string]int{}, minions: map[string]bool{}}
		h.losses[key] = l
	}
	l.last = at
	l.causes[cause]++
	if len(l.minions) < maxLosers {
		l.minions[minion] = true
	}
}

func (h *history) ofLosses(now time.Time) []Finding {
	h.mu.Lock()
	defer h.mu.Unlock()
	var found []Finding
	for key, l := range h.losses {
		if now.Sub(l.last) > lossFor {
			delete(h.losses, key)
			continue
		}
		f, ids := Finding{Code: key.code, Pool: key.pool}, slices.Sorted(maps.Keys(l.minions))
		if key.code == TransfersCut {
			f.Message = fmt.Sprintf("a master was lost in the middle of a file transfer (%s, %s) of %s",
				plural(l.causes[upload], upload), plural(l.causes[download], download), some(ids))
			f.Remedy = "Repeat each `cp.push`, `cp.get_file` or state that was running there, or check the file's hash: it may be spliced from two masters."
		} else {
			f.Message = fmt.Sprintf("pool %q has dropped %s, from %s", key.pool, l.dropped(), some(ids))
			f.Remedy = "Those minions' returns, events or mine updates are lost unless they sent them again, so check what they last ran. " +
				"Raise the bound that was met; if the master refused them, it has restarted since or request_server_ttl had passed."
		}
		found = append(found, f.about(ids))
	}
	return found
}

func (l *loss) dropped() string {
	var total int
	var parts []string
	for _, cause := range dropCauses {
		if n := l.causes[cause.words]; n > 0 {
			total, parts = total+n, append(parts, fmt.Sprint(n, " ", cause.words))
		}
	}
	return fmt.Sprintf("%s (%s)", plural(total, "kept request"), strings.Join(parts, ", "))
}
