package findings

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

// Each master's syndic passes on every job, and each peer of a cluster publishes
// it, so a master with no minions sends a copy of a job that did run. Without a
// key a copy shows only by its time and size. The sizes may differ by a block
// of ciphertext and a byte of its header, since each master has its own serial.
const (
	copyTime  = 2 * time.Second
	copyBytes = 17
)

// copies tells a publish that reached nobody from a copy of one that did.
type copies struct {
	heard    map[publishKey]time.Time // the last of its size
	doubtful map[publishKey]time.Time // the first of its size that waits for a heard one
}

type publishKey struct {
	poolMaster
	bytes int
}

func newCopies() copies {
	return copies{heard: map[publishKey]time.Time{}, doubtful: map[publishKey]time.Time{}}
}

func (c copies) add(e *report.Publish) {
	key := publishKey{poolMaster{e.Pool, e.Master}, e.Bytes}
	isCopy := func(other publishKey, at time.Time) bool {
		return other.pool == key.pool && other.master != key.master &&
			max(other.bytes-key.bytes, key.bytes-other.bytes) <= copyBytes && e.Received.Sub(at).Abs() <= copyTime
	}
	if e.Outcome != report.NoMinions {
		c.heard[key] = e.Received
		maps.DeleteFunc(c.doubtful, func(other publishKey, at time.Time) bool {
			return other.poolMaster == key.poolMaster || isCopy(other, at)
		})
		return
	}
	for other, at := range c.heard {
		if isCopy(other, at) {
			return
		}
	}
	if _, waits := c.doubtful[key]; !waits {
		c.doubtful[key] = e.Received
	}
}

// settle moves to unheard each publish that can no longer turn out to be a copy.
func (c copies) settle(now time.Time, unheard map[poolMaster]time.Time) {
	maps.DeleteFunc(c.heard, func(_ publishKey, at time.Time) bool { return now.Sub(at) > 2*copyTime })
	for key, at := range c.doubtful {
		if now.Sub(at) > copyTime {
			delete(c.doubtful, key)
			if at.After(unheard[key.poolMaster]) {
				unheard[key.poolMaster] = at
			}
		}
	}
}

// expiredJob is one that its master's engine has given up.
type expiredJob struct {
	jid string
	at  time.Time
}

// Engines returns the engine.Observer by which the Watcher hears of jobs that could not be relayed.
func (w *Watcher) Engines() engine.Observer { return expiries{w.history} }

type expiries struct{ history *history }

func (expiries) Linked(string, engine.Hello, time.Time) {}
func (expiries) Unlinked(string, error, time.Time)      {}
func (expiries) Removed(string)                         {}

func (e expiries) Polled(master string, poll engine.Poll, at time.Time) {
	for i := range poll.Summaries {
		if s := &poll.Summaries[i]; s.Type == engine.ExpiredSummary {
			e.history.mu.Lock()
			e.history.expired[master] = expiredJob{jobs.CheckedJID(s.JID), at.Add(-time.Duration(max(poll.Now-s.Time, 0) * float64(time.Second)))}
			e.history.mu.Unlock()
		}
	}
}

func (h *history) ofExpired(status report.Status, now time.Time) (found []Finding) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.expired, func(_ string, job expiredJob) bool { return now.Sub(job.at) > unheardFor })
	for master, job := range h.expired {
		if i := slices.IndexFunc(status.Pools, func(pool report.PoolStatus) bool {
			return slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Address == master })
		}); i >= 0 {
			found = append(found, Finding{
				Code: JobUnheard, Pool: status.Pools[i].Name, Master: master,
				Message: fmt.Sprintf("master %s has given up job %s, which it could not get to the minions in time", master, job.jid),
				Remedy:  "See that the active master's link is up. Then check with `salt-run jobs.lookup_jid` who has run the job, and run it again.",
			})
		}
	}
	return found
}
