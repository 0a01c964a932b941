package findings

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/internal/observe/offenders"
	"github.com/saltweir/saltweir/internal/observe/roster"
)

func ofClones(clones []roster.Clone) []Finding {
	if len(clones) == 0 {
		return nil
	}
	var ids, where []string
	for _, clone := range clones {
		ids = append(ids, clone.ID)
		where = append(where, fmt.Sprintf("%s (%s)", clone.ID, strings.Join(clone.Addresses, " and ")))
	}
	return []Finding{Finding{
		Code: IDAtTwoAddresses, Message: "connected from more than one address at once: " + some(where),
		Remedy: "If a host was cloned, give the copy its own id and key: both run every job.",
	}.about(ids)}
}

// What one minion may do within the five minutes that offenders counts. They are
// far above a highstate that fetches thousands of files.
const (
	noisyRequests = 30_000
	noisyOpened   = 3000
	noisyOpen     = 100
	noisyRefusals = 100
)

// ofNoise names the worst peer of each ranking, if it is beyond reason. An
// address is allowed as much as the minions that are known to be behind it.
func ofNoise(top offenders.Top, minionsAt func(netip.Addr) int) []Finding {
	var found []Finding
	for _, rule := range []struct {
		ranked    []offenders.Offender
		allowed   int
		perMinion bool
		did       string
	}{
		{top.Addresses.Refusals, noisyRefusals, false, "was refused %d times in about five minutes"},
		{top.Addresses.ConnectionsOpen, noisyOpen, true, "holds %d connections"},
		{top.Addresses.ConnectionsOpened, noisyOpened, true, "opened %d connections in about five minutes"},
		{top.Addresses.Requests, noisyRequests, true, "sent %d requests in about five minutes"},
		{top.IDs.ConnectionsOpen, noisyOpen, false, "holds %d connections"},
		{top.IDs.Requests, noisyRequests, false, "sent %d requests in about five minutes"},
	} {
		worst := slices.IndexFunc(rule.ranked, func(o offenders.Offender) bool {
			if o.Count <= rule.allowed || !rule.perMinion {
				return o.Count > rule.allowed
			}
			address, _ := netip.ParseAddr(o.Address)
			return o.Count > rule.allowed*minionsAt(address)
		})
		if worst < 0 {
			continue
		}
		o := rule.ranked[worst]
		peer := o.Address + o.ID
		if !slices.ContainsFunc(found, func(f Finding) bool { return f.Subject == peer }) {
			found = append(found, Finding{
				Code: NoisyPeer, Subject: peer, Message: peer + " " + fmt.Sprintf(rule.did, o.Count),
				Remedy: "See /api/v1/offenders, and look on that host for a runaway job, beacon or schedule. allow_networks keeps strangers out.",
			})
		}
	}
	return found
}
