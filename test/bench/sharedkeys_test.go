//go:build integration

package bench

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	simulated "github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/test/lab"
)

var fleetFlag = flag.Int("fleet", 5000, "simulated minions in the rows of shared keys")

const (
	fewMinions = 50
	// authRate is what a master on two cores can take with no queue in front of it.
	authRate = 80
	// A storm of auths may never end, so HAProxy's time is cut off here.
	longestStorm = 90 * time.Second
	// A kill within relayTrial of a job has the engine probe every minion, which would pass for the standby's first job.
	relayTrial = 7 * time.Second
)

func fleetKill(transport string) *experiment {
	return &experiment{"kill under a fleet on " + transport, 1, func(b *testing.B, c contender) sample { return killUnderFleet(b, c, transport) }}
}

// listeners counts the minions that have read a publish.
type listeners struct {
	after string // the jid of the last job that does not count
	heard sync.Map
	count atomic.Int64
	last  atomic.Int64 // Unix nanoseconds
}

func (ls *listeners) observe(e simulated.Event) {
	if e.Kind != simulated.Published || e.JID <= ls.after {
		return
	}
	if _, again := ls.heard.LoadOrStore(e.Minion, nil); !again {
		ls.last.Store(time.Now().UnixNano())
		ls.count.Add(1)
	}
}

// killUnderFleet times simulated minions, from a kill of their real master until each has a job of the standby.
func killUnderFleet(b *testing.B, c contender, transport string) sample {
	size := *fleetFlag
	if c == sharingFew {
		size = fewMinions
	}
	needDescriptors(b, 3*size+1000)
	if transport == lab.TCP && c != sharingFew {
		size = size * 3 / 4 // saltweir needs a fourth descriptor for each minion, to relay it from the standby
	}
	l := lab.New(b, lab.Salt{Version: lab.V3006, Transport: transport})
	active, standby := l.Master("a"), l.Master("b")
	own := l.Proxy(active.Addr, standby.Addr)
	var p proxy
	if p.addr = own.Addr; c == haproxy {
		p = startHAProxy(b, l, c, active.Addr, standby.Addr, fallOfReal)
	}
	var listening atomic.Pointer[listeners]
	listening.Store(&listeners{})
	f, err := simulated.New(simulated.Config{
		Master: netip.AddrPortFrom(netip.MustParseAddr(p.addr), 4506), Transport: transport, Size: size,
		Source: netip.MustParseAddr("127.250.0.1"), Sources: size, Ramp: time.Duration(size) * time.Second / authRate,
		Observe: func(e simulated.Event) { listening.Load().observe(e) },
	})
	check(b, err)
	for _, master := range []*lab.Master{active, standby} {
		for _, minion := range f.Minions() {
			master.Accept(minion.ID(), f.PublicKey())
		}
		if master.Settings["log_level"] = "warning"; c != haproxy {
			master.Link()["share_keys"] = true
		}
		defer master.Kill()
	}
	if l.Start(active, standby); c != haproxy {
		own.Link()
		p = startSaltweir(l, own)
	}
	defer p.stop()
	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = f.Run(ctx) })
	defer running.Wait()
	defer stop()

	for f.Subscribers() < size {
		before := f.Subscribers()
		l.Eventually("more minions to subscribe", func() bool { return f.Subscribers() >= min(size, before+authRate) })
	}
	// The job does not end, since thousands of returns would take the processor from those that have yet to get it.
	publishToAll := func(m *lab.Master) lab.Job { return m.Publish("*", "test.sleep", "3600") }
	l.Eventually("a job to reach every minion", func() bool {
		publishToAll(active)
		time.Sleep(pingEvery)
		return listening.Load().count.Load() == int64(size)
	})
	if c != haproxy {
		own.AwaitSharedKeys(standby)
		l.Eventually("the standby to have every minion's id", func() bool {
			return transport != lab.TCP || own.StatusOf(standby).StandbySubscribers == size
		})
	}
	warming := publishToAll(standby) // a master's first publish is slow
	time.Sleep(relayTrial)

	heard, auths, began := &listeners{after: warming.JID}, f.Count(simulated.SigningIn), time.Now()
	listening.Store(heard)
	active.Signal(syscall.SIGKILL)
	// Behind HAProxy a job is lost unless its minion has reconnected, so it is repeated. On zeromq all read it, and one returns.
	operator := standby.Operator(f.Minions()[0].ID())
	if c != haproxy {
		publishToAll(standby)
	}
	for ; heard.count.Load() < int64(size) && time.Since(began) < longestStorm; time.Sleep(10 * time.Millisecond) {
		if c == haproxy {
			operator.Work()
		}
	}
	took, auths := time.Unix(0, heard.last.Load()).Sub(began), f.Count(simulated.SigningIn)-auths
	if reached := heard.count.Load(); c != haproxy && (reached < int64(size) || auths > 0) {
		b.Fatalf("the job has reached %d minions of %d, after %d auths; %v", reached, size, auths, f)
	} else if reached < int64(size) {
		took = longestStorm
		fmt.Fprintf(os.Stderr, "%s was cut off after %s, with %d minions of %d\n", c, took, reached, size)
	}
	return sample{"time": took.Seconds(), "auths": float64(auths)}
}
