package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	nameForm  = regexp.MustCompile(`^(\w[\w-]{0,62}\.)*\w[\w-]{0,62}\.?$`)
	zoneForm  = regexp.MustCompile(`^[\w.-]*$`)
	// No top-level domain is a number, so such a name is a mistyped address.
	numericEnd = regexp.MustCompile(`(^|\.)\d+\.?$`)
)

// parseIP accepts brackets, and gives an IPv4-mapped address as IPv4.
func parseIP(s string) (netip.Addr, bool) {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	ip, err := netip.ParseAddr(s)
	return ip.Unmap(), err == nil && zoneForm.MatchString(ip.Zone())
}

func isIPv6(s string) bool {
	_, ok := parseIP(s)
	return ok && strings.Contains(s, ":")
}

func isLocalhost(host string) bool { return canonicalHost(host) == "localhost" }

func canonicalHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// splitPort splits HOST:PORT. If s has no port, it is all host.
func splitPort(s string) (host, port string, found bool) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		return s, "", false
	}
	return host, port, true
}

func parseHost(s string) (string, error) {
	if ip, ok := parseIP(s); ok {
		return ip.String(), nil
	}
	if len(s) > 254 || !nameForm.MatchString(s) || numericEnd.MatchString(s) {
		return "", fmt.Errorf("%q is not an IP address or a host name; write one like 192.0.2.12 or salt1.example.org", s)
	}
	return s, nil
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
	host, portText, hasPort := splitPort(s)
	if host, err = parseHost(host); err != nil {
		return "", 0, err
	}
	if ip, ok := parseIP(host); ok && (ip.IsUnspecified() || ip.IsMulticast()) {
		return "", 0, fmt.Errorf("%q is not the address of one host; give the master's own address", s)
	}
	if hasPort {
		port, err = parsePort(portText)
	}
	return host, port, err
}

func parseListen(s string) (netip.Addr, error) {
	if isLocalhost(s) {
		return loopback4, nil
	}
	if ip, ok := parseIP(s); ok && !ip.IsMulticast() {
		return ip, nil
	}
	if _, _, hasPort := splitPort(s); hasPort {
		return netip.Addr{}, fmt.Errorf("%q has a port, but a pool listens on two; "+
			"give only the IP address, and set publish_port and ret_port in the config file", s)
	}
	return netip.Addr{}, fmt.Errorf(`%q is not an IP address to listen on; give one of this host's, or 0.0.0.0 or "::" for all`, s)
}

func parseAdmin(s string) (string, error) {
	host, portText, hasPort := splitPort(s)
	if !hasPort {
		return "", fmt.Errorf(`%q is not HOST:PORT; write one like 127.0.0.1:4580 or "[::1]:4580"`, s)
	}
	var err error
	if host != "" { // empty is every address
		if host, err = parseHost(host); err != nil {
			return "", err
		}
	}
	var port uint16
	if portText != "0" { // 0 is any free port
		if port, err = parsePort(portText); err != nil {
			return "", err
		}
	}
	return joinPort(host, port), nil
}

func parseDNSServer(s string) (string, error) {
	host, portText, hasPort := splitPort(s)
	ip, ok := parseIP(host)
	if !ok {
		return "", fmt.Errorf("%q is not IP or IP:PORT; give the DNS server's address, like 192.0.2.53", s)
	}
	if !hasPort {
		portText = "53"
	}
	port, err := parsePort(portText)
	return joinPort(ip.String(), port), err
}

func parseNetwork(s string) (netip.Prefix, error) {
	if ip, ok := parseIP(s); ok {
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

func joinPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
