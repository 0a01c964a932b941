package proxy

import (
	"context"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

// startFleet starts the proxy between a stand-in master and so many simulated minions.
func (r *rig) startFleet(size int, work func(context.Context, standin.Request)) (*standin.Master, *fleet.Fleet) {
	key, address := must(saltcrypt.ParsePrivateKey(onePEM())), newAddress()
	m := must(standin.Listen(standin.Config{Address: address, RetPort: retPort, PublishPort: publishPort, Transport: r.transport, Key: key, Work: work}))
	r.inBackground(m.Run)
	pool := r.pool(&scriptedMaster{address: address})
	r.start()
	waits := fleet.Stock()
	waits.SignIn, waits.Return = patience, patience
	var returned sync.Map // counts, by jid
	f := must(fleet.New(fleet.Config{
		Master: netip.AddrPortFrom(pool.Listen, retPort), Transport: r.transport, Size: size, Key: key, Patience: waits,
		Source: netip.MustParseAddr("127.199.0.1"), Sources: size,
		Observe: func(e fleet.Event) {
			if e.Kind == fleet.JobReturned {
				count, _ := returned.LoadOrStore(e.JID, &atomic.Int64{})
				count.(*atomic.Int64).Add(1)
			}
		},
	}))
	r.inBackground(f.Run)
	r.until("the fleet", func() bool {
		return r.status().Subscribers == size && (r.transport != config.TCP || m.Subscribers() >= size)
	})
	// A subscription can be counted a moment before its topic has come.
	wait := 125 * time.Millisecond
	r.until("a job to reach all", func() bool {
		jid := m.Publish("*", "test.ping")
		wait *= 2
		time.Sleep(wait)
		count, some := returned.Load(jid)
		return some && count.(*atomic.Int64).Load() == int64(size)
	})
	r.until("its returns", func() bool { return f.Count(fleet.JobReturned) == f.Count(fleet.JobReceived) })
	return m, f
}

func openDescriptors() int { return len(must(os.ReadDir("/dev/fd"))) }

// It is not parallel, so that it can count descriptors.
func TestAFleetUnderLoadNoticesNoHandover(t *testing.T) {
	const size, handovers = 60, 40
	for _, transport := range []string{config.ZeroMQ, config.TCP, config.WS} {
		descriptors := openDescriptors()
		t.Run(transport, func(t *testing.T) {
			r := rigFor(t, transport)
			var returns atomic.Int64
			m, f := r.startFleet(size, func(_ context.Context, request standin.Request) {
				if request.Command == "_return" {
					returns.Add(1)
				}
			})
			signIns, jobs := f.Count(fleet.SigningIn), f.Count(fleet.JobReceived)
			stop := r.inBackground(func(ctx context.Context) error {
				for ; ctx.Err() == nil; time.Sleep(3 * time.Millisecond) {
					if jobs-f.Count(fleet.JobReturned) < 4*size {
						m.Publish("*", "test.echo", string(make([]byte, jobs%20_000)))
						jobs += size
					}
				}
				return nil
			})
			for i := range handovers {
				returned := f.Count(fleet.JobReturned)
				r.until("more returns", func() bool { return f.Count(fleet.JobReturned) > returned+size/2 })
				if i%4 == 3 {
					r.callOff()
				} else {
					r.handOver()
				}
			}
			stop()
			r.until("every return", func() bool { return f.Count(fleet.JobReturned) >= jobs })
			want(r, "jobs received", f.Count(fleet.JobReceived), jobs)
			want(r, "returns at the master", int(returns.Load()), jobs)
			want(r, "sign-ins", f.Count(fleet.SigningIn), signIns)
			for _, kind := range []fleet.Kind{fleet.Disconnected, fleet.PublishRefused, fleet.PublishLost, fleet.TimedOut, fleet.BadLoad, fleet.StrayReply} {
				want(r, kind.String(), f.Count(kind), 0)
			}
		})
		if left := openDescriptors(); left > descriptors {
			t.Errorf("%s: %d descriptors are open, and %d were before", transport, left, descriptors)
		}
	}
}
