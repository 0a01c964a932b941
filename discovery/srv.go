package discovery

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

// endpoint is one address of an SRV record's target.
type endpoint struct {
	address netip.AddrPort
	Share
}

// service resolves a fully qualified SRV name. Targets are looked up one by
// one: the addresses that a server adds to its reply may be only some of them.
func (l *lookup) service(ctx context.Context, name string) (result, error) {
	set, err := l.records(ctx, name, dns.TypeSRV)
	if err != nil {
		return result{}, err
	}
	if len(set.records) == 0 {
		return result{}, &noAnswerError{cause: fmt.Sprintf("DNS server %s has no SRV record for %s", set.server, show(name))}
	}
	found := result{ttl: set.ttl}
	var endpoints []endpoint
	for _, record := range set.records {
		srv, ok := record.(*dns.SRV)
		if !ok || srv.Target == "." || srv.Port == 0 {
			continue
		}
		target, err := l.target(ctx, srv.Target)
		if err != nil {
			if !isDefinite(err) {
				found.gap = cmp.Or(found.gap, err)
			}
			continue
		}
		found.ttl, found.gap = min(found.ttl, target.ttl), cmp.Or(found.gap, target.gap)
		for _, a := range target.addresses {
			endpoints = append(endpoints, endpoint{netip.AddrPortFrom(a.Addr(), srv.Port), Share{int(srv.Priority), int(srv.Weight)}})
		}
	}
	if len(endpoints) == 0 {
		cause := fmt.Sprintf("DNS server %s has SRV records for %s, but no target with an address", set.server, show(name))
		return result{}, cmp.Or[error](found.gap, &noAnswerError{cause, true})
	}
	found.addresses, found.shares = rank(endpoints)
	return found, nil
}

func (l *lookup) target(ctx context.Context, name string) (result, error) {
	if ips := l.hosts.find(name); len(ips) > 0 {
		return l.fromHosts(name, ips)
	}
	return l.host(ctx, name)
}

// rank orders by weight where RFC 2782 would draw lots, because the order is a
// preference among masters and must not change from one lookup to the next. An
// address that several records lead to has the share of the best.
func rank(endpoints []endpoint) ([]netip.AddrPort, map[netip.AddrPort]Share) {
	slices.SortFunc(endpoints, func(a, b endpoint) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Weight, a.Weight), a.address.Compare(b.address))
	})
	var addresses []netip.AddrPort
	shares := map[netip.AddrPort]Share{}
	for _, e := range endpoints {
		if _, seen := shares[e.address]; !seen {
			addresses, shares[e.address] = append(addresses, e.address), e.Share
		}
	}
	return addresses, shares
}
