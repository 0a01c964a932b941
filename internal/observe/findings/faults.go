package findings

import (
	"cmp"
	"fmt"

	"github.com/saltweir/saltweir/report"
)

// ofFault returns the zero Finding for a master with no Fault.
func ofFault(m report.MasterStatus) Finding {
	switch m.Fault {
	case report.FaultAuthWorkers:
		return Finding{
			Code: AuthWorkersStalled, Master: m.Address,
			Message: fmt.Sprintf("master %s answers no auth, though it answers other requests", m.Address),
			Remedy:  "Look on it for stopped or stuck workers of the worker_pools entry that takes _auth, then restart salt-master.",
		}
	case report.FaultBadLoad:
		f := Finding{
			Code: MasterBadLoad, Master: m.Address, Message: badLoad(m),
			Remedy: "Compare its clock with the minions'. With request_server_ttl set, it refuses every request that seems older than that.",
		}
		if m.Active {
			f.Code = ActiveBadLoad
		}
		return f
	case report.FaultSlowRequests:
		var ids []string
		for _, id := range *cmp.Or(m.SlowMinions, &ids) {
			ids = append(ids, report.Text(id))
		}
		f := Finding{
			Code: SlowRequests, Master: m.Address, Message: fmt.Sprintf("slow requests may have taken every worker of master %s", m.Address),
			Remedy: "Look on it for a slow pillar, returner or file server, or raise worker_threads. A move would only take this load to the next master.",
		}
		if len(ids) > 0 {
			f.Message += "; the oldest are from " + some(ids)
		}
		return f.about(ids)
	default:
		return Finding{}
	}
}

func badLoad(m report.MasterStatus) string {
	return fmt.Sprintf("master %s refuses the requests of minions that have just authenticated, as it does when its clock is off", m.Address)
}

func degraded(m report.MasterStatus) string {
	return fmt.Sprintf("master %s is degraded: %s", m.Address, m.Reason)
}
