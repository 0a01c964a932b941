// Package address spells and compares hosts and ports, for config and its reader.
package address

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// Loopback4 is what localhost means to a listener.
var Loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

var (
	nameForm = regexp.MustCompile(`^(\w[\w-]{0,62}\.)*\w[\w-]{0,62}\.?$`)
	zoneForm = regexp.MustCompile(`^[\w.-]*$`)
	// No top-level domain is a number, so such a name is a mistyped address.
	numericEnd = regexp.MustCompile(`(^|\.)\d+\.?$`)
)

// IP accepts brackets, and gives an IPv4-mapped address as IPv4.
func IP(s string) (netip.Addr, bool) {
	if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
		s = s[1 : len(s)-1]
	}
	ip, err := netip.ParseAddr(s)
	return ip.Unmap(), err == nil && zoneForm.MatchString(ip.Zone())
}

// IsLocalhost reports whether host is that name, however it is spelled.
func IsLocalhost(host string) bool { return Canonical(host) == "localhost" }

// Canonical gives a name one spelling.
func Canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// Split splits HOST:PORT. If s has no port, it is all host.
func Split(s string) (host, port string, found bool) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		return s, "", false
	}
	return host, port, true
}

// Host reads an IP address or a name.
func Host(s string) (string, error) {
	if ip, ok := IP(s); ok {
		return ip.String(), nil
	}
	if len(s) > 254 || !nameForm.MatchString(s) || numericEnd.MatchString(s) {
		return "", fmt.Errorf("%q is not an IP address or a host name; write one like 192.0.2.12 or salt1.example.org", s)
	}
	return s, nil
}

// Join makes HOST:PORT.
func Join(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// Covers reports whether a listener on listen takes what arrives for ip.
func Covers(listen, ip netip.Addr) bool {
	return listen == ip || listen == netip.IPv6Unspecified() || listen == netip.IPv4Unspecified() && ip.Is4()
}

// Overlap reports whether two listeners cannot have the same port.
func Overlap(a, b netip.Addr) bool { return Covers(a, b) || Covers(b, a) }

// Literals returns the addresses that host stands for without any lookup.
func Literals(host string) []netip.Addr {
	if ip, ok := IP(host); ok {
		return []netip.Addr{ip}
	}
	if IsLocalhost(host) {
		return []netip.Addr{Loopback4, netip.IPv6Loopback()}
	}
	return nil
}

// IsSRV reports whether host names SRV records.
func IsSRV(host string) bool { return strings.HasPrefix(host, "_") }
