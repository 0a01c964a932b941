//go:build integration

package bench

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var minionsFlag = flag.Int("minions", 8000, "the size of the fleet in BenchmarkUpgrade")

const (
	upgradesInARow = 5
	hardStopAfter  = 5 * time.Second
	waitGoal       = time.Second
)

// BenchmarkUpgrade prints what a fleet under load sees when its proxy is replaced.
func BenchmarkUpgrade(b *testing.B) {
	needDescriptors(b, 2**minionsFlag)
	ours := replace(b, saltweir, *minionsFlag, func(s *site) {
		for range upgradesInARow {
			fmt.Fprintf(os.Stderr, "saltweir paused for %.0f ms\n", 1000*s.saltweir.Upgrade().PausedSeconds)
			time.Sleep(time.Second)
		}
	})
	// HAProxy takes four descriptors for each minion, and so does this process, which holds the masters too.
	theirs := replace(b, haproxy, min(*minionsFlag, mostForHAProxy/2, (descriptors(b)-1000)/4), func(s *site) {
		next := s.lab.Other("next haproxy", haproxyPath(b), "-db", "-f", filepath.Join(s.lab.Dir, "haproxy.cfg"), "-sf", fmt.Sprint(s.proxy.PID()))
		s.proxy.Wait()
		next.Kill()
	})
	verdict := "met"
	if ours.longest > waitGoal || ours.cut > 0 {
		verdict = "MISSED"
	}
	var text strings.Builder
	row := func(title string, a, b any) { fmt.Fprintf(&text, "| %s | %v | %v |\n", title, a, b) }
	row("", fmt.Sprintf("saltweir, %d upgrades", upgradesInARow), fmt.Sprintf("HAProxy, one reload with hard-stop-after %v", hardStopAfter))
	row("---", "---", "---")
	row("minions", ours.minions, theirs.minions)
	row("longest wait of a request, before", ours.usual.Round(time.Millisecond), theirs.usual.Round(time.Millisecond))
	row("the same, meanwhile", ours.longest.Round(time.Millisecond), theirs.longest.Round(time.Millisecond))
	row("connections closed", ours.cut, theirs.cut)
	fmt.Printf("\n%s\nThe goal of %v is %s.\n\n%s\n\n", &text, waitGoal, verdict, machine(b))
	b.ReportMetric(0, "ns/op")
}

type replacement struct {
	minions        int
	usual, longest time.Duration
	cut            int64
}

// replace runs change under pacedRate requests and one publish a second.
func replace(b *testing.B, c contender, minions int, change func(*site)) (r replacement) {
	s := newSite(b, c, minions)
	defer s.stop()
	s.connectAll()
	s.subscribeAll()
	time.Sleep(2 * restTime) // presence is decided and saved meanwhile

	s.sendEvenly(measuring, time.Now)
	s.awaitReplies()
	r.minions, r.usual = minions, s.takeLongest()

	var done atomic.Bool
	published, before := make(chan int64), s.received.Load()
	go func() {
		var n int64
		for ; !done.Load() && s.err() == nil; n++ {
			s.active.publish(1)
			s.sendEvenly(time.Second, time.Now)
		}
		published <- n
	}()
	change(s)
	done.Store(true)
	deliveries := <-published * int64(minions)
	if c == saltweir {
		s.awaitReplies()
		s.await("every publish to reach every minion", func() bool { return s.received.Load()-before >= deliveries })
	}
	time.Sleep(time.Second)
	if got := s.received.Load() - before; got > deliveries {
		b.Fatalf("minions got %d publishes, want %d", got, deliveries)
	}
	r.longest, r.cut = s.takeLongest(), s.cut.Load()
	return r
}

func (f *fleet) takeLongest() (longest time.Duration) {
	for _, m := range f.minions {
		m.mu.Lock()
		longest, m.times = slices.Max(append(m.times, longest)), nil
		m.mu.Unlock()
	}
	return longest
}
