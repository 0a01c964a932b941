//go:build integration

package scenarios

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/test/lab"
)

// floodTime outlasts a minion's three tries at a return.
const floodTime = 35 * time.Second

// BenchmarkSlowReturns runs a job whose 5,000 returns keep three workers busy for
// minutes, long after the minions have given up. It fails unless all arrive.
func BenchmarkSlowReturns(b *testing.B) {
	for b.Loop() {
		s := newSmallSite(lab.New(b, zeromq3008), 1)
		master := s.masters[0]
		useSlowCache(s.lab, master)
		master.Settings["slow_cache_delay"] = 0.08
		c := newCrowd(b, s.lab, "sim", stormSize, s.proxy.Addr, master)
		s.startServers()
		c.joinThrough(s.proxy)

		job, began := master.Publish("*", "test.ping"), time.Now()
		operator := master.Operator(c.Minions()[0].ID())
		var counted time.Time
		var inFlood time.Duration
		returned := map[string]bool{}
		c.await("returns to arrive", c.size, func() int {
			if operator.Work(); time.Since(counted) > time.Second {
				for _, event := range master.Events("salt/job/" + job.JID + "/ret/") {
					returned[event.Tag] = true
				}
				counted = time.Now()
				// By then every minion has had its reply or given up, and only kept requests are left.
				if inFlood == 0 && time.Since(began) > floodTime {
					inFlood, operator.Slowest = operator.Slowest, 0
				}
			}
			return len(returned)
		})
		took := time.Since(began)
		s.lab.Eventually("the last publish", operator.Idle)
		if len(operator.Errors) > 0 {
			b.Errorf("these publishes failed: %q", operator.Errors)
		}
		s.checkNeverLeft(b)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took.Seconds(), "all-in-s")
		b.ReportMetric(float64(c.Count(fleet.ReturnLost)), "given-up")
		b.ReportMetric(float64(len(master.Returns(job))), "copies")
		b.ReportMetric(inFlood.Seconds(), "slowest-publish-in-flood-s")
		b.ReportMetric(operator.Slowest.Seconds(), "slowest-publish-in-backlog-s")
		c.stop()
		s.kill()
	}
}
