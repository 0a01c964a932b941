//go:build integration

package scenarios

import (
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// BenchmarkTCPFailover measures the time from a kill until all of five tcp
// minions have reconnected and answered a ping. Run it with -benchtime 5x.
func BenchmarkTCPFailover(b *testing.B) {
	const goal = 3 * time.Second
	for _, salt := range []lab.Salt{earlyTCP3007, tcp3007, tcp3008, tcp3006} {
		b.Run(salt.String(), func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				s := newSite(lab.New(b, salt), 2, 5)
				s.settle()
				began := time.Now()
				s.reconnecting(s.masters[0].Kill)
				times = append(times, s.masters[1].Ping(s.minions...).Sub(began))
				s.kill()
			}
			b.ReportMetric(0, "ns/op") // it would be mostly Salt's start-up
			b.ReportMetric(middle(times).Seconds(), "median-s")
			b.ReportMetric(slices.Max(times).Seconds(), "worst-s")
			b.ReportMetric(goal.Seconds(), "goal-s")
		})
	}
}

// BenchmarkTCPFailoverTwice kills the standby too, while the minions load their
// modules for it, and measures from then until they have all answered a third master.
func BenchmarkTCPFailoverTwice(b *testing.B) {
	var times []time.Duration
	for b.Loop() {
		s := newSite(lab.New(b, earlyTCP3007), 3, 5)
		s.settle()
		s.masters[0].Kill()
		for _, minion := range s.minions {
			minion.AwaitLog("Re-initialising subsystems")
		}
		began := time.Now()
		s.masters[1].Kill()
		s.masters[2].Reach(s.minions...)
		times = append(times, time.Since(began))
		s.kill()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(middle(times).Seconds(), "median-s")
	b.ReportMetric(slices.Max(times).Seconds(), "worst-s")
}

// BenchmarkLanes measures a ping of three minions and a salt-call, with both
// hot masters up and with the first dead. The goal is that dead is no slower.
func BenchmarkLanes(b *testing.B) {
	for _, salt := range salts {
		for _, state := range []string{"both-up", "one-dead"} {
			b.Run(salt.String()+"/"+state, func(b *testing.B) {
				l := lab.New(b, salt)
				first, second := l.Master("a"), l.Master("b")
				s := addLanes(b, l, []*lab.Master{first, second}, "saltweir", "web1", "web2", "web3")
				l.File("note", "served")
				s.settle()
				second.Reach(s.minions...)
				if state == "one-dead" {
					first.Kill()
					s.proxy.AwaitState(report.Down, first)
				}
				var pings, calls []time.Duration
				for b.Loop() {
					began := time.Now()
					pings = append(pings, second.Ping(s.minions...).Sub(began))
					began = time.Now()
					callForNote(b, s.minions[0])
					calls = append(calls, time.Since(began))
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(middle(pings).Seconds(), "ping-median-s")
				b.ReportMetric(slices.Max(pings).Seconds(), "ping-worst-s")
				b.ReportMetric(middle(calls).Seconds(), "call-median-s")
				b.ReportMetric(slices.Max(calls).Seconds(), "call-worst-s")
			})
		}
	}
}

func middle(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
