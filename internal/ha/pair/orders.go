package pair

import (
	"slices"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/report"
)

// order is a command for this host's saltweir.
type order struct {
	command control.Command[control.OrderRequest, control.OrderReply]
	control.OrderRequest
}

// tells reports whether the holder's pool says where the fleet belongs. One with no master does only by its drains.
func tells(holder report.PoolStatus) bool {
	return holder.Ready || slices.ContainsFunc(holder.Masters, func(m report.MasterStatus) bool { return m.Drained })
}

// toMatch returns the orders that give a passive pool the holder's drains and
// active master. Their sequence matters: enabling ends a switch, and a drain
// needs another master to be usable.
func toMatch(own, holder report.PoolStatus) []order {
	var enables, switches, drains []order
	for _, theirs := range holder.Masters {
		ours := masterAt(own, theirs.Address)
		request := control.OrderRequest{Pool: own.Name, Master: ours.Address}
		switch {
		case ours.Address == "":
		case ours.Drained && !theirs.Drained:
			enables = append(enables, order{control.Enable, request})
		case theirs.Drained && !ours.Drained:
			request.Force = !holder.Ready // the operator has drained the last master, as in a lane
			drains = append(drains, order{control.Drain, request})
		case own.Policy != config.Failover || !theirs.Active || theirs.Drained || holder.Moving:
		case ours.State.Live() && !ours.Switched && (!ours.Active || theirs.Switched):
			// The fleet is on that master, whatever this host last learnt of its readiness.
			request.Force = true
			switches = append(switches, order{control.Switch, request})
		}
	}
	return append(append(enables, switches...), drains...)
}

// toRelease returns the order that ends a switch which only served to follow
// the last holder, so that failback_after applies again.
func toRelease(own, holder report.PoolStatus) []order {
	for _, ours := range own.Masters {
		if theirs := masterAt(holder, ours.Address); ours.Switched && theirs.Active && !theirs.Switched {
			return []order{{control.Enable, control.OrderRequest{Pool: own.Name, Master: ours.Address}}}
		}
	}
	return nil
}
