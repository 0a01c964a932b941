package findings

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/saltweir/saltweir/report"
)

// How long a problem that shows only in events is taken to last.
const (
	flapWindow = 10 * time.Minute
	flapsAt    = 3
	unheardFor = 10 * time.Minute
	shortFor   = 5 * time.Minute // of descriptors, of room in the roster, of room for spans
	pendingFor = 2 * time.Minute // a pending minion asks again every 10 s
	// Long enough to outlast Alertmanager's group_wait.
	failoverFor = 5 * time.Minute
	// A rejected minion exits, so its silence does not mean that all is well.
	rejectedFor = time.Hour

	maxRefused = 5000
)

// history keeps what the data path's events say, for as long as that matters.
type history struct {
	mu        sync.Mutex // guards the rest; the data path takes it
	falls     map[poolMaster][]time.Time
	unheard   map[poolMaster]time.Time
	copies    copies
	expired   map[string]expiredJob       // the last, by master
	failovers map[poolMaster]*report.Move // by the master that was left
	refused   *simplelru.LRU[minionKey, refusal]
	pools     map[string]poolHistory
	full      denial // for want of descriptors or connections
	denied    *simplelru.LRU[deniedAddress, denial]
	losses    map[lossKey]*loss

	keptTotals, cutTotals map[tallyKey]int
}

type poolHistory struct {
	moved        time.Time
	rekeyed      time.Time // when its minions last had to sign in again, for a move or any other reason
	passiveUntil time.Time
}

func (h *history) ofPool(name string) poolHistory {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.pools[name]
}

func (h *history) note(pool string, change func(*poolHistory)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.pools[pool]
	change(&p)
	h.pools[pool] = p
}

type poolMaster struct{ pool, master string }

type minionKey struct{ pool, id, fingerprint string }

type refusal struct {
	minionKey
	outcome   report.Outcome
	address   netip.Addr
	master    string
	first, at time.Time
	known     string // the fingerprint that the roster had for the id at the time
}

func newHistory() *history {
	refused, _ := simplelru.NewLRU[minionKey, refusal](maxRefused, nil) // it fails only for a size below 1
	denied, _ := simplelru.NewLRU[deniedAddress, denial](maxDenied, nil)
	return &history{
		falls: map[poolMaster][]time.Time{}, unheard: map[poolMaster]time.Time{}, failovers: map[poolMaster]*report.Move{}, refused: refused,
		copies: newCopies(), expired: map[string]expiredJob{},
		pools: map[string]poolHistory{}, denied: denied, losses: map[lossKey]*loss{}, keptTotals: map[tallyKey]int{}, cutTotals: map[tallyKey]int{},
	}
}

func (h *history) report(event report.Event, fingerprint func(id string) string) {
	switch e := event.(type) {
	case *report.Request:
		if e.Kind == report.KindSignIn {
			h.signIn(e, fingerprint)
		}
	case *report.Health:
		if e.State == report.Down && e.Previous.Live() {
			h.mu.Lock()
			defer h.mu.Unlock()
			m := poolMaster{e.Pool, e.Master}
			h.falls[m] = append(h.falls[m], e.Time)
		}
	case *report.Serving:
		h.note(e.Pool, func(p *poolHistory) { p.rekeyed = e.Time })
	case *report.Rekey:
		h.note(e.Pool, func(p *poolHistory) { p.rekeyed = e.Time })
	case *report.Move:
		h.note(e.Pool, func(p *poolHistory) { p.moved, p.rekeyed = e.Time, e.Time })
		if !e.Planned {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.failovers[poolMaster{e.Pool, e.From}] = e
		}
	case *report.Publish:
		h.mu.Lock()
		defer h.mu.Unlock()
		if !e.Relayed {
			h.copies.add(e)
		}
		if e.Outcome != report.NoMinions {
			delete(h.unheard, poolMaster{e.Pool, e.Master})
		}
	case *report.Refusal:
		h.deny(e, time.Now())
	case *report.KeptRequest:
		h.kept(e)
	case *report.TransferCut:
		h.cut(e)
	}
}

func (h *history) signIn(e *report.Request, fingerprint func(id string) string) {
	key := minionKey{e.Pool, report.Text(e.MinionID), e.Fingerprint.Body}
	known := fingerprint(key.id)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch e.Outcome {
	case report.Accepted:
		h.refused.Remove(key)
	case report.Pending, report.Rejected, report.Full:
		// A sign-in that was held through a failover was received before it.
		at := e.Received.Add(e.QueueTime + e.MasterTime)
		before, _ := h.refused.Peek(key)
		h.refused.Add(key, refusal{key, e.Outcome, e.Peer.Addr(), e.Master, cmp.Or(before.first, at), at, known})
	}
}

// pardon forgets the falls of drained masters, which are restarted on purpose,
// and the jobs of a pool with no minions, as on the passive host of a pair.
func (h *history) pardon(pool report.PoolStatus) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.falls, func(m poolMaster, _ []time.Time) bool { return m.pool == pool.Name && isDrained(pool, m.master) })
	maps.DeleteFunc(h.failovers, func(m poolMaster, _ *report.Move) bool { return m.pool == pool.Name && isDrained(pool, m.master) })
	maps.DeleteFunc(h.copies.doubtful, func(p publishKey, _ time.Time) bool { return p.pool == pool.Name && pool.Subscribers == 0 })
	maps.DeleteFunc(h.unheard, func(m poolMaster, _ time.Time) bool { return m.pool == pool.Name && pool.Subscribers == 0 })
}

func (h *history) ofFailovers(now time.Time) []Finding {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.failovers, func(_ poolMaster, move *report.Move) bool { return now.Sub(move.Time) > failoverFor })
	var found []Finding
	for _, move := range h.failovers {
		to := cmp.Or(move.To, "its other masters")
		found = append(found, Finding{
			Code: Failover, Severity: Failover.Severity(), Pool: move.Pool, Master: move.From, Since: move.Time.UTC(),
			Message: fmt.Sprintf("pool %q has failed over to %s, because %s", move.Pool, to, move.Reason),
			Remedy:  fmt.Sprintf("Find out why %s failed. Without the link, run jobs on %s.", move.From, to),
		})
	}
	slices.SortFunc(found, func(a, b Finding) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Master, b.Master))
	})
	return found
}

func (h *history) ofMasters(now time.Time) []Finding {
	h.mu.Lock()
	defer h.mu.Unlock()
	var found []Finding
	for m, falls := range h.falls {
		falls = slices.DeleteFunc(falls, func(at time.Time) bool { return now.Sub(at) > flapWindow })
		if h.falls[m] = falls; len(falls) == 0 {
			delete(h.falls, m)
		} else if len(falls) >= flapsAt {
			found = append(found, Finding{
				Code: MasterFlapping, Pool: m.pool, Master: m.master,
				Message: fmt.Sprintf("master %s has gone down %d times in ten minutes", m.master, len(falls)),
				Remedy:  "The journal's master.health events give the reason for each. Look for a restart loop, a lack of memory or a lossy network.",
			})
		}
	}
	h.copies.settle(now, h.unheard)
	maps.DeleteFunc(h.unheard, func(_ poolMaster, at time.Time) bool { return now.Sub(at) > unheardFor })
	for m, at := range h.unheard {
		found = append(found, Finding{
			Code: JobUnheard, Pool: m.pool, Master: m.master,
			Message: fmt.Sprintf("a job was published on master %s at %s, where no minion listens", m.master, at.UTC().Format(time.RFC3339)),
			Remedy:  "Run it again on the active master.",
		})
	}
	return found
}

// refusals returns those that still stand, by id.
func (h *history) refusals(now time.Time, fingerprint func(id string) string) []refusal {
	h.mu.Lock()
	all := h.refused.Values()
	h.mu.Unlock()
	all = slices.DeleteFunc(all, func(r refusal) bool {
		lasts := rejectedFor
		if r.outcome != report.Rejected {
			lasts = pendingFor
		}
		// A key accepted since then is the minion's new one, which ends the matter.
		return now.Sub(r.at) > lasts || fingerprint(r.id) != r.known
	})
	slices.SortFunc(all, func(a, b refusal) int { return cmp.Or(strings.Compare(a.id, b.id), a.at.Compare(b.at)) })
	return all
}

// ofKeys takes refusals in the order of their ids.
func ofKeys(refusals []refusal) []Finding {
	ids, where := map[Code][]string{}, map[Code][]string{}
	for i, r := range refusals {
		if r.outcome == report.Full {
			continue
		}
		otherKey := func(j int) bool {
			return j >= 0 && j < len(refusals) && refusals[j].id == r.id && refusals[j].fingerprint != r.fingerprint
		}
		code := KeysRejected
		if r.outcome == report.Pending {
			code = KeysPending
		} else if r.known != "" && r.known != r.fingerprint || otherKey(i-1) || otherKey(i+1) {
			code = IDWithTwoKeys
		}
		if n := len(ids[code]); n == 0 || ids[code][n-1] != r.id {
			ids[code] = append(ids[code], r.id)
			where[code] = append(where[code], fmt.Sprintf("%s (from %s)", r.id, r.address))
		}
	}
	var found []Finding
	for _, f := range []Finding{
		{Code: KeysPending, Message: "waiting for a master to accept its key: ",
			Remedy: "Compare `salt-key -f ID` with the fingerprint in the journal's auth.pending event, then run `salt-key -a ID`; without the link, on every master."},
		{Code: KeysRejected, Message: "rejected by a master, which makes a minion exit: ",
			Remedy: "If the host is yours, delete the key that the masters hold with `salt-key -d ID`, and start the minion again."},
		{Code: IDWithTwoKeys, Message: "authenticated with a second key under one id: ",
			Remedy: "If the host was rebuilt, delete its old key with `salt-key -d ID`. If it is a clone or a stranger, the journal's auth.rejected event has its fingerprint."},
	} {
		if len(ids[f.Code]) > 0 {
			f.Message += some(where[f.Code])
			found = append(found, f.about(ids[f.Code]))
		}
	}
	return found
}
