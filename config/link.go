package config

import (
	"cmp"
	"time"

	"github.com/saltweir/saltweir/internal/settings/address"
)

// Link says how saltweir reaches its engine on each master of a pool. A reload can change it.
type Link struct {
	Port       uint16        // port: at each master's own address; 4507 unless given
	KeyFile    string        // key_file: it is read at each dial
	DriftAfter time.Duration // drift_after: how long masters may differ before that is a finding; 5m unless given
}

func (l *Link) withDefaults() *Link {
	if l == nil {
		return nil
	}
	return &Link{Port: cmp.Or(l.Port, 4507), KeyFile: l.KeyFile, DriftAfter: cmp.Or(l.DriftAfter, 5*time.Minute)}
}

// orOff returns the zero Link for none.
func (l *Link) orOff() Link {
	if l == nil {
		return Link{}
	}
	return *l
}

func (p Pool) checkLink(pool under) error {
	l, at := p.Link, pool+"link."
	if l == nil {
		return nil
	}
	if l.KeyFile == "" {
		return at.errorf("key_file", "link has no key_file; write a key with `saltweir link-key`, and give that file's path")
	}
	hosts := map[string]bool{}
	for i, m := range p.Masters {
		host := address.Canonical(m.Host)
		switch {
		case l.Port == m.RetPort || l.Port == m.PublishPort:
			return at.errorf("port", "the link's port, %d, is one of Salt's own on master %s; give the engine's link_port, by default 4507", l.Port, m.Host)
		case hosts[host]:
			return pool.item("masters", i).errorf("", "pool %q has two masters at %s, and the link would reach the same engine for both; "+
				"give each master an address of its own", p.Name, m.Host)
		}
		hosts[host] = true
	}
	return atLeast(at, "drift_after", l.DriftAfter, time.Millisecond)
}

// checkOwnEngine refuses a master whose link would reach the engine of another on its host.
func (p Pool) checkOwnEngine(m Master, earlier Pool, at under) error {
	if p.Link == nil || p.Link.Port != earlier.Link.orOff().Port {
		return nil
	}
	for _, other := range earlier.Masters {
		if address.Canonical(other.Host) == address.Canonical(m.Host) && other.RetPort != m.RetPort {
			return at.errorf("", "masters %s and %s of pool %q%s are on one host, and the link would reach the same engine for both; "+
				"give this one another link_port, and this pool that link.port", m.identity(), other.identity(), earlier.Name, earlier.where())
		}
	}
	return nil
}
