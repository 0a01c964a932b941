package settings

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/saltweir/saltweir/internal/settings/address"
)

func isIPv6(s string) bool {
	_, ok := address.IP(s)
	return ok && strings.Contains(s, ":")
}

// parseMaster gives port 0 if s has none.
func parseMaster(s string) (host string, port uint16, err error) {
	if strings.Contains(s, "://") {
		return "", 0, fmt.Errorf("%q is a URL; write only HOST or HOST:RET_PORT", s)
	}
	if strings.ContainsAny(s, ", \t\n") {
		return "", 0, fmt.Errorf("%q is not one address; give each master a list item, or a --master, of its own", s)
	}
	if bare, ok := strings.CutSuffix(s, ":4506"); ok && s[0] != '[' && isIPv6(bare) {
		return "", 0, fmt.Errorf(`%q may or may not end in a port; put the address in brackets, as in "[%s]:4506"`, s, bare)
	}
	host, portText, hasPort := address.Split(s)
	if host, err = address.Host(host); err != nil {
		return "", 0, err
	}
	if ip, ok := address.IP(host); ok && (ip.IsUnspecified() || ip.IsMulticast()) {
		return "", 0, fmt.Errorf("%q is not the address of one host; give the master's own address", s)
	}
	if hasPort {
		port, err = parsePort(portText)
	}
	return host, port, err
}

func parseListen(s string) (netip.Addr, error) {
	if address.IsLocalhost(s) {
		return address.Loopback4, nil
	}
	if ip, ok := address.IP(s); ok && !ip.IsMulticast() {
		return ip, nil
	}
	if _, _, hasPort := address.Split(s); hasPort {
		return netip.Addr{}, fmt.Errorf("%q has a port, but a pool listens on two; "+
			"give only the IP address, and set publish_port and ret_port in the config file", s)
	}
	return netip.Addr{}, fmt.Errorf(`%q is not an IP address to listen on; give one of this host's, or 0.0.0.0 or "::" for all`, s)
}

func parseAdmin(s string) (string, error) {
	host, portText, hasPort := address.Split(s)
	if !hasPort {
		return "", fmt.Errorf(`%q is not HOST:PORT; write one like 127.0.0.1:4580 or "[::1]:4580"`, s)
	}
	var err error
	if host != "" { // empty is every address
		if host, err = address.Host(host); err != nil {
			return "", err
		}
	}
	var port uint16
	if portText != "0" { // 0 is any free port
		if port, err = parsePort(portText); err != nil {
			return "", err
		}
	}
	return address.Join(host, port), nil
}

func parseDNSServer(s string) (string, error) {
	host, portText, hasPort := address.Split(s)
	ip, ok := address.IP(host)
	if !ok {
		return "", fmt.Errorf("%q is not IP or IP:PORT; give the DNS server's address, like 192.0.2.53", s)
	}
	if !hasPort {
		portText = "53"
	}
	port, err := parsePort(portText)
	return address.Join(ip.String(), port), err
}

func parseNetwork(s string) (netip.Prefix, error) {
	if ip, ok := address.IP(s); ok {
		return netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	network, err := netip.ParsePrefix(s)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not a network; write one like 192.0.2.0/24, or a single address", s)
	}
	// An IPv4-mapped network would contain no IPv4 peer.
	if network = network.Masked(); network.Addr().Is4In6() {
		return netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96), nil
	}
	return network, nil
}
