package config

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/internal/settings/address"
)

func (p Pool) checkRanges(at under) error {
	switch {
	case p.Name == "":
		return at.errorf("name", "the pool has no name; give it one, or start from config.DefaultPool")
	case !p.Listen.IsValid():
		return at.errorf("listen", "pool %q has no address to listen on; give one of this host's", p.Name)
	case slices.ContainsFunc(slices.Concat(p.AllowNetworks, p.ProxyProtocol), func(n netip.Prefix) bool { return !n.IsValid() }):
		return at.errorf("", "a network in allow_networks or proxy_protocol_from is not valid; write one like 192.0.2.0/24")
	case p.PortOffset > math.MaxUint16-int(max(p.PublishPort, p.RetPort)):
		return at.errorf("port_offset", "port_offset %d takes port %d past 65535; give a smaller one", p.PortOffset, max(p.PublishPort, p.RetPort))
	}
	return cmp.Or(
		atLeast(at, "publish_port", p.PublishPort, 1),
		atLeast(at, "ret_port", p.RetPort, 1),
		atLeast(at, "port_offset", p.PortOffset, 0),
		oneOf(at, "transport", p.Transport, transports.Names()...),
		oneOf(at, "policy", p.Policy, Failover, Lane, Spread),
		oneOf(at, "place_by", p.PlaceBy, ByAddress, ByID),
		atLeast(at, "failback_after", p.FailbackAfter, 0),
		atLeast(at, "max_in_flight", p.MaxInFlight, 0),
		atLeast(at, "restart_replay", p.RestartReplay, 0),
	)
}

func (p Pool) checkPolicy(at under) error {
	switch traits := transports.Named(p.Transport); {
	case len(p.Masters) == 0:
		return at.errorf("masters", "pool %q has no master; list at least one, as in masters: [salt1.example.org]", p.Name)
	case p.PublishPort == p.RetPort:
		return at.errorf("publish_port ret_port", "publish_port and ret_port are both %d; give each a port of its own", p.RetPort)
	case p.TLS != nil && !traits.TLS:
		return at.errorf("tls", "Salt has no TLS on %s; set transport to tcp or ws, or remove tls", p.Transport)
	case p.PlaceBy != ByID:
		return nil
	case p.Policy != Spread:
		return at.errorf("place_by", "place_by: id has no meaning under policy %s; remove it or set policy: spread", p.Policy)
	case !traits.ClearIDs:
		return at.errorf("place_by", "place_by: id cannot work on %s, where a subscriber gives no id in the clear; use place_by: address", p.Transport)
	case !p.SubscriberIDs:
		return at.errorf("place_by", "place_by: id needs the ids that subscriber_ids: false turns off; remove one of the two")
	}
	return nil
}

// identity is equal for two entries that name one master.
func (m Master) identity() string {
	if address.IsSRV(m.Host) {
		return address.Canonical(m.Host)
	}
	return address.Join(address.Canonical(m.Host), m.RetPort)
}

func (p Pool) checkMasters(pool under) error {
	seen := map[string]bool{}
	for i, m := range p.Masters {
		at := pool.item("masters", i)
		switch _, err := address.Host(m.Host); {
		case err != nil:
			return at.errorf("address", "%v", err)
		case m.Weight < 1:
			return atLeast(at, "weight", m.Weight, 1)
		case seen[m.identity()]:
			return at.errorf("", "master %s is listed twice in pool %q; remove one of the two", m.identity(), p.Name)
		case m.PublishPort == m.RetPort && !address.IsSRV(m.Host):
			return at.errorf("", "master %s has %d as both its ret_port and its publish_port; "+
				"the port in HOST:PORT is the ret_port, by default 4506", m.Host, m.RetPort)
		}
		seen[m.identity()] = true
	}
	return nil
}

func (t *TLS) check(at under) error {
	switch {
	case t == nil:
		return nil
	case t.Cert == "" || t.Key == "":
		return at.errorf("cert key", "tls needs both cert and key; give the certificate that minions are shown, and its private key")
	case t.MasterCA == "":
		return at.errorf("", "tls has no master_ca, so masters cannot be verified; give the certificate of the CA that signed theirs")
	case (t.ClientCert == "") != (t.ClientKey == ""):
		return at.errorf("client_cert client_key", "client_cert and client_key go together; give both or neither")
	case t.ClientCert != "" && t.ClientCA == "" && !t.VouchForAnyMinion:
		return at.errorf("client_cert", "client_cert without client_ca would take any peer past the masters' certificate check; "+
			"set client_ca, or vouch_for_any_minion: true if that is meant")
	}
	return nil
}

// where is for a message about another pool than the one at fault.
func (p Pool) where() string {
	if p.Origin == "" {
		return ""
	}
	return " (" + p.Origin + ")"
}

func (p Pool) checkBeside(earlier Pool, at under) error {
	if p.Name == earlier.Name {
		return at.errorf("name", "an earlier pool%s is also named %q; give each pool a name of its own", earlier.where(), p.Name)
	}
	publish, ret := p.ListenPorts()
	for _, port := range []uint16{publish, ret} {
		if earlier.hasPort(port) && address.Overlap(earlier.Listen, p.Listen) {
			return at.errorf("listen", "pool %q cannot listen on %s, because pool %q%s listens on %s; give each pool an address or ports of its own",
				p.Name, netip.AddrPortFrom(p.Listen, port), earlier.Name, earlier.where(), netip.AddrPortFrom(earlier.Listen, port))
		}
	}
	return nil
}

// checkShared holds two pools to one way of reaching a master that both list,
// because they share its connections and its probes.
func (p Pool) checkShared(earlier Pool, at under) error {
	listed := map[string]Master{}
	for _, m := range earlier.Masters {
		listed[m.identity()] = m
	}
	for i, m := range p.Masters {
		if err := p.checkOwnEngine(m, earlier, at.item("masters", i)); err != nil {
			return err
		}
		var differs string
		switch other, shared := listed[m.identity()]; {
		case !shared:
			continue
		case earlier.Transport != p.Transport:
			differs = "another transport"
		case other.PublishPort != m.PublishPort:
			differs = "another publish_port"
		case masterSide(earlier.TLS) != masterSide(p.TLS):
			differs = "other tls settings towards masters (master_ca, master_name, client_cert, client_key)"
		case earlier.Link.orOff() != p.Link.orOff():
			differs = "other link settings"
		default:
			continue
		}
		return at.item("masters", i).errorf("", "master %s is also in pool %q%s, with %s; make the two agree",
			m.identity(), earlier.Name, earlier.where(), differs)
	}
	return nil
}

// checkLoop refuses a master that is saltweir itself. Names other than
// localhost are left to Pool.IsSelf, once they are resolved.
func (m Master) checkLoop(pools []Pool, at under) error {
	for _, ip := range address.Literals(m.Host) {
		for _, p := range pools {
			if p.IsSelf(netip.AddrPortFrom(ip, m.RetPort)) {
				return at.errorf("", "master %s is saltweir itself, since pool %q listens on %s; "+
					"name the real master, or listen on an address that it does not use",
					m.identity(), p.Name, netip.AddrPortFrom(p.Listen, m.RetPort))
			}
			if p.IsSelf(netip.AddrPortFrom(ip, m.PublishPort)) {
				return at.errorf("", "the publish port of master %s is saltweir itself, since pool %q listens on %s; "+
					"listen on an address that the master does not use, or give the master's publish_port in the config file",
					m.identity(), p.Name, netip.AddrPortFrom(p.Listen, m.PublishPort))
			}
		}
	}
	return nil
}

// masterSide keeps the settings that shape a connection to a master. They are
// never all empty when there is TLS, since master_ca is required.
func masterSide(t *TLS) TLS {
	if t == nil {
		return TLS{}
	}
	return TLS{MasterCA: t.MasterCA, MasterName: t.MasterName, ClientCert: t.ClientCert, ClientKey: t.ClientKey}
}
