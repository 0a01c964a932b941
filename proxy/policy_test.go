package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/report"
)

func TestFailoverStaysWhereItIsAcrossARestart(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.memory.Serving = map[string]string{"a": b.name()}
	r.start()
	r.requester(origin{}).roundTrip(b)
}

func TestFailoverAvoidsAStandbyWithAnotherKey(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b, c := r.master(), r.master(), r.master()
	r.pool(a, b, c)
	r.start()
	r.proxy.SetFitness("a", b.name(), report.WrongKey)
	a.kill()
	r.awaitActive(c)
	c.kill()
	r.until("no master to serve", func() bool { return !r.status().Ready })
	r.proxy.SetFitness("a", b.name(), report.Fit)
	r.awaitActive(b)
}

func TestLaneLendsItsRequestsButNotItsSubscribers(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b).Policy = config.Lane
	r.pool(b, a).Policy = config.Lane
	r.start()
	r.until("one subscription for both pools", func() bool { return a.named() == 1 && b.named() == 1 })
	laneA, laneB := r.subscriber("web", origin{pool: 0}), r.subscriber("web", origin{pool: 1})

	a.kill()
	r.awaitActive(b)
	r.requester(origin{pool: 0}).roundTrip(b)
	b.publish("from b")
	laneB.expectJobs("from b")

	a.start(retPort, publishPort)
	r.until("the subscription", func() bool { return a.named() == 1 })
	a.publish("from a")
	laneA.expectJobs("from a")
	r.requester(origin{pool: 0}).roundTrip(a)
}

func TestLaneKeepsItsJobsWhenAReloadGivesItsMasterAName(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m).Policy = config.Lane
	r.config.DNS.MaxTTL = r.config.DNS.MinTTL
	literal := r.config.Pools[0].Masters[0].Host
	move := r.serveName(netip.Addr{})
	named := r.config
	r.config.Pools = slices.Clone(named.Pools)
	r.config.Pools[0].Masters = slices.Clone(named.Pools[0].Masters)
	r.config.Pools[0].Masters[0].Host = literal
	r.start()
	web := r.subscriber("web", origin{})

	_, err := r.proxy.Reload(named)
	r.must(err)
	m.publish("during the lookup")
	web.expectJobs("during the lookup")

	// Here the master is lent to the lane, and then its name says that it is the lane's own.
	move(newAddress())
	r.until("the other address", func() bool { return len(r.status().Masters) == 2 })
	move(m.address)
	r.until("the name to be the master's", func() bool { return r.statusOf(m).Name == "salt.test." })
	m.publish("after it")
	web.expectJobs("after it")
}

func TestSpreadKeepsAMinionsConnectionsTogetherAndMovesOnlyTheLost(t *testing.T) {
	for _, by := range []string{config.ByAddress, config.ByID} {
		t.Run(by, func(t *testing.T) {
			r := newRig(t, config.ZeroMQ)
			masters := []*scriptedMaster{r.master(), r.master(), r.master()}
			pool := r.pool(masters...)
			pool.Policy, pool.PlaceBy = config.Spread, by
			r.start()
			from := map[string]origin{}
			for i := range 60 {
				id := fmt.Sprint("minion", i)
				if from[id] = (origin{}); by == config.ByAddress {
					from[id] = origin{source: newAddress()}
				}
				r.subscriber(id, from[id])
			}
			placed := func() map[string]string {
				on := map[string]string{}
				for _, e := range reported[*report.Subscription](r, nil) {
					on[e.MinionID] = e.Master
				}
				for _, m := range masters {
					for id := range from {
						if on[id] == m.name() {
							request := encrypted(id, "")
							r.requester(from[id]).ask(request)
							m.expect(request).reply(ciphertext(""))
						}
					}
				}
				return on
			}
			before, lost := placed(), masters[0]
			want(r, "the first master has minions", r.statusOf(lost).Subscribers > 0, true)
			lost.kill()
			r.awaitDown(lost)
			for id, master := range placed() {
				if (master != before[id]) != (before[id] == lost.name()) {
					t.Errorf("%s went from %s to %s when %s was lost", id, before[id], master, lost.name())
				}
			}
		})
	}
}

// serveName answers every question with one address, under a long TTL. While that is the zero address it is silent.
func (r *rig) serveName(first netip.Addr) (move func(netip.Addr)) {
	var address atomic.Pointer[netip.Addr]
	address.Store(&first)
	r.serveDNS("salt.test.", func(header dns.RR_Header) []dns.RR {
		if !address.Load().IsValid() {
			return nil
		}
		return []dns.RR{&dns.A{Hdr: header, A: address.Load().AsSlice()}}
	})
	return func(to netip.Addr) { address.Store(&to) }
}

// serveDNS gives the first pool's first master a name. If answer returns no record, the server is silent.
func (r *rig) serveDNS(name string, answer func(dns.RR_Header) []dns.RR) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		r.Fatal(err)
	}
	started := make(chan struct{})
	server := &dns.Server{PacketConn: conn, NotifyStartedFunc: func() { close(started) }, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, q *dns.Msg) {
		reply := new(dns.Msg).SetReply(q)
		if reply.Answer = answer(dns.RR_Header{Name: q.Question[0].Name, Rrtype: q.Question[0].Qtype, Class: dns.ClassINET, Ttl: 300}); reply.Answer != nil {
			_ = w.WriteMsg(reply)
		}
	})}
	go func() { _ = server.ActivateAndServe() }()
	<-started
	r.Cleanup(func() { _ = server.Shutdown() })
	r.config.DNS.Servers = []string{conn.LocalAddr().String()}
	r.config.Pools[0].Masters[0].Host = name
}

func TestNameThatMovesAfterItsMasterDiedIsFollowed(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a)
	r.config.DNS.MaxTTL = 10 * patience
	move := r.serveName(a.address)
	r.start()
	a.kill()
	r.until("a lookup after the failure", func() bool { return len(reported[*report.Lookup](r, nil)) > 1 })
	move(b.address)
	r.awaitActive(b)
	r.until("the old address to be dropped", func() bool { return len(r.status().Masters) == 1 })
}

func TestAddressThatLeavesDNSIsDrained(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a)
	r.config.DNS.MaxTTL = r.config.DNS.MinTTL
	move := r.serveName(a.address)
	r.start()
	download := r.requester(origin{})
	download.roundTrip(a)
	move(b.address)
	r.awaitActive(b)
	want(r, "draining", r.statusOf(a).Draining, true)
	want(r, "planned", awaitReport[*report.Move](r, nil).Planned, true)
	download.roundTrip(a)
}

func TestNameOfSaltweirItselfIsLeftOut(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	r.serveName(r.pool(r.deadMaster()).Listen)
	r.launch()
	want(r, "named", strings.Contains(awaitReport[*report.Lookup](r, nil).Error, "saltweir itself"), true)
	want(r, "masters", len(r.status().Masters), 0)
}

func TestPortOffsetMovesOnlyWhereThePoolListens(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	pool := r.pool(m)
	pool.PublishPort, pool.RetPort, pool.PortOffset = publishPort-100, retPort-100, 100
	r.start()
	r.subscriber("web", origin{})
	minion := r.requester(origin{})
	minion.exchange(m, signIn("web"), accepted("", publishPort-100))
	minion.roundTrip(m)
	want(r, "the wrong port", r.statusOf(m).WrongPublishPort, "")
}

func TestMasterThatPublishesElsewhereIsNamedAndNoMinionIsToldItsPort(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.deadMaster()
	m.start(retPort, 14605)
	r.pool(m)
	r.config.Health.Silence = 200 * time.Millisecond
	r.launch()
	r.ask(signIn("web"))
	m.next().reply(accepted("", 14605))
	r.until("the port in the status", func() bool { return strings.Contains(r.statusOf(m).WrongPublishPort, "14605") })
	want(r, "held requests", r.status().HeldRequests, 1)
}

// A real ws master answers 400 to what is not HTTP, which the scripted one does not; the scenarios have that case.
func TestMasterOfAnotherTransportIsNamed(t *testing.T) {
	eachButWS(t, func(r *rig) {
		for _, other := range transports.Names() {
			if other != r.transport {
				r.pool(r.master()).Transport = other
			}
		}
		r.launch()
		for _, pool := range r.config.Pools {
			awaitReport(r, func(e *report.Health) bool {
				return strings.Contains(e.Reason, "speaks Salt's "+r.transport+" transport, but this pool's is "+pool.Transport)
			})
		}
	})
}

func TestSpreadFollowsSRVPrioritiesAndWeights(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	large, small, spare := r.master(), r.master(), r.master()
	pool := r.pool(large)
	pool.Policy, pool.PlaceBy = config.Spread, config.ByID
	records := map[string]dns.SRV{"large.": {Priority: 10, Weight: 90}, "small.": {Priority: 10, Weight: 10}, "spare.": {Priority: 20, Weight: 100}}
	masters := map[string]*scriptedMaster{"large.": large, "small.": small, "spare.": spare}
	r.serveDNS("_salt._tcp.test.", func(header dns.RR_Header) (answer []dns.RR) {
		if m := masters[header.Name]; m != nil {
			return []dns.RR{&dns.A{Hdr: header, A: m.address.AsSlice()}}
		}
		for target, record := range records {
			record.Hdr, record.Port, record.Target = header, retPort, target
			answer = append(answer, &record)
		}
		return answer
	})
	r.start()
	// Shares depend on the masters' addresses, which vary. The bounds are over five standard deviations from 40.
	const minions = 400
	for i := range minions {
		r.subscriber(fmt.Sprint("web", i), origin{})
	}
	if n := r.statusOf(small).Subscribers; n < 8 || n > 100 || r.statusOf(large).Subscribers != minions-n {
		t.Errorf("got %+v", r.status().Masters)
	}
	large.kill()
	r.until("the other of its priority to have all", func() bool { return r.statusOf(small).Subscribers == minions })
	small.kill()
	r.until("the spare to have all", func() bool { return r.statusOf(spare).Subscribers == minions })
}
