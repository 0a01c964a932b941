//go:build deploy

package pair

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

var (
	zeromq3008   = lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ}
	tcp3008      = lab.Salt{Version: lab.V3008, Transport: lab.TCP}
	earlyTCP3007 = lab.Salt{Version: lab.EarlyV3007, Transport: lab.TCP}
)

// saltSite is a site with real masters and minions. All but the first minion are behind a firewall.
type saltSite struct {
	*site
	masters []*lab.Master
	minions []*lab.Minion
}

func newSaltSite(t testing.TB, salt lab.Salt, masters, minions int) *saltSite {
	l := lab.New(t, salt)
	s := &saltSite{site: newSite(t, l, shippedAddress)}
	for i := range masters {
		m := l.Master(fmt.Sprint("salt", i+1))
		m.Addr = fmt.Sprint("192.0.2.", 11+i)
		m.Namespace = s.plug(m.Name, m.Addr)
		s.masters = append(s.masters, m)
	}
	for i := range minions {
		m := l.Minion(fmt.Sprint("web", i+1), s.shared)
		if m.Namespace = s.plug(m.ID, fmt.Sprint("192.0.2.", 31+i)); i > 0 {
			firewall(m.Namespace)
		}
		s.minions = append(s.minions, m)
	}
	return s
}

// link gives the hosts a link to the masters' engines.
func (s *saltSite) link() {
	key, err := os.ReadFile(s.lab.LinkKeyFile())
	if err != nil {
		s.t.Fatal(err)
	}
	for _, h := range []*host{s.holder, s.passive} {
		h.writeKey("/etc/saltweir/link.key", string(key))
	}
	for _, m := range s.masters {
		m.Link()
	}
	s.linked = fmt.Sprintf(", link: {port: %d, key_file: /etc/saltweir/link.key}", lab.LinkPort)
}

func (s *saltSite) start() {
	var addresses []string
	for _, m := range s.masters {
		m.Launch()
		addresses = append(addresses, m.Addr)
	}
	for _, m := range s.masters {
		m.AwaitReady()
	}
	s.site.start(s.lab.Salt.Transport, addresses...)
	for _, m := range s.minions {
		m.Launch()
	}
	for _, m := range s.minions {
		m.AwaitReady()
	}
	s.awaitAnswers(s.masters[0])
	s.awaitStandby()
	if s.lab.Salt.Transport == lab.ZeroMQ {
		s.awaitRoster()
	}
	if s.linked != "" {
		s.lab.Eventually("both hosts to be linked", func() bool { return s.holder.pool().AnyMaster && s.passive.pool().AnyMaster })
	}
}

// pinger pings each minion until it has answered, ever more slowly: a 3007.1
// minion that gets jobs faster than it starts them sends no return at all.
type pinger struct {
	master *lab.Master
	silent []string
	jobs   []lab.Job
	sent   time.Time
}

func newPinger(master *lab.Master, minions ...*lab.Minion) *pinger {
	p := &pinger{master: master}
	for _, m := range minions {
		p.silent = append(p.silent, m.ID)
	}
	return p
}

func (p *pinger) allAnswered() bool {
	for _, job := range p.jobs {
		for _, r := range p.master.Returns(job) {
			p.silent = slices.DeleteFunc(p.silent, func(id string) bool { return id == r.Minion })
		}
	}
	if len(p.silent) > 0 && time.Since(p.sent) >= time.Duration(len(p.jobs))*2*time.Second {
		p.jobs, p.sent = append(p.jobs, p.master.Publish(p.silent, "test.ping")), time.Now()
	}
	return len(p.silent) == 0
}

func (s *saltSite) awaitAnswers(master *lab.Master) {
	s.lab.Eventually("the minions to subscribe at "+s.holder.name, func() bool { return s.holder.pool().Subscribers >= len(s.minions) })
	s.lab.Eventually("the minions to answer through "+s.holder.name, newPinger(master, s.minions...).allAnswered)
}

// survive returns how long after a fault the address had moved, and every minion had answered through
// the other host. On zeromq that is to a job which was published at the fault, and only then.
func (s *saltSite) survive(t testing.TB, master *lab.Master, fault func()) (moved, answered time.Duration) {
	began := time.Now()
	fault()
	var job lab.Job
	if s.lab.Salt.Transport == lab.ZeroMQ {
		job = master.Publish("*", "test.ping")
	}
	s.takeover()
	if moved = time.Since(began); s.lab.Salt.Transport == lab.ZeroMQ {
		master.Await(job, s.minions...)
	} else {
		s.awaitAnswers(master)
	}
	answered = time.Since(began)
	t.Logf("the address moved after %.1f s, and all had answered after %.1f s", moved.Seconds(), answered.Seconds())
	return moved, answered
}

// rejoin waits for a host that was cut off to yield, and for the minions to be at ease.
func (s *saltSite) rejoin(master *lab.Master) {
	s.lab.Eventually(s.passive.name+" to miss its masters", func() bool {
		changes := s.passive.keepalived.Logged("Changing effective priority")
		return len(changes) > 0 && strings.HasSuffix(changes[len(changes)-1], "to 200")
	})
	s.passive.heal()
	s.lab.Eventually("one host to yield", func() bool { return s.holder.holds() != s.passive.holds() })
	if !s.holder.holds() {
		s.t.Fatalf("%s took the address back", s.passive.name)
	}
	s.passive.awaitServing(true)
	s.awaitAnswers(master)
	s.awaitStandby()
}

func TestHolderIsKilled(t *testing.T) {
	t.Parallel()
	s := newSaltSite(t, zeromq3008, 2, 2)
	s.start()
	s.awaitCheckedStandby(s.passive)
	// The other host would not choose this master by itself.
	chosen := s.masters[1]
	s.holder.Shell(`saltweir switch --force "$1"`, chosen.Addr)
	s.awaitAnswers(chosen)
	s.lab.Eventually("the passive host to follow", func() bool {
		return slices.ContainsFunc(s.passive.pool().Masters, func(m report.MasterStatus) bool { return m.Active && m.Address == chosen.Address() })
	})
	s.awaitStandby()

	s.survive(t, chosen, s.holder.saltweir.Kill)
	chosen.Ping(s.minions...)
}

func TestHoldersLinkIsCut(t *testing.T) {
	t.Parallel()
	s := newSaltSite(t, zeromq3008, 1, 3)
	master, stock, tuned := s.masters[0], s.minions[:2], s.minions[2]
	tuned.Settings["tcp_keepalive_idle"], tuned.Settings["tcp_keepalive_intvl"] = 5, 2
	s.start()

	s.lab.Step("without tickles only a minion with a short keepalive answers", func(t *testing.T) {
		s.passive.follower.Freeze()
		s.holder.cut()
		s.takeover()
		// A zeromq minion that knows of its loss subscribes again within 11 s.
		until, deaf, hearing := time.Now().Add(15*time.Second), newPinger(master, stock...), newPinger(master, tuned)
		s.lab.Eventually(tuned.ID+" to answer", func() bool {
			deaf.allAnswered()
			return hearing.allAnswered() && time.Now().After(until)
		})
		if subscribers := s.holder.pool().Subscribers; len(deaf.silent) != len(stock) || subscribers != 1 {
			t.Fatalf("%v stayed deaf, and %d have subscribed", deaf.silent, subscribers)
		}
	})
	s.lab.Step("the tickles wake the others", func(*testing.T) {
		s.holder.follower.Thaw()
		s.awaitAnswers(master)
	})
	s.lab.Step("the old holder yields when its link heals", func(*testing.T) { s.rejoin(master) })
	s.lab.Step("all answer after the other link is cut", func(t *testing.T) {
		s.survive(t, master, s.holder.cut)
		master.Ping(s.minions...)
	})
}

func TestTCPMinionsOf3007DoNotHang(t *testing.T) {
	t.Parallel()
	s := newSaltSite(t, earlyTCP3007, 1, 3)
	s.start()
	master := s.masters[0]

	s.lab.Step("the holder's link is cut", func(t *testing.T) {
		s.survive(t, master, s.holder.cut)
		s.rejoin(master)
	})
	s.lab.Step("the holder is killed", func(t *testing.T) { s.survive(t, master, s.holder.saltweir.Kill) })
}

// BenchmarkTakeover gives the times in docs/performance.md: the slowest of each fault.
func BenchmarkTakeover(b *testing.B) {
	for _, salt := range []lab.Salt{zeromq3008, tcp3008} {
		b.Run(salt.String(), func(b *testing.B) {
			s := newSaltSite(b, salt, 1, 3)
			s.start()
			master, slowest := s.masters[0], map[string]time.Duration{}
			measure := func(name string, fault func()) {
				s.awaitStandby()
				moved, answered := s.survive(b, master, fault)
				slowest[name+"-moved-s"], slowest[name+"-answered-s"] = max(slowest[name+"-moved-s"], moved), max(slowest[name+"-answered-s"], answered)
			}
			for b.Loop() {
				measure("killed", s.holder.saltweir.Kill)
				s.passive.saltweir.Launch()
				measure("planned", s.holder.move)
				measure("cut", s.holder.cut)
				s.rejoin(master)
			}
			b.ReportMetric(0, "ns/op")
			for unit, took := range slowest {
				b.ReportMetric(took.Seconds(), unit)
			}
		})
	}
}

// BenchmarkTrap counts the 3007.1 minions on tcp that hang when the publish port takes their first reconnect.
func BenchmarkTrap(b *testing.B) {
	s := newSaltSite(b, earlyTCP3007, 1, 5)
	// Without the control socket, a follower can only tickle.
	s.passive.follower.Args = append(s.passive.follower.Args, "--state-dir", "/run")
	s.start()
	s.holder.cut()
	s.takeover()
	s.holder.follower.AwaitLog("saltweir was not told of the tickles")
	until, p := time.Now().Add(30*time.Second), newPinger(s.masters[0], s.minions...)
	s.lab.Eventually("the minions to answer or hang", func() bool { return p.allAnswered() || time.Now().After(until) })
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(p.silent)), "hung-of-5")
}
