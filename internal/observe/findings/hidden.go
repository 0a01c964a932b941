package findings

import (
	"slices"

	"github.com/saltweir/saltweir/report"
)

// outOfSight says that a finding's absence from a look would not show that it has ended.
func outOfSight(f Finding, status report.Status) bool {
	pool, ok := poolOf(f, status)
	if !ok {
		return false
	}
	switch f.Code {
	case NoLiveMaster, MinionsVanished, ManyMinionsLost, MinionsRefused:
		return !pool.Ready
	case NoStandby:
		return !pool.Ready || undecided(pool)
	}
	i := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Address == f.Master && !m.Draining })
	if i < 0 {
		return false
	}
	m := pool.Masters[i]
	unwatched := m.Drained || !m.State.Live()
	switch f.Code {
	case MasterDown:
		return !m.State.Live()
	case MasterDegraded, WrongPublishPort, ActiveWrongKey, StandbyWrongKey, StandbyRejects, StandbyNotReady, StandbyUnchecked:
		return unwatched
	case IdentityRefused, IdentityDistrustsMaster:
		return unwatched || m.Identity != nil && m.Identity.State == report.IdentityUnknown
	case DeepProbeFailing:
		return unwatched || m.Identity != nil && m.Identity.State != report.IdentityAccepted
	case NotOnPreferredMaster:
		return m.Drained || !pool.Ready
	default:
		return false
	}
}

func poolOf(f Finding, status report.Status) (report.PoolStatus, bool) {
	for _, pool := range status.Pools {
		if pool.Name == f.Pool {
			return pool, true
		}
	}
	return report.PoolStatus{}, false
}
