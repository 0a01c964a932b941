//go:build integration

package bench

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

const (
	realMinions = 5
	// Behind HAProxy a job is lost unless its minion has already reconnected,
	// so the operator must repeat it. More often would overload a small machine.
	pingEvery = time.Second
)

func fault(name string, signal syscall.Signal, version string) *experiment {
	return &experiment{name + " on " + version, 3, func(b *testing.B, c contender) sample { return failOver(b, c, signal, version) }}
}

// failOver times real minions, from a signal to the active master until each has answered the standby.
func failOver(b *testing.B, c contender, signal syscall.Signal, version string) sample {
	l := lab.New(b, lab.Salt{Version: version, Transport: lab.ZeroMQ})
	active, standby := l.Master("a"), l.Master("b")
	l.Start(active, standby)
	defer active.Kill()
	defer standby.Kill()
	var p proxy
	if c == haproxy {
		p = startHAProxy(b, l, c, active.Addr, standby.Addr, fallOfReal)
	} else {
		p = startSaltweir(l, l.Proxy(active.Addr, standby.Addr))
	}
	defer p.stop()

	var minions []*lab.Minion
	for i := range realMinions {
		m := l.Minion(fmt.Sprint("web", i+1), p.addr)
		m.Launch()
		defer m.Kill()
		minions = append(minions, m)
	}
	for _, m := range minions {
		m.AwaitReady()
		m.AwaitLog("Running scheduled job: __mine_interval") // which would compete for the processor
	}
	active.Reach(minions...)
	active.Ping(minions...)
	standby.Publish([]string{minions[0].ID}, "test.true") // a master's first publish is slow
	time.Sleep(pingEvery)

	began := time.Now()
	active.Signal(signal)
	times := pingUntilAnswered(l, standby, minions)
	return sample{"time": times[len(times)-1].Sub(began).Seconds(), "first": times[0].Sub(began).Seconds()}
}

// pingUntilAnswered returns when each minion first answered, earliest first.
func pingUntilAnswered(l *lab.Lab, master *lab.Master, minions []*lab.Minion) (times []time.Time) {
	silent := map[string]bool{}
	for _, m := range minions {
		silent[m.ID] = true
	}
	var jobs []lab.Job
	var published time.Time
	l.Eventually("every minion to answer the standby", func() bool {
		for _, job := range jobs {
			for _, r := range master.Returns(job) {
				if silent[r.Minion] {
					times = append(times, r.Time)
				}
				delete(silent, r.Minion)
			}
		}
		if len(silent) > 0 && time.Since(published) >= pingEvery {
			published = time.Now()
			jobs = append(jobs, master.Publish(slices.Collect(maps.Keys(silent)), "test.ping"))
		}
		return len(silent) == 0
	})
	slices.SortFunc(times, time.Time.Compare)
	return times
}
