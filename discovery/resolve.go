package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	forever = time.Duration(math.MaxInt64)
	// hostsTTL is how soon an edit of the hosts file is noticed.
	hostsTTL = 5 * time.Second
	// lookupTimeout is how long a lookup may outlast its slowest possible query.
	lookupTimeout = 20 * time.Second
)

// result is what a lookup found. It has at least one address.
type result struct {
	addresses []netip.AddrPort
	shares    map[netip.AddrPort]Share // nil unless from SRV
	ttl       time.Duration
	source    string // the search candidate that answered
	gap       error  // why some addresses may be missing
}

// covers reports whether taking r in place of last would drain no master.
func (r result) covers(last result) bool {
	return !slices.ContainsFunc(last.addresses, func(a netip.AddrPort) bool { return !slices.Contains(r.addresses, a) })
}

// noAnswerError is a definite "no". Any other error may be gone at the next try.
type noAnswerError struct {
	cause string
	// withdrawn says that the name has records, which mean "nowhere". The
	// search ends there, where an absent name would send it on.
	withdrawn bool
}

func (e *noAnswerError) Error() string { return e.cause }

func isDefinite(err error) bool {
	_, ok := errors.AsType[*noAnswerError](err)
	return ok
}

func isWithdrawn(err error) bool {
	no, ok := errors.AsType[*noAnswerError](err)
	return ok && no.withdrawn
}

// lookup is the state of one resolution. The system's files are read afresh
// for each: that is cheap at this rate, and no change can be missed.
type lookup struct {
	*client
	hosts hostsFile
	ipv6  bool
}

func (r *Resolver) resolve(ctx context.Context, name string, last result) (result, error) {
	if ip, err := netip.ParseAddr(name); err == nil && !ip.Unmap().IsUnspecified() {
		return result{addresses: pick([]netip.Addr{ip}, true), ttl: forever}, nil
	}
	found, err := r.resolveName(ctx, name, last)
	if err == nil && found.gap != nil {
		// Part of an answer is taken only if it does nothing but add, so that
		// one broken SRV target cannot keep a first start from every master.
		if found.covers(last) && !last.covers(found) {
			found.ttl = 0
		} else {
			err = found.gap
		}
	}
	if err != nil {
		return result{}, fmt.Errorf("cannot resolve %s: %w", name, err)
	}
	return found, nil
}

func (r *Resolver) resolveName(ctx context.Context, name string, last result) (result, error) {
	if ip, err := netip.ParseAddr(name); err == nil {
		return result{}, fmt.Errorf("%s is not the address of a host", ip)
	}
	if _, ok := dns.IsDomainName(name); !ok {
		return result{}, errors.New("it is not a valid name")
	}
	hosts, err := readHosts(r.hostsPath)
	if err != nil {
		return result{}, err
	}
	l := &lookup{hosts: hosts, ipv6: r.config.IPv6}
	find := l.service
	if !strings.HasPrefix(name, "_") {
		if ips := hosts.find(name); len(ips) > 0 {
			return l.fromHosts(name, ips)
		}
		find = l.host
	}
	conf, err := readResolvConf(r.resolvPath)
	if err != nil {
		return result{}, err
	}
	if l.client, err = r.newClient(conf); err != nil {
		return result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, l.lookupLimit())
	defer cancel()
	return search(ctx, candidates(conf, name), last, find)
}

// search returns the answer of the first candidate that has one.
//
// Once a candidate has failed, a later one may be some other host of the same
// short name. Its answer is then taken only if it gave the last one too, or if
// no master is lost by it. Stopping at the failure instead would let one
// broken search domain hide a name that every other program resolves.
func search(ctx context.Context, names []string, last result, find func(context.Context, string) (result, error)) (result, error) {
	var failure, absent error
	for _, name := range names {
		found, err := find(ctx, name)
		switch {
		case err == nil && (failure == nil || name == last.source):
			found.source = name
			return found, nil
		case err == nil && found.covers(last):
			found.source, found.ttl = name, 0 // The candidate that failed soon gets another try.
			return found, nil
		case err == nil || isWithdrawn(err):
			return result{}, cmp.Or(failure, err)
		case isDefinite(err):
			if absent == nil || name == last.source {
				absent = err
			}
		case name == last.source:
			return result{}, err
		default:
			failure = cmp.Or(failure, err)
		}
	}
	if failure == nil && len(names) > 1 {
		return result{}, fmt.Errorf("%w (tried %s)", absent, strings.Join(shown(names), ", "))
	}
	return result{}, cmp.Or(failure, absent)
}

func (l *lookup) fromHosts(name string, ips []netip.Addr) (result, error) {
	addresses := pick(ips, l.ipv6)
	if len(addresses) == 0 {
		return result{}, &noAnswerError{fmt.Sprintf("%s gives %s no usable address", l.hosts.path, show(name)), true}
	}
	return result{addresses: addresses, ttl: hostsTTL}, nil
}

// host asks DNS for the addresses of a fully qualified name.
func (l *lookup) host(ctx context.Context, name string) (result, error) {
	set, err := l.records(ctx, name, dns.TypeA)
	if err != nil {
		return result{}, err
	}
	ips, ttl := addressesIn(set.records), set.ttl
	var gap error
	if has4 := len(pick(ips, false)) > 0; l.ipv6 || !has4 {
		set6, err := l.records(ctx, name, dns.TypeAAAA)
		switch {
		case err == nil:
			ips, ttl = append(ips, addressesIn(set6.records)...), min(ttl, set6.ttl)
		case !has4:
			return result{}, err
		case !isDefinite(err):
			gap = err
		}
	}
	addresses := pick(ips, l.ipv6)
	if len(addresses) == 0 {
		return result{}, &noAnswerError{fmt.Sprintf("DNS server %s has no usable address for %s", set.server, show(name)), len(ips) > 0}
	}
	return result{addresses: addresses, ttl: ttl, gap: gap}, nil
}

func addressesIn(records []dns.RR) []netip.Addr {
	var ips []netip.Addr
	for _, record := range records {
		var raw []byte
		switch record := record.(type) {
		case *dns.A:
			raw = record.A
		case *dns.AAAA:
			raw = record.AAAA
		}
		if ip, ok := netip.AddrFromSlice(raw); ok {
			ips = append(ips, ip)
		}
	}
	return ips
}

// pick returns the addresses to use, in order, with port 0. An unspecified
// address is how blocklists say no, and dialling it would reach this host.
func pick(ips []netip.Addr, ipv6 bool) []netip.AddrPort {
	var picked []netip.AddrPort
	for _, ip := range ips {
		if ip = ip.Unmap(); !ip.IsUnspecified() {
			picked = append(picked, netip.AddrPortFrom(ip, 0))
		}
	}
	slices.SortFunc(picked, netip.AddrPort.Compare) // IPv4 first
	if !ipv6 && len(picked) > 0 && picked[0].Addr().Is4() {
		picked = slices.DeleteFunc(picked, func(a netip.AddrPort) bool { return a.Addr().Is6() })
	}
	return slices.Compact(picked)
}

func show(name string) string { return strings.TrimSuffix(name, ".") }

func shown(names []string) []string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = show(name)
	}
	return out
}
