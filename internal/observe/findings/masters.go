package findings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
)

func ofPool(pool report.PoolStatus, standbys []readiness.Standby, now time.Time) []Finding {
	found := slices.Concat(ofCover(pool, standbys), ofPreference(pool), ofNames(pool), ofCertificates(pool, now))
	// With one live master or none, that finding says which are down.
	covered := !slices.ContainsFunc(found, func(f Finding) bool { return f.Code == NoLiveMaster || f.Code == NoStandby })
	for _, m := range pool.Masters {
		// Someone is at work on it, so nothing else about it is news.
		if m.Drained {
			found = append(found, Finding{
				Code: MasterDrained, Master: m.Address, Message: fmt.Sprintf("master %s is drained", m.Address),
				Remedy: fmt.Sprintf("Once the work on it is done, run `saltweir enable %s`.", m.Address),
			})
			continue
		}
		// Its engine shows the port before any sign-in does.
		if s := standbyOf(standbys, pool, m); m.WrongPublishPort == "" && s.Exact && s.WrongPort() {
			m.WrongPublishPort = fmt.Sprintf("master %s has another publish_port than pool %q, which listens on %d", m.Address, pool.Name, pool.PublishPort)
		}
		if m.WrongPublishPort != "" {
			found = append(found, Finding{
				Code: WrongPublishPort, Master: m.Address, Message: m.WrongPublishPort,
				Remedy: fmt.Sprintf("Set publish_port: %d in the master's config and restart it, or set that on every minion.", pool.PublishPort),
			})
		}
		if fault := ofFault(m); fault.Code != "" {
			found = append(found, fault)
		} else if m.State == report.Degraded {
			found = append(found, Finding{
				Code: MasterDegraded, Master: m.Address, Message: degraded(m),
				Remedy: "Look in its log for a pillar or returner that hangs, then restart salt-master.",
			})
		}
		found = append(found, ofIdentity(m)...)
		if m.State == report.Down && !m.Draining {
			found = append(found, Finding{
				Code: MasterDown, Master: m.Address, Message: fmt.Sprintf("master %s is down: %s", m.Address, m.Reason),
				Remedy: "Bring it back, or take it out of the pool's masters.", Since: m.Since, hidden: !covered,
			})
		}
	}
	for _, standby := range standbys {
		if standby.Pool == pool.Name && !isDrained(pool, standby.Address) {
			found = append(found, ofStandby(standby)...)
		}
	}
	for i := range found {
		found[i].Pool = pool.Name
	}
	return found
}

// standbyOf returns the zero value for a master that is not checked as one.
func standbyOf(standbys []readiness.Standby, pool report.PoolStatus, m report.MasterStatus) readiness.Standby {
	return first(standbys, func(s readiness.Standby) bool { return s.Pool == pool.Name && s.Address == m.Address })
}

func isDrained(pool report.PoolStatus, address string) bool {
	return slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Drained && m.Address == address })
}

// undecided says that a first verdict, or a name's first lookup, is moments away.
func undecided(pool report.PoolStatus) bool {
	return slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.State == report.Unknown && !m.Drained }) ||
		slices.ContainsFunc(pool.Names, func(n report.NameStatus) bool { return len(n.Addresses) == 0 && n.Error == "" })
}

// ofCover finds a pool with no master to serve it, or none to spare.
func ofCover(pool report.PoolStatus, standbys []readiness.Standby) []Finding {
	if undecided(pool) {
		return nil
	}
	var usable, drained int
	var reasons []string
	for _, m := range pool.Masters {
		switch {
		case m.Drained:
			drained++
			reasons = append(reasons, m.Address+" is drained")
		case slices.ContainsFunc(standbys, func(s readiness.Standby) bool { return s.Barred && s.Pool == pool.Name && s.Address == m.Address }):
			reasons = append(reasons, m.Address+" has a key that minions would refuse")
		case !m.State.Live():
			reasons = append(reasons, fmt.Sprintf("%s is down (%s)", m.Address, m.Reason))
		case !m.Draining:
			usable++
		}
	}
	why := strings.Join(reasons, "; ")
	remedy := func(otherwise string) string {
		switch drained {
		case 0:
			return otherwise
		case len(reasons):
			return "A drained master is never used. Put it back with `saltweir enable` as soon as it can serve."
		default:
			return "Put a drained master back with `saltweir enable`, or mend another."
		}
	}
	switch {
	case !pool.Ready && usable == 0:
		if why == "" {
			why = "none of its masters has an address"
		}
		return []Finding{{
			Code: NoLiveMaster, Message: fmt.Sprintf("pool %q has no master to serve its minions: %s", pool.Name, why),
			Remedy:  remedy("Bring any one of its masters back. Minions stay connected, and are served as soon as it answers."),
			Planned: pool.Policy == config.Lane && len(pool.Masters) == 1 && drained == 1, // that is how its master is patched
		}}
	case usable > 1, pool.Policy == config.Lane && len(pool.Masters) == 1:
		return nil // a lane of one master is covered by the other lanes
	case why == "":
		return []Finding{{
			Code: NoStandby, Message: fmt.Sprintf("pool %q has one master and no standby", pool.Name),
			Remedy: "Add a second master with the same key pair to the pool's masters.",
		}}
	default:
		return []Finding{{
			Code: NoStandby, Message: fmt.Sprintf("pool %q has no standby: %s", pool.Name, why),
			Remedy: remedy("Mend that master now: one more failure cuts the minions off."), Planned: drained == len(reasons),
		}}
	}
}

func ofPreference(pool report.PoolStatus) []Finding {
	active := slices.IndexFunc(pool.Masters, func(m report.MasterStatus) bool { return m.Active })
	// The addresses of one name are equally preferred.
	if pool.Policy == config.Spread || active < 1 || pool.Masters[active].Name == pool.Masters[0].Name {
		return nil
	}
	preferred := pool.Masters[0]
	if preferred.Drained {
		return nil
	}
	remedy := "Set failback_after to have the minions move back by themselves."
	if pool.Masters[active].Switched {
		remedy = fmt.Sprintf("An operator has switched the pool; `saltweir switch %s` moves the minions back.", preferred.Address)
	}
	if !pool.AnyMaster {
		remedy = fmt.Sprintf("Run jobs on %s. %s", pool.Masters[active].Address, remedy)
	}
	if pool.Policy == config.Lane {
		remedy = "None is needed: requests return to the lane's own master as soon as it is healthy."
	}
	return []Finding{{
		Code: NotOnPreferredMaster, Master: preferred.Address, Remedy: remedy,
		Message: fmt.Sprintf("pool %q is on %s, not on its preferred master %s, which is %s",
			pool.Name, pool.Masters[active].Address, preferred.Address, preferred.State),
	}}
}

func ofNames(pool report.PoolStatus) []Finding {
	var found []Finding
	for _, name := range pool.Names {
		if name.Error == "" {
			continue
		}
		using := "it has never had an address"
		if len(name.Addresses) > 0 {
			using = "still using " + some(name.Addresses)
		}
		found = append(found, Finding{
			Code: StaleDNS, Subject: name.Name, Message: fmt.Sprintf("%s does not resolve (%s); %s", name.Name, name.Error, using),
			Remedy: "Check the name's record and the DNS servers. Until then a change of address goes unnoticed.",
		})
	}
	return found
}

const certificateNotice = 14 * 24 * time.Hour

func ofCertificates(pool report.PoolStatus, now time.Time) []Finding {
	var found []Finding
	for _, c := range pool.Certificates {
		if c.NotAfter.Sub(now) < certificateNotice {
			found = append(found, Finding{
				Code: CertificateExpiring, Subject: c.File,
				Message: fmt.Sprintf("certificate %s is valid only until %s", c.File, c.NotAfter.UTC().Format(time.RFC3339)),
				Remedy:  "Replace the file; saltweir picks the new one up without a restart.",
			})
		}
	}
	return found
}

func ofRefused(active readiness.Standby) Finding {
	do := "may refuse"
	if len(active.Refusing) > 0 {
		do = "refuse"
	}
	return Finding{
		Code: ActiveWrongKey, Pool: active.Pool, Master: active.Address,
		Message: fmt.Sprintf("minions %s the active master %s: %s", do, active.Address, active.KeyReason),
		Remedy:  "Unless you have replaced the fleet's key, drain it, and give it the key pair that the minions know.",
	}.about(active.Refusing)
}

// A check needs a request from the minion, and a batch keeps them within its pace.
const recheck = "run `salt -b 50 '*' test.ping` on the active master to have them checked"

func ofStandby(s readiness.Standby) []Finding {
	var found []Finding
	if s.KeyMatches != nil && !*s.KeyMatches {
		found = append(found, Finding{
			Code: StandbyWrongKey, Message: fmt.Sprintf("minions would refuse standby %s: %s", s.Address, s.KeyReason),
			Remedy: "If minions answer the active master, move every .pem and .pub file out of the standby's /etc/salt/pki/master, copy the active one's master.pem and master.pub there, give it the same master_sign_pubkey setting, and restart it.",
		})
	}
	if len(s.Rejected) > 0 {
		found = append(found, Finding{
			Code: StandbyRejects,
			Message: fmt.Sprintf("standby %s rejects %s, which a failover would make exit: %s",
				s.Address, plural(len(s.Rejected), "minion"), some(s.Rejected)),
			Remedy: "With the link, run `salt-run saltweir.disputes` on a master, and settle these keys. Without it, replace each on the standby with the active master's copy; then " + recheck + ".",
		}.about(s.Rejected))
	}
	// Both lists are in the order of ids.
	waiting := slices.DeleteFunc(slices.Clone(s.NotAccepted), func(id string) bool {
		_, rejected := slices.BinarySearch(s.Rejected, id)
		return rejected
	})
	if len(waiting) > 0 {
		found = append(found, Finding{
			Code:    StandbyNotReady,
			Message: fmt.Sprintf("standby %s has not accepted %s: %s", s.Address, plural(len(waiting), "minion"), some(waiting)),
			Remedy:  "On the standby, accept each key with `salt-key -a ID`. If this stays, " + recheck + ".",
		}.about(waiting))
	}
	if len(found) == 0 && s.State.Live() && s.Unchecked > 0 {
		found = append(found, Finding{
			Code: StandbyUnchecked, Count: s.Unchecked,
			Message: fmt.Sprintf("standby %s has not been asked about %s", s.Address, plural(s.Unchecked, "minion")),
			Remedy:  "They are checked as they auth and make requests. To hurry that, run `salt -b 50 '*' cmd.run 'salt-call test.ping'`.",
		})
	}
	for i := range found {
		found[i].Master = s.Address
	}
	return found
}
