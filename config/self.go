package config

import (
	"net"
	"net/netip"
	"slices"

	"github.com/saltweir/saltweir/internal/settings/address"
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
		ip = address.Loopback4
	case netip.IPv6Unspecified():
		ip = netip.IPv6Loopback()
	}
	return address.Covers(listen, ip) && (ip == listen || ip.IsLoopback() || onInterface(ip))
}

// ListenPorts returns the ports that the pool binds. Minions dial PublishPort and RetPort whatever these are.
func (p Pool) ListenPorts() (publish, ret uint16) {
	return p.PublishPort + uint16(p.PortOffset), p.RetPort + uint16(p.PortOffset)
}

func (p Pool) hasPort(port uint16) bool {
	publish, ret := p.ListenPorts()
	return port == publish || port == ret
}

func plain(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }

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
