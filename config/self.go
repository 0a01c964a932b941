package config

import (
	"net"
	"net/netip"
	"slices"
)

// IsSelf reports whether dialling addr would reach one of the pool's own ports.
// For a wildcard Listen it asks for the host's addresses each time, since a
// floating address comes and goes.
func (p Pool) IsSelf(addr netip.AddrPort) bool {
	if !p.hasPort(addr.Port()) {
		return false
	}
	ip, listen := plain(addr.Addr()), plain(p.Listen)
	// The kernel takes a dial to the unspecified address as one to loopback.
	switch ip {
	case netip.IPv4Unspecified():
		ip = loopback4
	case netip.IPv6Unspecified():
		ip = netip.IPv6Loopback()
	}
	return covers(listen, ip) && (ip == listen || ip.IsLoopback() || onInterface(ip))
}

func (p Pool) hasPort(port uint16) bool { return port == p.PublishPort || port == p.RetPort }

func plain(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }

// covers reports whether a listener on listen takes what arrives for ip.
func covers(listen, ip netip.Addr) bool {
	return listen == ip || listen == netip.IPv6Unspecified() || listen == netip.IPv4Unspecified() && ip.Is4()
}

// overlap reports whether two listeners cannot have the same port.
func overlap(a, b netip.Addr) bool { return covers(a, b) || covers(b, a) }

// onInterface says no if it cannot tell: a real master must not be refused for that.
func onInterface(ip netip.Addr) bool {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return false
	}
	return slices.ContainsFunc(addrs, func(addr net.Addr) bool {
		prefix, err := netip.ParsePrefix(addr.String())
		return err == nil && plain(prefix.Addr()) == ip
	})
}

// literals returns the addresses that host stands for without any lookup.
func literals(host string) []netip.Addr {
	if ip, ok := parseIP(host); ok {
		return []netip.Addr{ip}
	}
	if isLocalhost(host) {
		return []netip.Addr{loopback4, netip.IPv6Loopback()}
	}
	return nil
}
