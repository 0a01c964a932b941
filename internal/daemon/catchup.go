package daemon

import (
	"fmt"
	"slices"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
)

// successors names the masters to which an order would move a pool's minions, and says whether each of them
// would get some. It names none if the order moves nobody, or if the proxy will refuse it anyway.
type successors func(pool report.PoolStatus, named report.MasterStatus) (masters []string, each bool)

func afterDrain(pool report.PoolStatus, named report.MasterStatus) (masters []string, each bool) {
	if !named.Active || named.Drained {
		return nil, false
	}
	for _, m := range pool.Masters {
		if m.Address != named.Address && m.State.Live() && !m.Drained && !m.Draining {
			masters = append(masters, m.Address)
		}
	}
	return masters, pool.Policy == config.Spread
}

func afterSwitch(pool report.PoolStatus, named report.MasterStatus) (masters []string, each bool) {
	if pool.Policy != config.Failover || named.Active || named.Switched || !named.State.Live() || named.Drained || named.Draining {
		return nil, false
	}
	return []string{named.Address}, true
}

// awaitCatchUp puts off an order that would move minions to a master that is not warm, or is about to get the shared keys.
// Where the proxy has a choice, it takes one that is, unless that is unfit.
func awaitCatchUp(r control.OrderRequest, next successors, status report.Status, survey mirror.Survey, standbys []readiness.Standby) error {
	for _, pool := range status.Pools {
		i := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Address == r.Master })
		if r.Force || pool.Name != r.Pool || i < 0 {
			continue
		}
		masters, each := next(pool, pool.Masters[i])
		var reasons []string
		warm := false
		for _, address := range masters {
			if m, linked := survey.Master(pool.Name, address); linked && !m.Warm {
				reasons = append(reasons, address+whyNotWarm(m))
			} else if why := whyJoining(pool, address); why != "" {
				reasons = append(reasons, fmt.Sprintf("%s does not hold the shared keys (%s)", address, why))
			} else if !slices.ContainsFunc(standbys, func(s readiness.Standby) bool { return s.Pool == pool.Name && s.Address == address && s.Unfit() }) {
				warm = true
			}
		}
		if len(reasons) > 0 && (each || !warm) {
			reason := reasons[0]
			return control.Later{Reason: reason, Message: fmt.Sprintf(
				"%s, so pool %q was not moved; `saltweir status` says why, and --force moves it anyway", reason, pool.Name)}
		}
	}
	return nil
}

func whyJoining(pool report.PoolStatus, address string) string {
	for _, m := range pool.Masters {
		if m.Address == address && m.SharedKeys == report.KeysJoining {
			return m.SharedKeysReason
		}
	}
	return ""
}

func whyNotWarm(m mirror.Master) string {
	switch {
	case m.CaughtUp:
		return " does not mirror all that the serving master has"
	case m.Link != report.LinkUp:
		return " has not caught up (its link is down)"
	case m.BehindSeconds != nil:
		return fmt.Sprintf(" has not caught up (it is %.0f s behind)", *m.BehindSeconds)
	default:
		return " has not caught up"
	}
}
