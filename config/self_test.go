package config

import (
	"net"
	"net/netip"
	"testing"
)

func TestIsSelf(t *testing.T) {
	for _, c := range []struct {
		listen, dial string
		want         bool
	}{
		{"127.0.0.1", "127.0.0.1:4505", true},
		{"127.0.0.1", "127.0.0.1:4506", true},
		{"127.0.0.1", "127.0.0.1:4507", false},
		{"127.0.0.1", "127.0.0.2:4506", false},
		{"127.0.0.1", "[::ffff:127.0.0.1]:4506", true},
		{"127.0.0.1", "0.0.0.0:4506", true},
		{"127.0.0.2", "0.0.0.0:4506", false},
		{"0.0.0.0", "127.9.9.9:4506", true},
		{"0.0.0.0", "[::1]:4506", false},
		{"0.0.0.0", "203.0.113.77:4506", false},
		{"::", "127.0.0.2:4506", true},
		{"::", "[::1]:4506", true},
		{"::1", "[::]:4506", true},
		{"::", "[2001:db8::77]:4506", false},
		{"203.0.113.77", "203.0.113.77:4506", true},
	} {
		p := DefaultPool()
		p.Listen = netip.MustParseAddr(c.listen)
		if got := p.IsSelf(netip.MustParseAddrPort(c.dial)); got != c.want {
			t.Errorf("listening on %s, IsSelf(%s) = %v", c.listen, c.dial, got)
		}
	}
}

func TestWildcardTakesEveryInterface(t *testing.T) {
	addrs, err := net.InterfaceAddrs()
	if err != nil || len(addrs) == 0 {
		t.Fatal(addrs, err)
	}
	p := DefaultPool()
	p.Listen = netip.IPv6Unspecified()
	for _, addr := range addrs {
		ip := netip.MustParsePrefix(addr.String()).Addr()
		if !onInterface(ip) || !p.IsSelf(netip.AddrPortFrom(ip, p.RetPort)) {
			t.Errorf("%s is not seen as this host", ip)
		}
	}
}
