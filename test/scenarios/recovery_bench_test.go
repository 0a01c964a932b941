//go:build integration

package scenarios

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// BenchmarkRecovery measures the time from a fault until every minion has
// answered a ping. Every round has a new lab, since saltweir is slower to
// trust a master that has failed before. Run it with -benchtime 5x.
func BenchmarkRecovery(b *testing.B) {
	for _, fault := range []struct {
		name    string
		minions int
		goal    time.Duration
		round   func(*site) time.Duration
	}{
		{"no-fault", 5, 0, withoutFault},
		{"kill", 5, 500 * time.Millisecond, afterLoss(syscall.SIGKILL)},
		// With more minions than cores, much of the time is their wait for one.
		{"kill-two-minions", 2, 500 * time.Millisecond, afterLoss(syscall.SIGKILL)},
		{"freeze", 5, 3 * time.Second, afterLoss(syscall.SIGSTOP)},
		{"dns-move", 5, 4 * time.Second, afterDNSMove},
		{"return", 5, 2 * time.Second, afterReturn(false)},
		{"ports-open", 5, 0, afterReturn(true)},
	} {
		for _, salt := range salts {
			b.Run(fault.name+"/"+salt.String(), func(b *testing.B) {
				var times []time.Duration
				for b.Loop() {
					s := newSite(lab.New(b, salt), 2, fault.minions)
					times = append(times, fault.round(s))
					s.kill()
				}
				slices.Sort(times)
				b.ReportMetric(0, "ns/op") // it would be mostly Salt's start-up
				b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
				b.ReportMetric(times[len(times)-1].Seconds(), "worst-s")
				if fault.goal > 0 {
					b.ReportMetric(fault.goal.Seconds(), "goal-s")
				}
			})
		}
	}
}

// withoutFault is the part of every figure that is Salt's own time for a ping.
func withoutFault(s *site) time.Duration {
	s.settle()
	began := time.Now()
	return s.masters[0].Ping(s.minions...).Sub(began)
}

// afterLoss publishes once, on the standby, without waiting for the failover.
func afterLoss(signal syscall.Signal) func(*site) time.Duration {
	return func(s *site) time.Duration {
		s.settle()
		began := time.Now()
		s.masters[0].Signal(signal)
		return s.masters[1].Ping(s.minions...).Sub(began)
	}
}

func afterDNSMove(s *site) time.Duration {
	old, moved := s.masters[0], s.masters[1]
	s.nameFirstMaster()
	s.settle()
	began := time.Now()
	s.lab.DNS().Set(masterName, longTTL, moved.Addr)
	old.Signal(syscall.SIGKILL)
	s.proxy.AwaitActive(moved)
	return moved.Ping(s.minions...).Sub(began)
}

// afterReturn counts from when the only master's workers first answer, or from
// when its ports take connections, which is while those are still starting.
func afterReturn(fromPorts bool) func(*site) time.Duration {
	return func(s *site) time.Duration {
		only := s.masters[0]
		s.masters, s.proxy.Masters = s.masters[:1], s.proxy.Masters[:1]
		s.settle()
		only.Kill()
		only.Launch()
		only.AwaitListening()
		began := time.Now()
		if only.AwaitReady(); !fromPorts {
			began = time.Now()
		}
		s.proxy.AwaitActive(only)
		return only.Ping(s.minions...).Sub(began)
	}
}

// settle starts the site and waits out the job that each minion schedules for
// just after its start, which would compete for the processor.
func (s *site) settle() {
	s.start()
	for _, minion := range s.minions {
		minion.AwaitLog("Running scheduled job: __mine_interval")
	}
	s.masters[0].Ping(s.minions...)
}

func (s *site) kill() {
	for _, minion := range s.minions {
		minion.Kill()
	}
	s.proxy.Kill()
	for _, master := range s.masters {
		master.Kill()
	}
}
