//go:build deploy

package pair

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/sim/standin"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// Each host has stand-in masters on its own loopback, so that the two can see them differently.
const masterA, masterB = "127.0.0.11", "127.0.0.12"

func (h *host) standIn(transport, address string) (stop func()) {
	var master *standin.Master
	var err error
	h.Do(func() {
		master, err = standin.Listen(standin.Config{Address: netip.MustParseAddr(address), RetPort: 4506, PublishPort: 4505, Transport: transport})
	})
	if err != nil {
		h.site.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = master.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	h.site.t.Cleanup(stop)
	return stop
}

// connect opens n connections that stay silent, as a tcp pool allows, and have no keepalive.
func (s *site) connect(from *lab.Namespace, n int) (conns []net.Conn) {
	dialer := net.Dialer{KeepAlive: -1, Timeout: lab.Patience}
	var err error
	from.Do(func() {
		for len(conns) < n {
			// With so many, the kernel would reuse some port of which a former holder still has a connection.
			s.dialled++
			dialer.LocalAddr = &net.TCPAddr{Port: 10000 + s.dialled}
			var conn net.Conn
			if conn, err = dialer.Dial("tcp", net.JoinHostPort(s.shared, "4506")); err != nil {
				return
			}
			s.t.Cleanup(func() { conn.Close() })
			conns = append(conns, conn)
		}
	})
	if err != nil {
		s.t.Fatal(err)
	}
	s.lab.Eventually("saltweir to list the connections", func() bool {
		var listing struct{ Ports []struct{ Peers []string } }
		return s.holder.get("connections", &listing) && len(listing.Ports) == 1 &&
			!slices.ContainsFunc(conns, func(c net.Conn) bool { return !slices.Contains(listing.Ports[0].Peers, c.LocalAddr().String()) })
	})
	return conns
}

func awaitReset(t *testing.T, conn net.Conn) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(lab.Patience))
	// On IPv6 a host can still close a connection from an address that it has given up.
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, io.EOF) {
		t.Fatalf("the connection from %s got %v, want a reset", conn.LocalAddr(), err)
	}
}

func TestAddressMovesOnlyToABetterHost(t *testing.T) {
	t.Parallel()
	l := lab.NamespacesOnly(t)
	s := newSite(t, l, shippedAddress)
	stopOwn, stopOther := s.holder.standIn(lab.ZeroMQ, masterA), s.passive.standIn(lab.ZeroMQ, masterA)
	s.start(lab.ZeroMQ, masterA)

	l.Step("it stays when all masters are down", func(*testing.T) {
		stopOther()
		stopOwn()
		s.holder.awaitServing(false)
		s.stayPut(8)
	})
	l.Step("it moves when only the peer has a master", func(*testing.T) {
		s.passive.standIn(lab.ZeroMQ, masterA)
		s.takeover()
	})
	l.Step("it does not move back", func(*testing.T) {
		s.passive.standIn(lab.ZeroMQ, masterA)
		s.awaitStandby()
		s.stayPut(6)
	})
	l.Step("it stays when pair.yaml is spoilt", func(*testing.T) {
		s.holder.write("/etc/saltweir/pair.yaml", "peer_admin: [")
		s.stayPut(6)
	})
	l.Step("it moves when saltweir hangs", func(t *testing.T) {
		began := time.Now()
		s.holder.saltweir.Freeze()
		s.takeover()
		t.Logf("hung: the address moved after %.1f s", time.Since(began).Seconds())
	})
}

func TestConnectionsAreResetAfterATakeover(t *testing.T) {
	t.Parallel()
	for family, shared := range map[string]string{"IPv4": shippedAddress, "IPv6": "2001:db8::10"} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			l := lab.NamespacesOnly(t)
			s := newSite(t, l, shared)
			open, guarded := s.plug("open", "192.0.2.31"), s.plug("guarded", "192.0.2.32")
			for _, n := range []*lab.Namespace{guarded, s.holder.Namespace, s.passive.Namespace} {
				firewall(n)
			}
			s.holder.standIn(lab.TCP, masterA)
			s.passive.standIn(lab.TCP, masterA)
			s.start(lab.TCP, masterA)

			resetBy := func(t *testing.T, fault func()) {
				conns := slices.Concat(s.connect(open, 500), s.connect(guarded, 500))
				s.awaitStandby()
				began := time.Now()
				fault()
				s.takeover()
				moved := time.Since(began)
				for _, conn := range conns {
					awaitReset(t, conn)
				}
				t.Logf("the address moved after %.1f s, and all were reset after %.1f s", moved.Seconds(), time.Since(began).Seconds())
			}
			// The masters are on each host's loopback, so both stay fit, and the higher address wins.
			l.Step("a cut link heals, and the old holder keeps the address", func(t *testing.T) {
				// On a loaded machine a slow check can turn the vote, and then it takes another round.
				var conn net.Conn
				l.Eventually("the old holder to win", func() bool {
					s.awaitStandby()
					s.holder.cut()
					s.takeover()
					conn = s.connect(guarded, 1)[0]
					s.passive.heal()
					l.Eventually("one host to yield", func() bool { return s.holder.holds() != s.passive.holds() })
					return s.passive.holds()
				})
				s.takeover()
				awaitReset(t, conn)
			})
			l.Step("the cable is pulled", func(t *testing.T) {
				resetBy(t, s.holder.unplug)
				s.passive.replug()
			})
			l.Step("the holder shuts down", func(t *testing.T) {
				resetBy(t, func() {
					s.holder.keepalived.Terminate()
					l.Eventually("the holder to give the address up", func() bool { return !s.holder.holds() })
					s.holder.saltweir.Terminate()
				})
			})
		})
	}
}

func TestPassiveHostTakesTheHoldersOrders(t *testing.T) {
	t.Parallel()
	l := lab.NamespacesOnly(t)
	s := newSite(t, l, shippedAddress)
	stopA := s.holder.standIn(lab.TCP, masterA)
	s.holder.standIn(lab.TCP, masterB)
	s.passive.standIn(lab.TCP, masterA)
	s.passive.standIn(lab.TCP, masterB)
	s.start(lab.TCP, masterA, masterB)
	s.connect(s.plug("minion", "192.0.2.31"), 1)
	await := func(h *host, master, what string, holds func(report.MasterStatus) bool) {
		l.Eventually(h.name+" to have "+master+" "+what, func() bool {
			return slices.ContainsFunc(h.pool().Masters, func(m report.MasterStatus) bool { return m.Name == master && holds(m) })
		})
	}

	l.Step("it knows that it is passive, and so misses no minion", func(t *testing.T) {
		passive := func(h *host) bool {
			var verdict findings.Verdict
			return h.get("status", &verdict) && verdict.Fleet[0].Passive
		}
		l.Eventually("its follower to tell it", func() bool { return passive(s.passive) })
		if passive(s.holder) {
			t.Error("so does the holder")
		}
	})
	l.Step("a drain and its end", func(*testing.T) {
		s.holder.Shell(`saltweir drain --force "$1"`, masterB)
		await(s.passive, masterB, "drained", func(m report.MasterStatus) bool { return m.Drained })
		s.holder.Shell(`saltweir enable "$1"`, masterB)
		await(s.passive, masterB, "enabled", func(m report.MasterStatus) bool { return !m.Drained })
	})
	l.Step("a failover that only the holder had reason for", func(*testing.T) {
		stopA()
		await(s.passive, masterB, "active", func(m report.MasterStatus) bool { return m.Active })
	})
	l.Step("after a takeover it stays there, and is free to fail back", func(*testing.T) {
		s.holder.unplug()
		s.takeover()
		await(s.holder, masterB, "active by no order", func(m report.MasterStatus) bool { return m.Active && !m.Switched })
	})
}
