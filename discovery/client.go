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

var (
	errTimeout = errors.New("no reply in time")
	errCut     = errors.New("its reply was cut short, even over TCP")
)

// client asks the servers during one lookup. What it learns of them is not
// kept for the next, where the first server is again the first to be asked:
// a second server often knows less, and must not win for good by one lost packet.
type client struct {
	servers  []netip.AddrPort
	timeouts []time.Duration
}

func (r *Resolver) newClient(conf resolvConf) (*client, error) {
	c := &client{timeouts: conf.timeouts}
	if r.timeouts != nil {
		c.timeouts = r.timeouts
	}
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

// lookupLimit bounds many search domains or SRV targets on mute servers. It
// leaves time for one query to make all its attempts, and for more after it.
func (c *client) lookupLimit() time.Duration {
	limit := lookupTimeout
	for _, timeout := range c.timeouts {
		limit += timeout * time.Duration(len(c.servers))
	}
	return limit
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
	if errors.Is(err, errCut) {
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
	defer context.AfterFunc(ctx, hangUp)()
	conn.UDPSize = udpSize
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	if err := conn.WriteMsg(question); err != nil {
		return nil, err
	}
	for {
		var header dns.Header
		wire, err := conn.ReadMsgHeader(&header)
		if err != nil {
			return nil, err
		}
		if header.Id == question.Id {
			return unpack(header, wire)
		}
	}
}

// unpack takes only a whole reply. A middlebox may cut one without setting its
// TC bit, and the library then returns the records that are left, with no error.
func unpack(header dns.Header, wire []byte) (*dns.Msg, error) {
	reply := new(dns.Msg)
	if err := reply.Unpack(wire); err != nil || reply.Truncated {
		return nil, errCut
	}
	// A refusal may be a bare header, with the question's counts left in it.
	isAnswer := reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError
	if isAnswer && (len(reply.Question) != int(header.Qdcount) || len(reply.Answer) != int(header.Ancount) || len(reply.Ns) != int(header.Nscount)) {
		return nil, errCut
	}
	return reply, nil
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
