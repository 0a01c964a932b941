package findings

import (
	"fmt"
	"slices"

	"github.com/saltweir/saltweir/report"
)

// ofSharedKeys finds the masters that are meant to share keys, and do not. A link that is down has a finding of its own.
func ofSharedKeys(pool report.PoolStatus) (found []Finding) {
	unlinked := func(m report.MasterStatus) bool { return m.Link != report.LinkUp }
	if slices.ContainsFunc(activeMasters(pool), unlinked) {
		return nil
	}
	for _, m := range pool.Masters {
		if m.SharedKeys == report.KeysMissing && !unlinked(m) && isWatched(pool, m.Address) {
			found = append(found, Finding{
				Code: KeysNotShared, Master: m.Address,
				Message: fmt.Sprintf("master %s does not share keys, so a failover makes every minion auth again: %s", m.Address, m.SharedKeysReason),
				Remedy:  "Mend that cause, or turn saltweir:share_keys off on every master of the pool. Until then a failover is paced, and slower.",
			})
		}
	}
	return found
}

// failoverKind ends a sentence about a pool's standbys. It is empty unless its masters are meant to share keys.
func (e Evidence) failoverKind(pool report.PoolStatus) (kind string) {
	for _, m := range pool.Masters {
		if m.Active || !isWatched(pool, m.Address) || standbyOf(e.Standbys, pool, m).Unfit() {
			continue
		}
		if link, _ := e.Link.Master(pool.Name, m.Address); m.SharedKeys == report.KeysHeld && link.Warm {
			return "; a failover needs no new auth"
		}
		if m.SharedKeys == report.KeysJoining || m.SharedKeys == report.KeysMissing {
			kind = "; without the shared keys, a failover makes every minion auth again"
		}
	}
	if first(e.Findings, func(f Finding) bool { return f.Severity == Warning }).Code == KeysNotShared {
		return "" // the summary goes on to give that finding
	}
	return kind
}
