package discovery

import (
	"flag"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // these tests wait rather than work, so the number of cores is too low a default
	goleak.VerifyTestMain(m)
}

// patience is a deadline that only a broken test meets.
const patience = 30 * time.Second

// server is a DNS server on loopback that does not follow aliases by itself.
type server struct {
	t       *testing.T
	address string

	mu      sync.Mutex // guards the rest
	records []dns.RR
	// tamper may change a reply, or return false to send none.
	tamper func(question, reply *dns.Msg) bool
	// cut may shorten a reply's bytes, and leaves its header as it was.
	cut   func(network string, wire []byte) []byte
	asked []string // "udp A salt."
}

func newServer(t *testing.T, records ...string) *server {
	s := &server{t: t}
	s.set(records...)
	udp, tcp := listenBoth(t)
	s.address = udp.LocalAddr().String()
	for _, srv := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
		started := make(chan struct{})
		srv.Handler, srv.NotifyStartedFunc = s, func() { close(started) }
		var wg sync.WaitGroup
		wg.Go(func() { _ = srv.ActivateAndServe() })
		<-started
		t.Cleanup(func() { _ = srv.Shutdown(); wg.Wait() })
	}
	return s
}

func listenBoth(t *testing.T) (net.PacketConn, net.Listener) {
	for range 100 {
		tcp, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		if udp, err := net.ListenPacket("udp", tcp.Addr().String()); err == nil {
			return udp, tcp
		}
		_ = tcp.Close()
	}
	t.Fatal("no port is free for both UDP and TCP")
	return nil, nil
}

func record(t *testing.T, text string) dns.RR {
	rr, err := dns.NewRR(text)
	if err != nil {
		t.Fatal(err)
	}
	return rr
}

func (s *server) set(records ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = nil
	for _, text := range records {
		s.records = append(s.records, record(s.t, text))
	}
}

func (s *server) setTamper(tamper func(question, reply *dns.Msg) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tamper = tamper
}

func (s *server) setCut(cut func(network string, wire []byte) []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut = cut
}

// mute is the code for fail that sends no reply.
const mute = -1

// fail answers with rcode the questions that begin with prefix, as "A salt." does.
func (s *server) fail(prefix string, rcode int) {
	s.setTamper(func(question, reply *dns.Msg) bool {
		if !strings.HasPrefix(describe(question), prefix) {
			return true
		}
		reply.Answer, reply.Rcode = nil, rcode
		return rcode != mute
	})
}

func describe(m *dns.Msg) string {
	return dns.Type(m.Question[0].Qtype).String() + " " + m.Question[0].Name
}

func (s *server) questions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.asked)
}

func (s *server) ServeDNS(w dns.ResponseWriter, question *dns.Msg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	network, q := w.LocalAddr().Network(), question.Question[0]
	s.asked = append(s.asked, network+" "+describe(question))
	reply := new(dns.Msg).SetRcode(question, dns.RcodeNameError)
	for _, rr := range s.records {
		if h := rr.Header(); strings.EqualFold(h.Name, q.Name) {
			reply.Rcode = dns.RcodeSuccess
			if h.Rrtype == q.Qtype || h.Rrtype == dns.TypeCNAME {
				reply.Answer = append(reply.Answer, rr)
			}
		}
	}
	if s.tamper != nil && !s.tamper(question, reply) {
		return
	}
	if network == "udp" {
		size := dns.MinMsgSize
		if opt := question.IsEdns0(); opt != nil {
			size = int(opt.UDPSize())
		}
		reply.Truncate(size)
	}
	wire, err := reply.Pack()
	if err != nil {
		s.t.Error(err)
	}
	if s.cut != nil {
		wire = s.cut(network, wire)
	}
	_, _ = w.Write(wire)
}

// newResolver asks only servers, and has no system files until a test writes them.
func newResolver(t *testing.T, c Config, first *server, others ...*server) *Resolver {
	for _, s := range append([]*server{first}, others...) {
		c.Servers = append(c.Servers, s.address)
	}
	r := New(c)
	dir := t.TempDir()
	r.hostsPath, r.resolvPath = filepath.Join(dir, "hosts"), filepath.Join(dir, "resolv.conf")
	r.timeouts = []time.Duration{patience}
	return r
}

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
