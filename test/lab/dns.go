package lab

import (
	"net"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// DNS is a name server that knows only what a test tells it. It is the only
// one that the lab's proxies ask.
type DNS struct {
	Address string // IP:PORT, for UDP

	server *dns.Server
	done   chan struct{}

	mu      sync.Mutex // guards records
	records map[string][]dns.RR
}

// DNS returns the lab's name server.
func (l *Lab) DNS() *DNS {
	l.t.Helper()
	if l.dns != nil {
		return l.dns
	}
	conn, err := net.ListenPacket("udp", l.Address()+":0")
	l.check(err)
	d := &DNS{Address: conn.LocalAddr().String(), done: make(chan struct{}), records: map[string][]dns.RR{}}
	started := make(chan struct{})
	d.server = &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(d.answer), NotifyStartedFunc: func() { close(started) }}
	go func() {
		defer close(d.done)
		err = d.server.ActivateAndServe()
	}()
	select {
	case <-started:
	case <-d.done:
		l.t.Fatalf("starting the name server: %v", err)
	}
	l.dns = d
	return d
}

// Set gives a name these addresses and no others. With none, it does not exist.
func (d *DNS) Set(name string, ttl time.Duration, addresses ...string) {
	name = dns.CanonicalName(name)
	var records []dns.RR
	for _, address := range addresses {
		header := dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: uint32(ttl.Seconds())}
		if strings.Contains(address, ":") {
			header.Rrtype = dns.TypeAAAA
			records = append(records, &dns.AAAA{Hdr: header, AAAA: net.ParseIP(address)})
		} else {
			records = append(records, &dns.A{Hdr: header, A: net.ParseIP(address)})
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records[name] = records
}

func (d *DNS) answer(w dns.ResponseWriter, query *dns.Msg) {
	question := query.Question[0] // the server refuses any other number of them
	d.mu.Lock()
	records := d.records[dns.CanonicalName(question.Name)]
	d.mu.Unlock()

	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative = true
	if len(records) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	for _, record := range records {
		if record.Header().Rrtype == question.Qtype {
			reply.Answer = append(reply.Answer, record)
		}
	}
	_ = w.WriteMsg(reply) // a client that misses its answer asks again
}

func (d *DNS) close() {
	_ = d.server.Shutdown() // it fails only if the server has already stopped
	<-d.done
}
