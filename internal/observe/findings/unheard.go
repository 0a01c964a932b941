package findings

import (
	"maps"
	"time"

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
