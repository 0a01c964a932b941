package config

import (
	"errors"
	"net/netip"
	"testing"
)

func filled() Config {
	c, p := Default(), DefaultPool()
	p.Masters = []Master{{Host: "salt1.example.org"}}
	c.Pools = []Pool{p}
	return c
}

func TestCheckedFillsInACopy(t *testing.T) {
	given := filled()
	c, err := given.Checked()
	if err != nil {
		t.Fatal(err)
	}
	if got := c.Pools[0].Masters[0]; got != (Master{"salt1.example.org", 4506, 4505, 1}) {
		t.Errorf("the master is %+v", got)
	}
	if got := given.Pools[0].Masters[0]; got != (Master{Host: "salt1.example.org"}) {
		t.Errorf("the caller's master is now %+v", got)
	}
}

// The reader's tests cover what a file can say too.
func TestCheckedNamesWhatNoFileCanSay(t *testing.T) {
	for key, spoil := range map[string]func(*Config){
		"dns.min_ttl":               func(c *Config) { *c = Config{} },
		"dns.servers":               func(c *Config) { c.DNS.Servers = []string{"192.0.2.53"} },
		"health.interval":           func(c *Config) { c.Health = Health{} },
		"admission.queue_length":    func(c *Config) { c.Admission = Admission{} },
		"admission.keep_age":        func(c *Config) { c.Admission.KeepAge = 0 },
		"limits.message_size":       func(c *Config) { c.Limits = Limits{} },
		"pools":                     func(c *Config) { c.Pools = nil },
		"pools.0":                   func(c *Config) { c.Pools[0].AllowNetworks = []netip.Prefix{{}} },
		"pools.0.name":              func(c *Config) { c.Pools[0] = Pool{} },
		"pools.0.listen":            func(c *Config) { c.Pools[0].Listen = netip.Addr{} },
		"pools.0.ret_port":          func(c *Config) { c.Pools[0].RetPort = 0 },
		"pools.0.transport":         func(c *Config) { c.Pools[0].Transport = "ZeroMQ" },
		"pools.0.policy":            func(c *Config) { c.Pools[0].Policy = "" },
		"pools.0.masters.0.address": func(c *Config) { c.Pools[0].Masters[0].Host = "salt1:4506" },
		"pools.0.masters.0.weight":  func(c *Config) { c.Pools[0].Masters[0].Weight = -1 },
	} {
		c := filled()
		spoil(&c)
		_, err := c.Checked()
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Keys[0] != key {
			t.Errorf("%s: %v", key, err)
		}
	}
}
