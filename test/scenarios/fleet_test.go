//go:build integration

package scenarios

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/test/lab"
)

// crowd is a simulated fleet in a lab.
type crowd struct {
	*fleet.Fleet
	t    testing.TB
	lab  *lab.Lab
	size int
	stop func()
}

// newCrowd describes minions with a stock minion's patience and an address
// each, whose keys the masters accept. Nothing runs until launch.
func newCrowd(t testing.TB, l *lab.Lab, name string, size int, address string, masters ...*lab.Master) *crowd {
	t.Helper()
	needDescriptors(t, 3*size+1000)
	f, err := fleet.New(fleet.Config{
		Master: netip.AddrPortFrom(netip.MustParseAddr(address), 4506), Transport: l.Salt.Transport,
		Name: name, Size: size, Source: netip.MustParseAddr("127.250.0.1"), Sources: size, JIDQueue: 100,
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, master := range masters {
		for _, minion := range f.Minions() {
			master.Accept(minion.ID(), f.PublicKey())
		}
	}
	return &crowd{Fleet: f, t: t, lab: l, size: size}
}

// needDescriptors also hands the limit on to the daemons that start later,
// which Go does only once it has been set outright.
func needDescriptors(t testing.TB, n int) {
	t.Helper()
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil || limit.Cur < uint64(n) {
		t.Fatalf("this test needs %d descriptors and may have %d (%v); raise `ulimit -Hn`", n, limit.Cur, err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
}

func (c *crowd) launch() {
	halt := inBackground(c.t, c.Run)
	c.stop = sync.OnceFunc(func() {
		if c.t.Failed() {
			c.t.Log("the fleet at the end:", c.Fleet)
		}
		halt()
	})
	c.t.Cleanup(c.stop)
}

// inBackground runs something until stop is called, or else the test ends.
func inBackground(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// await waits until count reaches want, for as long as it keeps rising.
func (c *crowd) await(what string, want int, count func() int) {
	c.t.Helper()
	for reached := 0; reached < want; {
		c.lab.Eventually(fmt.Sprintf("%s (%d of %d so far)", what, reached, want), func() bool {
			// A step of a twentieth keeps this from spinning while the count races.
			now := count()
			if now < min(want, reached+1+want/20) {
				return false
			}
			reached = now
			return true
		})
	}
}

// joinThrough launches the minions, and waits until saltweir has them all as subscribers.
func (c *crowd) joinThrough(proxy *lab.Proxy) {
	c.t.Helper()
	before := proxy.Status().Pools[0].Subscribers
	c.launch()
	c.await("minions to subscribe", c.size, c.Subscribers)
	c.lab.Eventually("saltweir to count the subscribers", func() bool { return proxy.Status().Pools[0].Subscribers >= before+c.size })
}

// ping publishes one test.ping, and fails unless the master gets every return.
func (c *crowd) ping(t testing.TB, master *lab.Master) {
	t.Helper()
	c.pingWhile(t, master, func() {})
}

// pingWhile is ping, and calls watch again and again meanwhile.
func (c *crowd) pingWhile(t testing.TB, master *lab.Master, watch func()) {
	t.Helper()
	lost := func() int {
		return c.Count(fleet.PublishLost) + c.Count(fleet.PublishRefused) + c.Count(fleet.ReturnLost)
	}
	ended := func() int { return c.Count(fleet.JobReturned) + lost() }
	endedBefore, lostBefore := ended(), lost()
	job := master.Publish("*", "test.ping")
	c.await("minions to be done with the job", endedBefore+c.size, func() int {
		watch()
		return ended()
	})
	if n := lost() - lostBefore; n > 0 {
		t.Fatalf("%d minions lost the job or its return; %v", n, c.Fleet)
	}
	c.lab.Eventually("the master's bus to show every return", func() bool {
		missing := map[string]bool{}
		for _, minion := range c.Minions() {
			missing[minion.ID()] = true
		}
		for _, r := range master.Returns(job) {
			if r.Value == true {
				delete(missing, r.Minion)
			}
		}
		return len(missing) == 0
	})
}

// pillarRequest asks for a pillar, with grains for its templates to read.
func pillarRequest(grains fleet.Load) fleet.Load {
	return fleet.Load{"cmd": "_pillar", "grains": grains, "saltenv": nil, "pillarenv": nil, "ver": "2"}
}

// quickRequest is about the least work that an encrypted request can be.
var quickRequest = fleet.Load{"cmd": "_mine_get"}

// The other scenarios take it that Salt cannot tell the simulated minions from
// real ones. This shows it with no saltweir in between.
func TestRealMastersTakeTheSimulatedFleet(t *testing.T) {
	t.Parallel()
	for _, version := range []string{lab.V3008, lab.V3007, lab.V3006} {
		for _, transport := range []string{lab.ZeroMQ, lab.TCP, lab.WS} {
			salt := lab.Salt{Version: version, Transport: transport}
			if transport == lab.WS && !slices.Contains(wsRows(), salt) {
				continue
			}
			t.Run(salt.String(), func(t *testing.T) {
				t.Parallel()
				serveFleetDirectly(t, lab.New(t, salt))
			})
		}
	}
}

func serveFleetDirectly(t *testing.T, l *lab.Lab) {
	master := l.Master("a")
	l.Pillar("lab.sls", "colour: {{ grains['colour'] }}\n")
	c := newCrowd(t, l, "sim", 10, master.Addr, master)
	l.Start(master)
	c.launch()
	c.await("minions to subscribe", c.size, c.Subscribers)

	// Nothing shows when a master has acted on a subscription, but an answer does.
	for _, minion := range c.Minions() {
		var jobs []lab.Job
		var published time.Time
		l.Eventually(minion.ID()+" to answer a list target", func() bool {
			for _, job := range jobs {
				if returns := master.Returns(job); len(returns) > 0 {
					return returns[0].Minion == minion.ID() && returns[0].Value == "hello"
				}
			}
			if time.Since(published) > 2*time.Second {
				jobs, published = append(jobs, master.Publish([]string{minion.ID()}, "test.echo", "hello")), time.Now()
			}
			return false
		})
	}
	l.Eventually("the last returns", func() bool { return c.Count(fleet.JobReceived) == c.Count(fleet.JobReturned) })
	c.ping(t, master)

	minion := c.Minions()[0]
	if pillar, err := minion.Request(t.Context(), pillarRequest(fleet.Load{"colour": "red"})); !pillar.Get("colour").Is("red") {
		t.Errorf("the pillar is %q, %v", pillar, err)
	}
	if reply, err := minion.Request(t.Context(), quickRequest); !reply.IsMap() {
		t.Errorf("the mine is %q, %v", reply, err)
	}
	for _, trouble := range []string{"Token failed to decrypt", "token did not validate", "Bad load", "Some exception"} {
		if found := master.Logged(trouble); len(found) > 0 {
			t.Errorf("the master logged: %s", found[0])
		}
	}
}
