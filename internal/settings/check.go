package settings

import (
	"cmp"
	"errors"
	"net/netip"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/settings/address"
)

// finish refuses settings that are each valid but cannot work together.
func (r *reader) finish(c *config.Config) error {
	if limits := &c.Limits; limits.Buffered < 2*limits.MessageSize {
		return errorAt(r.origin(&limits.Buffered, &limits.MessageSize),
			"buffered (%s) is less than twice message_size (%s); raise buffered to %s or lower message_size",
			formatSize(limits.Buffered), formatSize(limits.MessageSize), formatSize(2*limits.MessageSize))
	}
	checked, err := c.Checked()
	if fault, ok := errors.AsType[*config.Error](err); ok {
		return errorAt(r.originOfKeys(fault.Keys), "%s", fault.Cause)
	}
	for i := range c.Pools {
		if err := cmp.Or(r.checkMeaning(&c.Pools[i]), r.checkTLS(&c.Pools[i]), r.checkLinkKey(&c.Pools[i])); err != nil {
			return err
		}
	}
	c.Pools = checked.Pools
	if err := r.finishIdentity(c); err != nil {
		return err
	}
	return cmp.Or(r.checkSessionKeys(c), r.finishAlerts(&c.Alerts), checkAdmin(c))
}

// checkMeaning refuses a key that the pool's policy would ignore, even at its default.
func (r *reader) checkMeaning(p *config.Pool) error {
	if r.has(&p.FailbackAfter) && p.Policy != config.Failover {
		return errorAt(r.origin(&p.FailbackAfter), "failback_after has no meaning under policy %s; remove it or set policy: failover", p.Policy)
	}
	for i := range p.Masters {
		if weight := &p.Masters[i].Weight; r.has(weight) && p.Policy != config.Spread {
			return errorAt(r.origin(weight), "weight has no meaning under policy %s; remove it or set policy: spread", p.Policy)
		}
	}
	return nil
}

func checkAdmin(c *config.Config) error {
	host, portText, _ := address.Split(c.Admin)
	port, err := parsePort(portText)
	ips := address.Literals(cmp.Or(host, "::"))
	if knowable := err == nil && len(ips) > 0; !knowable {
		return nil
	}
	for _, p := range c.Pools {
		if publish, ret := p.ListenPorts(); (port == publish || port == ret) && address.Overlap(p.Listen, ips[0]) {
			return errorAt(c.AdminOrigin, "admin cannot listen on %s, because pool %q (%s) listens on %s; give admin another port",
				c.Admin, p.Name, p.Origin, netip.AddrPortFrom(p.Listen, port))
		}
	}
	return nil
}
