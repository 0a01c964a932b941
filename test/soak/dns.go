package main

import (
	"net"
	"net/netip"
	"sync"

	"github.com/miekg/dns"
)

const mastersName, laneName = "salt.soak.test", "own.soak.test"

type dnsTrouble string

const (
	dnsSilent  dnsTrouble = "which is silent"
	dnsFailing dnsTrouble = "which says SERVFAIL"
	dnsEmpty   dnsTrouble = "which says NXDOMAIN"
)

var dnsTroubles = []dnsTrouble{dnsSilent, dnsFailing, dnsEmpty}

// nameServer knows only the names that it is given. It is the only one that saltweir asks.
type nameServer struct {
	conn net.PacketConn

	mu        sync.Mutex // guards the rest
	addresses map[string][]string
	trouble   dnsTrouble
}

func startNameServer(address netip.Addr) (*nameServer, error) {
	conn, err := net.ListenPacket("udp", netip.AddrPortFrom(address, 0).String())
	if err != nil {
		return nil, err
	}
	n := &nameServer{conn: conn, addresses: map[string][]string{}}
	go func() { _ = dns.ActivateAndServe(nil, conn, n) }() // it ends with conn
	return n, nil
}

func (n *nameServer) set(name string, addresses []string) {
	defer hold(&n.mu)()
	n.addresses[dns.CanonicalName(name)] = addresses
}

func (n *nameServer) fail(trouble dnsTrouble) {
	defer hold(&n.mu)()
	n.trouble = trouble
}

func (n *nameServer) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	defer hold(&n.mu)()
	question, reply := query.Question[0], new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	addresses := n.addresses[dns.CanonicalName(question.Name)]
	switch {
	case n.trouble == dnsSilent:
		return
	case n.trouble == dnsFailing:
		reply.Rcode = dns.RcodeServerFailure
	case n.trouble == dnsEmpty || addresses == nil:
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == dns.TypeA:
		for _, address := range addresses {
			header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: net.ParseIP(address)})
		}
	}
	_ = w.WriteMsg(reply) // a client that misses its answer asks again
}
