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

func fleetKill(transport string, rounds int) *experiment {
	return &experiment{"kill under a fleet on " + transport, rounds, func(b *testing.B, c contender) sample { return killUnderFleet(b, c, transport) }}
}

// listeners times a fleet's next job.
type listeners struct {
	size    int64
	began   time.Time
	took    time.Duration
	arrived atomic.Int64
	all     chan struct{} // closed when every minion has a publish; nil if they read at once

	mu   sync.Mutex
	jids map[string]string // of the first job that each minion has read
}

// listen with together has the minions decrypt only when the last has its bytes, and ends the time then.
// Real minions each have a CPU of their own, and take none from the master or the proxy.
func listen(size int, together bool) *listeners {
	ls := &listeners{size: int64(size), began: time.Now(), jids: map[string]string{}}
	if together {
		ls.all = make(chan struct{})
	}
	return ls
}

func (ls *listeners) observe(ctx context.Context, e simulated.Event) {
	switch {
	case e.Kind == simulated.Arrived && ls.all != nil:
		if ls.arrived.Add(1) == ls.size {
			ls.took = time.Since(ls.began)
			close(ls.all)
		}
		select {
		case <-ls.all:
		case <-ctx.Done():
		}
	case e.Kind == simulated.Published:
		ls.mu.Lock()
		defer ls.mu.Unlock()
		if ls.jids[e.Minion] == "" {
			if ls.jids[e.Minion] = e.JID; ls.all == nil {
				ls.took = time.Since(ls.began)
			}
		}
	}
}

// count returns how many minions have read a job, and of those how many read this one first.
func (ls *listeners) count(job lab.Job) (all, first int) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, jid := range ls.jids {
		if jid == job.JID {
			first++
		}
	}
	return len(ls.jids), first
}

// killUnderFleet times simulated minions, from a kill of their real master until each has a job of the standby.
// It first times a job with no kill, which is all that it can do with no proxy.
func killUnderFleet(b *testing.B, c contender, transport string) sample {
	size, shares := *fleetFlag, c == sharing || c == sharingFew
	needDescriptors(b, 3*size+1000)
	if c == sharingFew || c == directFew {
		size = fewMinions
	} else if transport == lab.TCP {
		size = size * 3 / 4 // saltweir needs a fourth descriptor for each minion, to relay it from the standby
	}
	l := lab.New(b, lab.Salt{Version: lab.V3006, Transport: transport})
	active, standby := l.Master("a"), l.Master("b")
	own := l.Proxy(active.Addr, standby.Addr)
	p := proxy{addr: active.Addr}
	if shares {
		p.addr = own.Addr
	} else if c == haproxy {
		p = startHAProxy(b, l, c, active.Addr, standby.Addr, fallOfReal)
	}
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var listening atomic.Pointer[listeners]
	listening.Store(listen(size, false))
	f, err := simulated.New(simulated.Config{
		Master: netip.AddrPortFrom(netip.MustParseAddr(p.addr), 4506), Transport: transport, Size: size,
		Source: netip.MustParseAddr("127.250.0.1"), Sources: size, Ramp: time.Duration(size) * time.Second / authRate,
		Observe: func(e simulated.Event) { listening.Load().observe(ctx, e) },
	})
	check(b, err)
	for _, master := range []*lab.Master{active, standby} {
		for _, minion := range f.Minions() {
			master.Accept(minion.ID(), f.PublicKey())
		}
		if master.Settings["log_level"] = "warning"; shares {
			master.Link()["share_keys"] = true
		}
		defer master.Kill()
	}
	if l.Start(active, standby); shares {
		own.Link()
		p = startSaltweir(l, own)
	}
	defer p.stop()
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
	timeJob := func(m *lab.Master, first func()) time.Duration {
		heard := listen(size, true)
		listening.Store(heard)
		first()
		job := publishToAll(m)
		select {
		case <-heard.all:
		case <-time.After(longestStorm):
			b.Fatalf("the job has reached %d minions of %d; %v", heard.arrived.Load(), size, f)
		}
		l.Eventually("every minion to read the job", func() bool { _, n := heard.count(job); return n == size })
		return heard.took
	}
	if shares {
		own.AwaitSharedKeys(standby)
		l.Eventually("the standby to have every minion's id", func() bool {
			return transport != lab.TCP || own.StatusOf(standby).StandbySubscribers == size
		})
	}
	time.Sleep(pingEvery) // Nothing shows when a master has acted on a subscription.
	// A master's first publish is slow.
	if timeJob(active, func() {}); shares {
		timeJob(standby, func() {})
	} else {
		publishToAll(standby)
	}
	time.Sleep(relayTrial)
	calm := timeJob(active, func() {})
	if c == direct || c == directFew {
		return sample{"calm": calm.Seconds()}
	}
	time.Sleep(relayTrial)

	auths, kill := f.Count(simulated.SigningIn), func() { active.Signal(syscall.SIGKILL) }
	if shares {
		took := timeJob(standby, kill)
		if auths = f.Count(simulated.SigningIn) - auths; auths > 0 {
			b.Fatalf("minions have made %d auths", auths)
		}
		return sample{"time": took.Seconds(), "calm": calm.Seconds()}
	}
	// Behind HAProxy a job is lost unless its minion has reconnected, so it is repeated. On zeromq all read it, and one returns.
	heard, operator := listen(size, false), standby.Operator(f.Minions()[0].ID())
	listening.Store(heard)
	for kill(); time.Since(heard.began) < longestStorm; time.Sleep(10 * time.Millisecond) {
		if reached, _ := heard.count(lab.Job{}); reached == size {
			return sample{"time": heard.took.Seconds()}
		}
		operator.Work()
	}
	reached, _ := heard.count(lab.Job{})
	fmt.Fprintf(os.Stderr, "%s was cut off after %s, with %d minions of %d\n", c, longestStorm, reached, size)
	return sample{"time": longestStorm.Seconds()}
}
