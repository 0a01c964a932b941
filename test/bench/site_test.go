//go:build integration

package bench

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// site is a contender between a simulated fleet and two stand-in masters.
type site struct {
	*fleet
	b               *testing.B
	lab             *lab.Lab
	active, standby *master
	proxy           proxy
	saltweir        *lab.Proxy // nil for other contenders
	collector       *collector // nil unless tracing
}

// newSite starts all but the minions. The caller must call stop.
func newSite(b *testing.B, c contender, minions int) *site {
	l := lab.New(b, lab.Salt{Version: lab.V3008, Transport: lab.ZeroMQ})
	s := &site{fleet: newFleet(minions), b: b, lab: l, active: startMaster(b, l.Address()), standby: startMaster(b, l.Address())}
	switch c {
	case direct:
		s.proxy = proxy{addr: s.active.addr}
	case haproxy, narrow, splicing:
		s.proxy = startHAProxy(b, l, c, s.active.addr, s.standby.addr, fallOfStandIn)
	default:
		s.saltweir = l.Proxy(s.active.addr, s.standby.addr)
		if c == tracing {
			s.collector = startCollector(b)
			s.saltweir.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + s.collector.url}
		}
		if c == keyed {
			s.giveKeys()
			defer s.awaitIdentity()
		}
		s.proxy = startSaltweir(l, s.saltweir)
	}
	s.addr = s.proxy.addr
	return s
}

func (s *site) stop() {
	s.fleet.stop()
	s.proxy.stop()
	s.active.stop()
	s.standby.stop()
}

// await waits until the fleet has done something, or has met a fault.
func (s *site) await(what string, done func() bool) {
	s.b.Helper()
	s.lab.Eventually(what, func() bool { return s.err() != nil || done() })
	check(s.b, s.err())
}

// connectAll signs every minion in, and has it send one return.
func (s *site) connectAll() {
	check(s.b, s.each(s.signIn))
	check(s.b, s.each(s.connect))
}

// subscribeAll returns once a publish has reached every minion.
func (s *site) subscribeAll() {
	check(s.b, s.each(s.subscribe))
	s.await("a publish to reach every minion", func() bool {
		before := s.received.Load()
		s.active.publish(1)
		for last := int64(-1); s.received.Load() != last; time.Sleep(200 * time.Millisecond) {
			last = s.received.Load()
		}
		return s.received.Load()-before == int64(len(s.minions))
	})
}
