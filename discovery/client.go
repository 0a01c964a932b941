package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	// udpSize is the largest reply that crosses any IPv6 path unfragmented.
	udpSize    = 1232
	maxAliases = 16
)

var errTimeout = errors.New("no reply in time")

// client asks the servers during one lookup. What it learns of them is not
// kept for the next, where the first server is again the first to be asked:
// a second server often knows less, and must not win for good by one lost packet.
type client struct {
	servers  []netip.AddrPort
	timeouts []time.Duration
}

func (r *Resolver) newClient(conf *dns.ClientConfig) (*client, error) {
	c := &client{timeouts: r.timeouts}
	given := r.config.Servers
	if len(given) == 0 {
		given = conf.Servers
	}
	for _, text := range given {
		if server, err := netip.ParseAddrPort(text); err == nil {
			c.servers = append(c.servers, server)
		} else if ip, err := netip.ParseAddr(text); err == nil {
			c.servers = append(c.servers, netip.AddrPortFrom(ip, r.dnsPort))
		}
	}
	switch {
	case len(c.servers) > 0:
	case len(r.config.Servers) > 0:
		return nil, fmt.Errorf("none of the DNS servers %q is IP or IP:PORT", given)
	default: // as resolv.conf(5) has it
		c.servers = append(c.servers, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), r.dnsPort))
	}
	return c, nil
}

// recordSet is the records of one type at the end of a name's aliases.
type recordSet struct {
	records []dns.RR      // none if the name has only other types
	ttl     time.Duration // the least on the way
	server  netip.AddrPort
}

func (c *client) records(ctx context.Context, name string, qtype uint16) (recordSet, error) {
	set := recordSet{ttl: forever}
	owner := name
	var answers []dns.RR
	for range maxAliases {
		// A server that does not recurse leaves off where its own zones end.
		if len(set.take(answers, owner, qtype))+len(set.take(answers, owner, dns.TypeCNAME)) == 0 {
			reply, server, err := c.query(ctx, owner, qtype)
			if err != nil {
				return set, err
			}
			if reply.Rcode == dns.RcodeNameError {
				return set, &noAnswerError{cause: fmt.Sprintf("DNS server %s says that %s does not exist", server, show(owner))}
			}
			answers, set.server = reply.Answer, server
		}
		if set.records = set.take(answers, owner, qtype); len(set.records) > 0 {
			return set, nil
		}
		aliases := set.take(answers, owner, dns.TypeCNAME)
		if len(aliases) == 0 {
			return set, nil
		}
		if alias, ok := aliases[0].(*dns.CNAME); ok {
			owner = alias.Target
		}
	}
	return set, fmt.Errorf("DNS server %s gives %s a chain of aliases that does not end", set.server, show(name))
}

// take returns the records of one owner and type, and lowers the TTL to theirs.
func (s *recordSet) take(answers []dns.RR, owner string, qtype uint16) []dns.RR {
	var taken []dns.RR
	for _, record := range answers {
		if h := record.Header(); h.Rrtype == qtype && strings.EqualFold(h.Name, owner) {
			taken = append(taken, record)
			s.ttl = min(s.ttl, time.Duration(h.Ttl)*time.Second)
		}
	}
	return taken
}

// query returns the first reply that says yes or no. Only servers that were
// mute get another round.
func (c *client) query(ctx context.Context, name string, qtype uint16) (*dns.Msg, netip.AddrPort, error) {
	order := slices.Clone(c.servers)
	failures := map[netip.AddrPort]error{}
	for _, timeout := range c.timeouts {
		for _, server := range order {
			if err, asked := failures[server]; asked && !errors.Is(err, errTimeout) {
				continue
			}
			reply, err := ask(ctx, server, name, qtype, timeout)
			if err == nil {
				return reply, server, nil
			}
			failures[server] = err
			if errors.Is(err, errTimeout) {
				c.servers = append(slices.DeleteFunc(c.servers, func(s netip.AddrPort) bool { return s == server }), server)
			}
		}
	}
	causes := make([]string, len(order))
	for i, server := range order {
		causes[i] = fmt.Sprintf("DNS server %s (%v)", server, failures[server])
	}
	return nil, netip.AddrPort{}, fmt.Errorf("the %s query for %s failed at %s", dns.Type(qtype), show(name), strings.Join(causes, " and at "))
}

// ask puts one question to one server.
func ask(ctx context.Context, server netip.AddrPort, name string, qtype uint16, timeout time.Duration) (*dns.Msg, error) {
	question := new(dns.Msg).SetQuestion(name, qtype).SetEdns0(udpSize, false)
	reply, err := exchange(ctx, "udp", server, question, timeout)
	if err == nil && (reply.Rcode == dns.RcodeFormatError || reply.Rcode == dns.RcodeNotImplemented) {
		question.Extra = nil // It knows no EDNS0.
		reply, err = exchange(ctx, "udp", server, question, timeout)
	}
	// A reply that was cut in mid-record comes with an error too.
	if reply != nil && reply.Truncated {
		reply, err = exchange(ctx, "tcp", server, question, timeout)
	}
	if err != nil {
		return nil, plainly(err)
	}
	return reply, vet(question.Question[0], reply)
}

func exchange(ctx context.Context, network string, server netip.AddrPort, question *dns.Msg, timeout time.Duration) (*dns.Msg, error) {
	c := dns.Client{Net: network, Timeout: timeout}
	conn, err := c.DialContext(ctx, server.String())
	if err != nil {
		return nil, err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	// The library heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, hangUp)()
	reply, _, err := c.ExchangeWithConnContext(ctx, question, conn)
	return reply, err
}

// vet refuses a reply that says neither yes nor no to the question.
func vet(question dns.Question, reply *dns.Msg) error {
	inAuthority := func(rrtype uint16) bool {
		return slices.ContainsFunc(reply.Ns, func(record dns.RR) bool { return record.Header().Rrtype == rrtype })
	}
	switch {
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		if code, ok := dns.RcodeToString[reply.Rcode]; ok {
			return fmt.Errorf("it answered %s", code)
		}
		return fmt.Errorf("it answered with error code %d", reply.Rcode)
	case !reply.Response || len(reply.Question) != 1 ||
		reply.Question[0].Qtype != question.Qtype || !strings.EqualFold(reply.Question[0].Name, question.Name):
		return errors.New("its reply does not match the question")
	case reply.Truncated:
		return errors.New("its reply was cut short, even over TCP")
	case reply.Rcode == dns.RcodeSuccess && len(reply.Answer) == 0 && !reply.Authoritative && !reply.RecursionAvailable &&
		inAuthority(dns.TypeNS) && !inAuthority(dns.TypeSOA):
		return errors.New("it only refers to other servers")
	}
	return nil
}

// plainly drops the local port from a socket's error, so that a lasting
// failure reads the same each time and can be logged once.
func plainly(err error) error {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() || errors.Is(err, net.ErrClosed) {
		return errTimeout
	}
	if sysErr, ok := errors.AsType[*os.SyscallError](err); ok {
		return sysErr.Err
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	return err
}
