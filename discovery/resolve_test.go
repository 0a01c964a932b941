package discovery

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// outcome resolves name, and gives "ADDRESS ... TTL", or the error.
func outcome(t *testing.T, r *Resolver, name string, last *result) string {
	if last == nil {
		last = new(result)
	}
	found, err := r.resolve(t.Context(), name, *last)
	if err != nil {
		text := strings.TrimPrefix(err.Error(), "cannot resolve "+name+": ")
		for i, address := range r.config.Servers {
			text = strings.ReplaceAll(text, address, fmt.Sprint("S", i+1))
		}
		return text
	}
	*last = found
	var words []string
	for _, a := range found.addresses {
		if a.Port() == 0 {
			words = append(words, a.Addr().String())
		} else {
			words = append(words, a.String())
		}
	}
	return strings.Join(words, " ") + " " + found.ttl.String()
}

func want(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

var zone = []string{
	"many. 9 A 192.0.2.10", "many. 7 A 192.0.2.2", "many. 9 A 192.0.2.10", "many. 3 AAAA 2001:db8::1",
	"six. 9 AAAA 2001:db8::6",
	"one. 9 A 192.0.2.1", "two. 8 A 192.0.2.22",
	"alias. 60 CNAME hop.", "hop. 4 CNAME ONE.",
	"loop. 9 CNAME loop.", "dangling. 9 CNAME gone.",
	"blocked. 9 A 0.0.0.0", "blocked. 9 AAAA ::",
	"text. 9 TXT x",
	"_s. 60 SRV 20 0 4506 many.", "_s. 60 SRV 10 1 4506 one.", "_s. 60 SRV 10 5 5506 two.",
	"_s. 60 SRV 30 0 4506 one.", "_s. 60 SRV 1 0 4506 gone.",
	"_off. 9 SRV 0 0 4506 .", "_stale. 9 SRV 0 0 4506 gone.", "_text. 9 TXT x",
	"_pair. 9 SRV 1 0 4506 one.", "_pair. 9 SRV 2 0 4506 two.",
}

func TestRecords(t *testing.T) {
	reversed := slices.Clone(zone)
	slices.Reverse(reversed)
	for _, records := range [][]string{zone, reversed} {
		r := newResolver(t, Config{}, newServer(t, records...))
		for name, expected := range map[string]string{
			"many":     "192.0.2.2 192.0.2.10 7s",
			"MANY.":    "192.0.2.2 192.0.2.10 7s",
			"six":      "2001:db8::6 9s",
			"alias":    "192.0.2.1 4s",
			"_s":       "192.0.2.22:5506 192.0.2.1:4506 192.0.2.2:4506 192.0.2.10:4506 7s",
			"gone":     "DNS server S1 says that gone does not exist",
			"dangling": "DNS server S1 says that gone does not exist",
			"loop":     "DNS server S1 gives loop a chain of aliases that does not end",
			"blocked":  "DNS server S1 has no usable address for blocked",
			"text":     "DNS server S1 has no usable address for text",
			"_text":    "DNS server S1 has no SRV record for _text",
			"_off":     "DNS server S1 has SRV records for _off, but no target with an address",
			"_stale":   "DNS server S1 has SRV records for _stale, but no target with an address",
			"a..b":     "it is not a valid name",
			"":         "it is not a valid name",
			"0.0.0.0":  "0.0.0.0 is not the address of a host",
		} {
			want(t, outcome(t, r, name, nil), expected)
		}
	}
}

func TestIPv6OnRequest(t *testing.T) {
	s := newServer(t, zone...)
	r := newResolver(t, Config{IPv6: true}, s)
	var last result
	want(t, outcome(t, r, "many", &last), "192.0.2.2 192.0.2.10 2001:db8::1 3s")
	s.fail("AAAA", dns.RcodeServerFailure)
	want(t, outcome(t, r, "many", &last), "the AAAA query for many failed at DNS server S1 (it answered SERVFAIL)")
}

func TestFailedAQueryDoesNotFallBackToIPv6(t *testing.T) {
	s := newServer(t, zone...)
	s.fail("A ", dns.RcodeServerFailure)
	want(t, outcome(t, newResolver(t, Config{}, s), "many", nil), "the A query for many failed at DNS server S1 (it answered SERVFAIL)")
}

func TestAliasesInOneReplyNeedOneQuery(t *testing.T) {
	s := newServer(t, zone...)
	rest := []dns.RR{record(t, "two. 1 A 192.0.2.22"), record(t, "one. 9 A 192.0.2.1"), record(t, "hop. 4 CNAME one.")}
	s.setTamper(func(_, reply *dns.Msg) bool { reply.Answer = append(rest, reply.Answer...); return true })
	want(t, outcome(t, newResolver(t, Config{}, s), "alias", nil), "192.0.2.1 4s")
	want(t, fmt.Sprint(s.questions()), "[udp A alias.]")
}

func TestFailingSRVTarget(t *testing.T) {
	const failure = "the A query for one failed at DNS server S1 (it answered SERVFAIL)"
	s := newServer(t, zone...)
	r := newResolver(t, Config{}, s)
	var last result
	s.fail("A one.", dns.RcodeServerFailure)
	want(t, outcome(t, r, "_pair", &last), "192.0.2.22:4506 0s") // better than no master
	want(t, outcome(t, r, "_pair", &last), failure)
	s.setTamper(nil)
	want(t, outcome(t, r, "_pair", &last), "192.0.2.1:4506 192.0.2.22:4506 8s")
	s.fail("A one.", dns.RcodeServerFailure)
	want(t, outcome(t, r, "_pair", &last), failure)
	s.fail("A one.", dns.RcodeNameError)
	want(t, outcome(t, r, "_pair", &last), "192.0.2.22:4506 8s")
}

func TestHostsFileComesFirst(t *testing.T) {
	s := newServer(t, zone...)
	r := newResolver(t, Config{}, s)
	write(t, r.hostsPath, "# 192.0.2.9 one\r\n2001:db8::5 one\r\n192.0.2.6\tother ONE # two\r\n192.0.2.5 one.\nnonsense one\n0.0.0.0 many\n")
	want(t, outcome(t, r, "one", nil), "192.0.2.5 192.0.2.6 5s")
	want(t, outcome(t, r, "many", nil), r.hostsPath+" gives many no usable address")
	want(t, fmt.Sprint(s.questions()), "[]")
	want(t, outcome(t, r, "_pair", nil), "192.0.2.5:4506 192.0.2.6:4506 192.0.2.22:4506 5s")
	write(t, r.hostsPath, "192.0.2.7 one\n")
	want(t, outcome(t, r, "one", nil), "192.0.2.7 5s")
	write(t, r.hostsPath, "")
	want(t, outcome(t, r, "one", nil), "192.0.2.1 9s")
}

func TestUnreadableHostsFileIsNotPassedOver(t *testing.T) {
	r := newResolver(t, Config{}, newServer(t, zone...))
	if err := os.Mkdir(r.hostsPath, 0o700); err != nil {
		t.Fatal(err)
	}
	want(t, outcome(t, r, "one", nil), "read "+r.hostsPath+": is a directory")
}

func TestSearchDomains(t *testing.T) {
	r := newResolver(t, Config{}, newServer(t,
		"salt.b. 9 A 192.0.2.2", "salt. 9 A 192.0.2.3", "x.y. 9 A 192.0.2.4", "x.y.a. 9 A 192.0.2.5",
		"off.a. 9 A 0.0.0.0", "off.b. 9 A 192.0.2.6", "salt.a. 9 TXT x", "_salt._tcp.b. 9 SRV 0 0 4506 salt.",
	))
	write(t, r.resolvPath, "search a . b # not this\n")
	want(t, outcome(t, r, "salt", nil), "192.0.2.2 9s")
	want(t, outcome(t, r, "salt.", nil), "192.0.2.3 9s")
	want(t, outcome(t, r, "x.y", nil), "192.0.2.4 9s")
	want(t, outcome(t, r, "_salt._tcp", nil), "192.0.2.3:4506 9s")
	want(t, outcome(t, r, "off", nil), "DNS server S1 has no usable address for off.a")
	want(t, outcome(t, r, "gone", nil), "DNS server S1 says that gone.a does not exist (tried gone.a, gone.b, gone)")
	write(t, r.resolvPath, "search a b\noptions ndots:2\n")
	want(t, outcome(t, r, "x.y", nil), "192.0.2.5 9s")
}

func TestFailingSearchDomain(t *testing.T) {
	const failure = "the A query for salt.a failed at DNS server S1 (it answered SERVFAIL)"
	s := newServer(t, "salt.a. 9 A 192.0.2.1", "salt.b. 9 A 192.0.2.2")
	r := newResolver(t, Config{}, s)
	write(t, r.resolvPath, "search a b\n")
	var last result
	want(t, outcome(t, r, "salt", &last), "192.0.2.1 9s")
	s.fail("A salt.a.", dns.RcodeServerFailure)
	want(t, outcome(t, r, "salt", &last), failure)
	want(t, outcome(t, r, "salt", &result{addresses: last.addresses}), failure) // as after a restart

	// A domain that was broken from the start hides neither the name nor its moves.
	last = result{}
	want(t, outcome(t, r, "salt", &last), "192.0.2.2 0s")
	s.set("salt.b. 9 A 192.0.2.3")
	want(t, outcome(t, r, "salt", &last), "192.0.2.3 9s")
}

func TestServersOfResolvConf(t *testing.T) {
	s := newServer(t, zone...)
	r := newResolver(t, Config{}, s)
	r.config.Servers, r.dnsPort = nil, netip.MustParseAddrPort(s.address).Port()
	write(t, r.resolvPath, "nameserver 127.0.0.2\n")
	want(t, outcome(t, r, "one", nil), fmt.Sprintf("the A query for one failed at DNS server 127.0.0.2:%d (connection refused)", r.dnsPort))
	write(t, r.resolvPath, "nameserver 127.0.0.2\nnameserver by.name\nnameserver 127.0.0.1\n")
	want(t, outcome(t, r, "one", nil), "192.0.2.1 9s")
	r.config.Servers = []string{"by.name"}
	want(t, outcome(t, r, "one", nil), `none of the DNS servers ["S1"] is IP or IP:PORT`)
}

func TestNextServer(t *testing.T) {
	referral := record(t, ". 9 NS root.")
	for cause, tamper := range map[string]func(reply *dns.Msg){
		"it answered SERVFAIL":                   func(m *dns.Msg) { m.Rcode = dns.RcodeServerFailure },
		"it answered REFUSED":                    func(m *dns.Msg) { m.Rcode = dns.RcodeRefused },
		"it only refers to other servers":        func(m *dns.Msg) { m.Answer, m.Ns = nil, []dns.RR{referral} },
		"its reply does not match the question":  func(m *dns.Msg) { m.Question[0].Name = "two." },
		"its reply was cut short, even over TCP": func(m *dns.Msg) { m.Truncated = true },
	} {
		bad := newServer(t, "one. 9 A 192.0.2.99")
		bad.setTamper(func(_, reply *dns.Msg) bool { tamper(reply); return true })
		want(t, outcome(t, newResolver(t, Config{}, bad, newServer(t, zone...)), "one", nil), "192.0.2.1 9s")
		want(t, outcome(t, newResolver(t, Config{}, bad), "one", nil), "the A query for one failed at DNS server S1 ("+cause+")")
	}
}

func TestMuteServerCostsOneTimeoutALookup(t *testing.T) {
	t.Parallel()
	dead := newServer(t)
	dead.fail("", mute)
	r := newResolver(t, Config{}, dead, newServer(t, zone...))
	r.timeouts = []time.Duration{time.Second}
	want(t, outcome(t, r, "_pair", nil), "192.0.2.1:4506 192.0.2.22:4506 8s")
	want(t, fmt.Sprint(dead.questions()), "[udp SRV _pair.]")

	r = newResolver(t, Config{}, dead)
	r.timeouts = []time.Duration{time.Millisecond}
	want(t, outcome(t, r, "one", nil), "the A query for one failed at DNS server S1 (no reply in time)")
}

func TestLostPacketIsSentAgain(t *testing.T) {
	s := newServer(t, zone...)
	s.setTamper(func(_, _ *dns.Msg) bool { return len(s.asked) > 1 })
	r := newResolver(t, Config{}, s)
	r.timeouts = []time.Duration{100 * time.Millisecond, patience}
	want(t, outcome(t, r, "one", nil), "192.0.2.1 9s")
}

func TestLargeAnswers(t *testing.T) {
	for count, questions := range map[int]string{60: "[udp A big.]", 200: "[udp A big. tcp A big.]"} {
		var records []string
		for i := range count {
			records = append(records, fmt.Sprintf("big. 9 A 192.0.2.%d", i+1))
		}
		s := newServer(t, records...)
		found, err := newResolver(t, Config{}, s).resolve(t.Context(), "big", result{})
		if err != nil || len(found.addresses) != count {
			t.Errorf("got %d of %d addresses, %v", len(found.addresses), count, err)
		}
		want(t, fmt.Sprint(s.questions()), questions)
	}
}

func TestServerWithoutEDNS(t *testing.T) {
	s := newServer(t, zone...)
	s.setTamper(func(question, reply *dns.Msg) bool {
		if question.IsEdns0() != nil {
			reply.Answer, reply.Rcode = nil, dns.RcodeFormatError
		}
		return true
	})
	want(t, outcome(t, newResolver(t, Config{}, s), "one", nil), "192.0.2.1 9s")
}

func TestReplyCutAtAnyByteIsNotBelieved(t *testing.T) {
	const header, whole = 12, 12 + 10 + 3*20
	s := newServer(t, "salt. 9 A 192.0.2.1", "salt. 9 A 192.0.2.2", "salt. 9 A 192.0.2.3")
	r := newResolver(t, Config{}, s)
	for length := header; length < whole; length++ {
		s.setCut(func(network string, wire []byte) []byte {
			if network == "tcp" {
				return wire
			}
			return wire[:length]
		})
		want(t, outcome(t, r, "salt", nil), "192.0.2.1 192.0.2.2 192.0.2.3 9s")
		s.setCut(func(_ string, wire []byte) []byte { return wire[:length] })
		want(t, outcome(t, r, "salt", nil), "the A query for salt failed at DNS server S1 (its reply was cut short, even over TCP)")
	}
}

func TestSlowServerHasTheTimeoutOfResolvConf(t *testing.T) {
	t.Parallel()
	slow, other := newServer(t, zone...), newServer(t, "one. 9 A 192.0.2.99")
	slow.setTamper(func(_, _ *dns.Msg) bool { <-time.After(2200 * time.Millisecond); return true })
	r := newResolver(t, Config{}, slow, other)
	r.timeouts = nil
	write(t, r.resolvPath, "options timeout:30\n")
	want(t, outcome(t, r, "one", nil), "192.0.2.1 9s")
}

func TestMuteServerHasTheAttemptsOfResolvConf(t *testing.T) {
	t.Parallel()
	s := newServer(t, zone...)
	s.setTamper(func(_, _ *dns.Msg) bool { return len(s.asked) > 2 })
	r := newResolver(t, Config{}, s)
	r.timeouts = nil
	write(t, r.resolvPath, "options timeout:1 attempts:5\n")
	want(t, outcome(t, r, "one", nil), "192.0.2.1 9s")
}

func TestTimeoutsOfResolvConf(t *testing.T) {
	path := t.TempDir() + "/resolv.conf"
	for _, c := range []struct{ file, environment, want string }{
		{"", "", "[500ms 5s]"},
		{"# options timeout:9", "", "[500ms 5s]"},
		{"options attempts:1", "", "[5s]"},
		{"options timeout:5", "", "[5s 5s]"},
		{"options timeout:0 attempts:3", "", "[1s 1s 1s]"},
		{"options timeout:99 attempts:99", "", "[30s 30s 30s 30s 30s]"},
		{"options timeout:2 attempts:3", "timeout:7", "[7s 7s 7s]"},
	} {
		write(t, path, c.file)
		t.Setenv("RES_OPTIONS", c.environment)
		conf, err := readResolvConf(path)
		want(t, fmt.Sprint(conf.timeouts, err), c.want+" <nil>")
	}
}
