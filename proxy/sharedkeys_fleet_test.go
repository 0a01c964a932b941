package proxy

import (
	"context"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

// oneKey is a Link whose masters have the same AES key, and never rotate it.
type oneKey struct{ noLink }

func (oneKey) SharesKeys(_, _ string) bool { return true }
func (oneKey) Vouch(_ context.Context, _ string, ids [][]byte) (names []string, current, lasting [][]byte, err error) {
	return make([]string, len(ids)), ids, ids, nil
}

func (r *rig) inBackground(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

// The minions check keys and serials as real ones do, and each master is killed with returns in flight.
func TestWithSharedKeysAFleetOutlivesItsMastersWithNoAuth(t *testing.T) {
	eachTransport(t, func(r *rig) {
		const size, kills = 100, 4
		key := must(saltcrypt.ParsePrivateKey(onePEM()))
		places := []*scriptedMaster{r.deadMaster(), r.deadMaster()}
		var active *standin.Master
		start := func(turn int) (m *standin.Master, kill func()) {
			m, err := standin.Listen(standin.Config{
				Address: places[turn%2].address, RetPort: retPort, PublishPort: publishPort, Transport: r.transport, Key: key, Before: active,
			})
			if want(r, "error", err, nil); active != nil {
				m.TakeKey(active)
			}
			return m, r.inBackground(m.Run)
		}
		active, kill := start(0)
		pool := r.pool(places...)
		r.link = oneKey{}
		r.launch()
		minions, err := fleet.New(fleet.Config{Master: netip.AddrPortFrom(pool.Listen, retPort), Transport: r.transport, Size: size, Key: key})
		want(r, "error", err, nil)
		r.inBackground(minions.Run)
		subscribed := func(m *standin.Master) func() bool {
			return func() bool { return m.Subscribers() == map[bool]int{true: size, false: 1}[r.transport == config.TCP] }
		}
		r.until("the minions", func() bool { return r.status().Subscribers == size && subscribed(active)() })
		r.until("a job to reach them all", func() bool {
			before := minions.Count(fleet.Published)
			active.Publish("nobody", "test.ping")
			time.Sleep(500 * time.Millisecond)
			return r.transport == config.TCP || minions.Count(fleet.Published)-before == size
		})

		for turn := 1; turn <= kills; turn++ {
			standby, next := start(turn)
			r.until("the standby", func() bool { return r.statusOf(places[turn%2]).State.Live() && subscribed(standby)() })
			active.Publish("*", "test.ping")
			r.until("its last job", func() bool { return minions.Count(fleet.JobReceived) == (2*turn-1)*size })
			kill()
			standby.Publish("*", "test.ping")
			r.until("every return", func() bool { return minions.Count(fleet.JobReturned) == 2*turn*size })
			active, kill = standby, next
		}
		want(r, "auths", minions.Count(fleet.SigningIn), size)
		for _, kind := range []fleet.Kind{fleet.Disconnected, fleet.BadLoad, fleet.PublishRefused, fleet.PublishLost} {
			want(r, kind.String(), minions.Count(kind), 0)
		}
	})
}
