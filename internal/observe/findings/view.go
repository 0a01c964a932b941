package findings

import (
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/view"
	"github.com/saltweir/saltweir/report"
)

// Explanation returns the view of the page that explains f.
func (f Finding) Explanation() view.Address {
	switch f.Code {
	case MinionsVanished, ManyMinionsLost:
		if len(f.Minions) == 0 { // the roster cannot tell who is absent
			return view.Minions("", f.Pool, "", "")
		}
		return view.Minions("", f.Pool, "", string(roster.Absent))
	case IDWithTwoKeys, IDAtTwoAddresses:
		if f.Count == 1 {
			return view.Minion(f.Minions[0], f.Pool)
		}
		return view.Overview(string(f.Code))
	case MinionsRefused:
		return view.Events("auth.*", "")
	case KeysRejected:
		return view.Events(string(journal.AuthRejected), "")
	case KeysPending:
		return view.Events(string(journal.AuthPending), "")
	case Failover:
		return view.Events(string(journal.MasterChanged), "")
	case MasterFlapping:
		return view.Events(string(journal.MasterHealth), "")
	case StaleDNS:
		return view.Events("dns.*", "")
	case ActiveBadLoad, MasterBadLoad:
		return view.Requests("", f.Master, string(report.BadLoad))
	case SlowRequests, AuthWorkersStalled:
		return view.Requests("", f.Master, "").With("view", "slowest")
	}
	if f.Pool != "" || f.Master != "" {
		return view.Masters(f.Pool, f.Master)
	}
	return view.Overview(string(f.Code))
}
