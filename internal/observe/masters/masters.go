// Package masters answers two questions of a status, for the verbs and the
// routes alike: which master is meant by a name, and where jobs are to be run.
package masters

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/report"
)

// Find returns the masters that an operator may mean by an address, with or
// without the port, or by a name in the config. known is all that could be typed.
func Find(status report.Status, typed string) (addresses, known []string) {
	wanted := strings.TrimSuffix(typed, ".")
	if address, err := netip.ParseAddrPort(typed); err == nil {
		wanted = address.String()
	} else if ip, err := netip.ParseAddr(strings.Trim(typed, "[]")); err == nil {
		wanted = ip.String()
	}
	for _, pool := range status.Pools {
		for _, m := range pool.Masters {
			for _, alias := range aliases(m) {
				if !slices.Contains(known, alias) {
					known = append(known, alias)
				}
				if strings.EqualFold(strings.TrimSuffix(alias, "."), wanted) && !slices.Contains(addresses, m.Address) {
					addresses = append(addresses, m.Address)
				}
			}
		}
	}
	return addresses, known
}

func aliases(m report.MasterStatus) []string {
	address, _ := netip.ParseAddrPort(m.Address)
	names := []string{m.Address, address.Addr().String()}
	if _, err := netip.ParseAddr(m.Name); err != nil {
		names = append(names, m.Name, fmt.Sprintf("%s:%d", m.Name, address.Port()))
	}
	return names
}

// Active returns the masters that serve a pool's minions and whose jobs reach them, most preferred first.
func Active(pool report.PoolStatus) (addresses []string) {
	for _, m := range pool.Masters {
		if pool.Ready && m.Active && !m.Fallback {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// Role says in a clause why a master is not among those that Active returns.
func Role(m report.MasterStatus) string {
	switch {
	case m.Drained:
		return "is drained"
	case m.State == report.Unknown:
		return "has not been checked yet"
	case !m.State.Live():
		return "is down: " + m.Reason
	case m.Fallback:
		return "is only the lane's fallback"
	case m.Draining:
		return "has left DNS or the config"
	default:
		return "is not active"
	}
}
