//go:build integration

package scenarios

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
	"github.com/saltweir/saltweir/test/lab"
)

// BenchmarkAutoLimit compares the throughput that `max_in_flight: auto` gives a
// stand-in master with that of direct connections. The goal is a ratio of 0.9.
// "ratio" covers ten seconds from an idle start, and "steady-ratio" the last five.
func BenchmarkAutoLimit(b *testing.B) {
	for _, master := range []struct {
		name             string
		workers, minions int
		work, distance   time.Duration
	}{
		{"40-workers-200ms", 40, 200, 200 * time.Millisecond, 0},
		{"100ms-away", 5, 400, 5 * time.Millisecond, 100 * time.Millisecond},
	} {
		b.Run(master.name, func(b *testing.B) {
			l := lab.New(b, zeromq3008)
			address := startStandIn(b, l, master.workers, master.work)
			if master.distance > 0 {
				address = l.Distant(address, master.distance)
			}
			var direct, proxied throughput
			for b.Loop() {
				direct.measure(newCrowd(b, l, "sim", master.minions, address))
				proxy := l.Proxy(address)
				l.Start(proxy)
				proxied.measure(newCrowd(b, l, "sim", master.minions, proxy.Addr))
				proxy.Kill()
			}
			seconds := 2 * halfWindow.Seconds() * float64(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(direct.all/seconds, "direct-req/s")
			b.ReportMetric(proxied.all/seconds, "saltweir-req/s")
			b.ReportMetric(proxied.all/direct.all, "ratio")
			b.ReportMetric(proxied.steady/direct.steady, "steady-ratio")
		})
	}
}

// startStandIn returns the address of a master whose encrypted requests take work each.
func startStandIn(b *testing.B, l *lab.Lab, workers int, work time.Duration) string {
	address := l.Address()
	master, err := standin.Listen(standin.Config{
		Address: netip.MustParseAddr(address), RetPort: 4506, PublishPort: 4505, Transport: l.Salt.Transport, Workers: workers,
		Work: func(ctx context.Context, r standin.Request) {
			if r.Command != "_auth" {
				select {
				case <-time.After(work):
				case <-ctx.Done():
				}
			}
		},
	})
	if err != nil {
		b.Fatal(err)
	}
	inBackground(b, master.Run)
	return address
}

const halfWindow = 5 * time.Second

// throughput counts replies: in whole windows, and in their second halves.
type throughput struct{ all, steady float64 }

// measure has each minion send a request as soon as its last is answered.
func (r *throughput) measure(c *crowd) {
	c.launch()
	defer c.stop()
	c.warmUp()
	ctx, cancel := context.WithCancel(context.Background())
	var replies atomic.Int64
	var tasks sync.WaitGroup
	for _, minion := range c.Minions() {
		tasks.Go(func() {
			for ctx.Err() == nil {
				if _, err := minion.Request(ctx, quickRequest); err == nil {
					replies.Add(1)
				}
			}
		})
	}
	<-time.After(halfWindow)
	early := replies.Load()
	<-time.After(halfWindow)
	all := replies.Load()
	cancel()
	tasks.Wait()
	r.all += float64(all)
	r.steady += float64(all - early)
}

// warmUp has each minion connect and decrypt its session key. It does so with
// few at a time, so that saltweir's limit is left where an idle master's is.
func (c *crowd) warmUp() {
	c.await("minions to subscribe", c.size, c.Subscribers)
	const atOnce = 8
	var tasks sync.WaitGroup
	for first := range atOnce {
		tasks.Go(func() {
			for i := first; i < c.size; i += atOnce {
				if _, err := c.Minions()[i].Request(c.t.Context(), quickRequest); err != nil {
					c.t.Error(err)
					return
				}
			}
		})
	}
	tasks.Wait()
}

// BenchmarkSlowPillar sends a real master with three workers 40 quick requests
// a second while one pillar takes five seconds, and counts those that take over
// a quarter of a second. Salt deals a third of them to the busy worker, with
// saltweir or without. The goal is a ratio of 1.
func BenchmarkSlowPillar(b *testing.B) {
	const requests, interval = 200, 25 * time.Millisecond
	s := newSmallSite(lab.New(b, zeromq3008), 1)
	s.lab.Pillar("lab.sls", gatedPillar)
	direct := newCrowd(b, s.lab, "direct", requests+1, s.masters[0].Addr, s.masters...)
	proxied := newCrowd(b, s.lab, "proxied", requests+1, s.proxy.Addr, s.masters...)
	s.startServers()
	for _, c := range []*crowd{direct, proxied} {
		c.launch()
		c.warmUp()
	}

	delayed := func(c *crowd) float64 {
		gate, pillar := s.lab.Gate(), newErrand(b)
		pillar.send(c.Minions()[0], pillarRequest(fleet.Load{"gate": gate.Path}))
		gate.Await(1)
		var late atomic.Int64
		var tasks sync.WaitGroup
		due := time.Tick(interval)
		for _, minion := range c.Minions()[1:] {
			<-due
			tasks.Go(func() {
				began := time.Now()
				if _, err := minion.Request(b.Context(), quickRequest); err != nil || time.Since(began) > 250*time.Millisecond {
					late.Add(1)
				}
			})
		}
		gate.Open()
		tasks.Wait()
		return float64(late.Load())
	}
	var without, with float64
	for b.Loop() {
		without += delayed(direct)
		with += delayed(proxied)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(without/float64(b.N), "direct-delayed-of-200")
	b.ReportMetric(with/float64(b.N), "saltweir-delayed-of-200")
	b.ReportMetric(with/without, "ratio")
}
