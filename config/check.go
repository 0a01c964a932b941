package config

import (
	"cmp"
	"net/netip"
	"strings"
)

// finish fills in what masters take from their pools, and refuses settings
// that are each valid but cannot work together.
func (r *reader) finish(c *Config) error {
	if err := r.checkBounds(c); err != nil {
		return err
	}
	if len(c.Pools) == 0 {
		return errorAt(r.origin(&c.Pools, c), "there is no pool; add one, as in pools: [{masters: [salt1.example.org]}]")
	}
	for i := range c.Pools {
		p := &c.Pools[i]
		for j := range p.Masters {
			m := &p.Masters[j]
			m.RetPort = cmp.Or(m.RetPort, p.RetPort)
			m.PublishPort = cmp.Or(m.PublishPort, p.PublishPort)
			m.Weight = cmp.Or(m.Weight, 1)
		}
		for _, check := range []func(*Pool) error{r.checkPool, r.checkMasters, r.checkTLS} {
			if err := check(p); err != nil {
				return err
			}
		}
		for j := range i {
			if err := r.checkPair(&c.Pools[j], p); err != nil {
				return err
			}
		}
	}
	if err := r.checkLoops(c); err != nil {
		return err
	}
	if err := r.finishIdentity(c); err != nil {
		return err
	}
	if err := r.checkSessionKeys(c); err != nil {
		return err
	}
	if err := r.finishAlerts(&c.Alerts); err != nil {
		return err
	}
	return checkAdmin(c)
}

func (r *reader) checkBounds(c *Config) error {
	dns, health, limits := &c.DNS, &c.Health, &c.Limits
	switch {
	case dns.MinTTL > dns.MaxTTL:
		return errorAt(r.origin(&dns.MinTTL, &dns.MaxTTL),
			"min_ttl (%v) is above max_ttl (%v); lower min_ttl or raise max_ttl", dns.MinTTL, dns.MaxTTL)
	case health.Silence < 2*health.Interval:
		return errorAt(r.origin(&health.Silence, &health.Interval),
			"silence (%v) is less than twice interval (%v), so one late PING would take a master down; raise silence to %v or lower interval",
			health.Silence, health.Interval, 2*health.Interval)
	case limits.Buffered < 2*limits.MessageSize:
		return errorAt(r.origin(&limits.Buffered, &limits.MessageSize),
			"buffered (%s) is less than twice message_size (%s); raise buffered to %s or lower message_size",
			formatSize(limits.Buffered), formatSize(limits.MessageSize), formatSize(2*limits.MessageSize))
	}
	return nil
}

func (r *reader) checkPool(p *Pool) error {
	switch {
	case len(p.Masters) == 0:
		return errorAt(r.origin(&p.Masters, p), "pool %q has no master; list at least one, as in masters: [salt1.example.org]", p.Name)
	case p.PublishPort == p.RetPort:
		return errorAt(r.origin(&p.PublishPort, &p.RetPort), "publish_port and ret_port are both %d; give each a port of its own", p.RetPort)
	case p.TLS != nil && p.Transport != TCP:
		return errorAt(r.origin(&p.TLS), "Salt has no TLS on zeromq; set transport: tcp or remove tls")
	case r.has(&p.FailbackAfter) && p.Policy != Failover:
		return errorAt(r.origin(&p.FailbackAfter), "failback_after has no meaning under policy %s; remove it or set policy: failover", p.Policy)
	case p.PlaceBy != ByID:
		return nil
	case p.Policy != Spread:
		return errorAt(r.origin(&p.PlaceBy), "place_by: id has no meaning under policy %s; remove it or set policy: spread", p.Policy)
	case p.Transport == TCP:
		return errorAt(r.origin(&p.PlaceBy), "place_by: id cannot work on tcp, where a subscriber's id is encrypted; use place_by: address")
	case !p.SubscriberIDs:
		return errorAt(r.origin(&p.PlaceBy), "place_by: id needs the ids that subscriber_ids: false turns off; remove one of the two")
	}
	return nil
}

// identity is equal for two entries that name one master.
func (m *Master) identity() string {
	if m.isSRV() {
		return canonicalHost(m.Host)
	}
	return joinPort(canonicalHost(m.Host), m.RetPort)
}

func (m *Master) isSRV() bool { return strings.HasPrefix(m.Host, "_") }

func (r *reader) checkMasters(p *Pool) error {
	seen := map[string]bool{}
	for i := range p.Masters {
		m := &p.Masters[i]
		switch {
		case seen[m.identity()]:
			return errorAt(r.origin(m), "master %s is listed twice in pool %q; remove one of the two", m.identity(), p.Name)
		case m.PublishPort == m.RetPort && !m.isSRV():
			return errorAt(r.origin(m), "master %s has %d as both its ret_port and its publish_port; "+
				"the port in HOST:PORT is the ret_port, by default 4506", m.Host, m.RetPort)
		case r.has(&m.Weight) && p.Policy != Spread:
			return errorAt(r.origin(&m.Weight), "weight has no meaning under policy %s; remove it or set policy: spread", p.Policy)
		}
		seen[m.identity()] = true
	}
	return nil
}

// checkPair blames b, the later of two pools.
func (r *reader) checkPair(a, b *Pool) error {
	if a.Name == b.Name {
		return errorAt(r.origin(&b.Name, b), "the pool at %s is also named %q; give each pool a name of its own", r.origin(a), b.Name)
	}
	for _, port := range []uint16{b.PublishPort, b.RetPort} {
		if a.hasPort(port) && overlap(a.Listen, b.Listen) {
			return errorAt(b.Origin, "pool %q cannot listen on %s, because pool %q (%s) listens on %s; give each pool an address or ports of its own",
				b.Name, netip.AddrPortFrom(b.Listen, port), a.Name, a.Origin, netip.AddrPortFrom(a.Listen, port))
		}
	}
	return r.checkShared(a, b)
}

// checkShared holds two pools to one way of reaching a master that both list,
// because they share its connections and its probes.
func (r *reader) checkShared(a, b *Pool) error {
	inA := map[string]*Master{}
	for i := range a.Masters {
		inA[a.Masters[i].identity()] = &a.Masters[i]
	}
	for i := range b.Masters {
		m := &b.Masters[i]
		var differs string
		switch other := inA[m.identity()]; {
		case other == nil:
			continue
		case a.Transport != b.Transport:
			differs = "another transport"
		case other.PublishPort != m.PublishPort:
			differs = "another publish_port"
		case masterSide(a.TLS) != masterSide(b.TLS):
			differs = "other tls settings towards masters (master_ca, master_name, client_cert, client_key)"
		default:
			continue
		}
		return errorAt(r.origin(m), "master %s is also in pool %q (%s), with %s; make the two agree",
			m.identity(), a.Name, r.origin(inA[m.identity()]), differs)
	}
	return nil
}

// checkLoops refuses a master that is saltweir itself. Names other than
// localhost are left to Pool.IsSelf, once they are resolved.
func (r *reader) checkLoops(c *Config) error {
	for i := range c.Pools {
		for j := range c.Pools[i].Masters {
			if err := r.checkLoop(&c.Pools[i].Masters[j], c.Pools); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) checkLoop(m *Master, pools []Pool) error {
	for _, ip := range literals(m.Host) {
		for _, p := range pools {
			if p.IsSelf(netip.AddrPortFrom(ip, m.RetPort)) {
				return errorAt(r.origin(m), "master %s is saltweir itself, since pool %q listens on %s; "+
					"name the real master, or listen on an address that it does not use",
					m.identity(), p.Name, netip.AddrPortFrom(p.Listen, m.RetPort))
			}
			if p.IsSelf(netip.AddrPortFrom(ip, m.PublishPort)) {
				return errorAt(r.origin(m), "the publish port of master %s is saltweir itself, since pool %q listens on %s; "+
					"listen on an address that the master does not use, or give the master's publish_port in the config file",
					m.identity(), p.Name, netip.AddrPortFrom(p.Listen, m.PublishPort))
			}
		}
	}
	return nil
}

func checkAdmin(c *Config) error {
	host, portText, _ := splitPort(c.Admin)
	port, err := parsePort(portText)
	ips := literals(cmp.Or(host, "::"))
	if knowable := err == nil && len(ips) > 0; !knowable {
		return nil
	}
	for _, p := range c.Pools {
		if p.hasPort(port) && overlap(p.Listen, ips[0]) {
			return errorAt(c.AdminOrigin, "admin cannot listen on %s, because pool %q (%s) listens on %s; give admin another port",
				c.Admin, p.Name, p.Origin, netip.AddrPortFrom(p.Listen, port))
		}
	}
	return nil
}
