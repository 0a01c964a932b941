//go:build integration

package console

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/advise"
	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/test/lab"
)

func TestAdviceRelievesAnOverloadedMaster(t *testing.T) {
	// Pillars of 1 s come at 3.2 a second for 10 s, which is too much for two workers.
	const workers, pillars, gap = 2, 32, 310 * time.Millisecond
	l := lab.New(t, zeromq3008)
	l.Pillar("lab.sls", "{% do salt['test.sleep'](1) %}\nslow: true\n")
	master := l.Master("a")
	master.Settings["worker_threads"] = workers
	proxy := l.Proxy(master.Addr)
	minions, err := fleet.New(fleet.Config{Master: netip.AddrPortFrom(netip.MustParseAddr(proxy.Addr), 4506), Size: pillars})
	if err != nil {
		t.Fatal(err)
	}
	for _, minion := range minions.Minions() {
		master.Accept(minion.ID(), minions.PublicKey())
	}
	l.Start(master, proxy)
	proxy.AwaitActive(master)

	var tasks sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer tasks.Wait()
	defer stop()
	tasks.Go(func() { _ = minions.Run(ctx) }) // it fails only if it is run twice
	l.Eventually("the minions to sign in", func() bool { return minions.Count(fleet.Started) == pillars })

	// load returns the most requests that waited at once, in saltweir or behind a worker.
	load := func(workers int) (longest int) {
		var answered atomic.Int64
		sent, start := 0, time.Now()
		l.Eventually("the pillars", func() bool {
			if sent < pillars && time.Since(start) >= time.Duration(sent)*gap {
				minion := minions.Minions()[sent]
				sent++
				tasks.Go(func() {
					if _, err := minion.Request(ctx, fleet.Load{"cmd": "_pillar", "grains": fleet.Load{}, "saltenv": nil, "pillarenv": nil, "ver": "2"}); err == nil {
						answered.Add(1)
					}
				})
			}
			longest = max(longest, sent-int(answered.Load())-workers)
			return answered.Load() == pillars
		})
		return longest
	}
	ask := func(workers int) (advise.Advice, int) {
		var r advise.Report
		code := verb(t, l, idly, &r, "advise", "--workers", fmt.Sprint(workers), "--state-dir", proxy.StateDir)
		return r.Masters[0], code
	}

	if advice, code := ask(workers); advice.Need != nil || advice.SignIn == nil || code != 3 {
		t.Errorf("after sign-ins alone: exit %d, %+v", code, advice)
	}
	overloaded := load(workers)
	advice, _ := ask(workers)
	need := advice.Need
	if need == nil || need.Workers <= workers || need.Headroom >= 0 || need.ServiceSeconds < 1 || need.MasterWaitSeconds < need.ServiceSeconds {
		t.Fatalf("overloaded: %+v, %+v", advice, need)
	}

	master.Kill()
	master.Settings["worker_threads"] = need.Workers
	l.Start(master)
	proxy.AwaitActive(master)
	// A master listens once its first worker does, and the others would miss their turn.
	l.Eventually("every worker to start", func() bool { return len(master.Children("MWorker-")) == need.Workers })
	relieved := load(need.Workers)
	t.Logf("%d requests waited with %d workers, and %d with %d; advice: %+v", overloaded, workers, relieved, need.Workers, need)
	if relieved > overloaded/2 {
		t.Errorf("%d requests waited with the %d workers advised, against %d before", relieved, need.Workers, overloaded)
	}
}
