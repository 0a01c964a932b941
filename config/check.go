package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Error is a setting that cannot be used.
type Error struct {
	// Keys are the settings at fault, the likeliest first, as the config file
	// names them and with items counted from 0: "pools.0.masters.1.weight".
	Keys  []string
	Cause string // with its remedy
}

func (e *Error) Error() string { return e.Keys[0] + ": " + e.Cause }

// under is the start of the keys of a section or an item: "pools.0".
type under string

func (u under) item(list string, i int) under { return under(fmt.Sprintf("%s%s.%d.", u, list, i)) }

// errorf blames keys, which are parted by spaces, and then the section itself.
func (u under) errorf(keys, format string, args ...any) error {
	e := &Error{Cause: fmt.Sprintf(format, args...)}
	for key := range strings.FieldsSeq(keys) {
		e.Keys = append(e.Keys, string(u)+key)
	}
	if u != "" {
		e.Keys = append(e.Keys, strings.TrimSuffix(string(u), "."))
	}
	return e
}

const top under = ""

// Checked returns a copy in which each master has its ports and its weight, and
// each link its defaults, or an [*Error] if the proxy cannot run by these
// settings. It opens no file. proxy.New calls it.
func (c Config) Checked() (Config, error) {
	if err := cmp.Or(c.checkRanges(), c.checkBounds()); err != nil {
		return Config{}, err
	}
	if len(c.Pools) == 0 {
		return Config{}, top.errorf("pools", "there is no pool; add one, as in pools: [{masters: [salt1.example.org]}]")
	}
	c.Pools = slices.Clone(c.Pools)
	for i := range c.Pools {
		p, at := &c.Pools[i], top.item("pools", i)
		p.Masters, p.Link = slices.Clone(p.Masters), p.Link.withDefaults()
		for j := range p.Masters {
			m := &p.Masters[j]
			m.RetPort = cmp.Or(m.RetPort, p.RetPort)
			m.PublishPort = cmp.Or(m.PublishPort, p.PublishPort)
			m.Weight = cmp.Or(m.Weight, 1)
		}
		if err := cmp.Or(p.checkRanges(at), p.checkPolicy(at), p.checkMasters(at), p.TLS.check(at+"tls."), p.checkLink(at)); err != nil {
			return Config{}, err
		}
		for _, earlier := range c.Pools[:i] {
			if err := cmp.Or(p.checkBeside(earlier, at), p.checkShared(earlier, at)); err != nil {
				return Config{}, err
			}
		}
	}
	for i, p := range c.Pools {
		for j, m := range p.Masters {
			if err := m.checkLoop(c.Pools, top.item("pools", i).item("masters", j)); err != nil {
				return Config{}, err
			}
		}
	}
	return c, nil
}

func atLeast[T int | int64 | uint16 | time.Duration](at under, key string, value, least T) error {
	if value < least {
		return at.errorf(key, "%v is too little; give at least %v, or start from config.Default and config.DefaultPool", value, least)
	}
	return nil
}

func oneOf(at under, key, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return at.errorf(key, "%q is not known; use one of %s", value, strings.Join(choices, ", "))
	}
	return nil
}

// checkRanges refuses what no config file can say, such as a timer left at zero.
func (c Config) checkRanges() error {
	const period, size = time.Millisecond, 1 << 10
	for _, server := range c.DNS.Servers {
		if _, err := netip.ParseAddrPort(server); err != nil {
			return top.errorf("dns.servers", "%q is not IP:PORT; write one like 192.0.2.53:53", server)
		}
	}
	return cmp.Or(
		atLeast(top, "shutdown_timeout", c.ShutdownTimeout, 0),
		atLeast(top, "dns.min_ttl", c.DNS.MinTTL, period),
		atLeast(top, "health.interval", c.Health.Interval, period),
		atLeast(top, "health.worker_silence", c.Health.WorkerSilence, period),
		atLeast(top, "health.rise", c.Health.Rise, 1),
		atLeast(top, "admission.queue_length", c.Admission.QueueLength, 1),
		atLeast(top, "admission.queue_size", c.Admission.QueueSize, size),
		atLeast(top, "admission.hold", c.Admission.Hold, period),
		atLeast(top, "admission.keep_size", c.Admission.KeepSize, 0),
		atLeast(top, "limits.message_size", c.Limits.MessageSize, size),
		atLeast(top, "limits.frames", c.Limits.Frames, 2),
		atLeast(top, "limits.nesting", c.Limits.Nesting, 4),
		atLeast(top, "limits.handshake_time", c.Limits.HandshakeTime, period),
		atLeast(top, "limits.message_time", c.Limits.MessageTime, period),
		atLeast(top, "limits.connections", c.Limits.Connections, 1),
		atLeast(top, "limits.connections_per_address", c.Limits.ConnectionsPerAddress, 1),
		atLeast(top, "limits.subscriber_queue", c.Limits.SubscriberQueue, size),
		atLeast(top, "limits.buffered", c.Limits.Buffered, size),
	)
}

func (c Config) checkBounds() error {
	dns, health := c.DNS, c.Health
	switch {
	case dns.MinTTL > dns.MaxTTL:
		return top.errorf("dns.min_ttl dns.max_ttl",
			"min_ttl (%v) is above max_ttl (%v); lower min_ttl or raise max_ttl", dns.MinTTL, dns.MaxTTL)
	case health.Silence/2 < health.Interval:
		return top.errorf("health.silence health.interval",
			"silence (%v) is less than twice interval (%v), so one late PING would take a master down; raise silence to %v or lower interval",
			health.Silence, health.Interval, 2*health.Interval)
	case c.Admission.KeepSize > 0:
		return atLeast(top, "admission.keep_age", c.Admission.KeepAge, time.Millisecond)
	}
	return nil
}
