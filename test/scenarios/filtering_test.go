//go:build integration

package scenarios

import (
	"testing"

	"github.com/saltweir/saltweir/test/lab"
)

// A minion's own socket drops the publishes of others, so only saltweir's count
// of copies can show that it sent none.
func TestFilteredMinionGetsOnlyItsOwnAndBroadcastPublishes(t *testing.T) {
	onEverySalt(t, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 3)
		s.follow(t, "Failover")
		s.follow(t, "zmq_filtering")
		s.start()

		check := func(t *testing.T, master *lab.Master) {
			copies := func() int { return int(s.proxy.Metric("saltweir_publish_deliveries_total")) }
			// Publishes keep their order, so none from before this one is still to be counted.
			master.Ping(s.minions...)
			for _, job := range []struct {
				target  any
				minions []*lab.Minion
				copies  int
			}{
				{[]string{"web1"}, s.minions[:1], 1},
				{"web[23]", s.minions[1:], 2},
				// The master does not filter by grains: it broadcasts.
				{lab.Grain("id:web*"), s.minions, 3},
			} {
				before := copies()
				master.Await(master.Publish(job.target, "test.ping"), job.minions...)
				if got := copies() - before; got != job.copies {
					t.Errorf("a job for %v went out %d times, want %d", job.target, got, job.copies)
				}
			}
		}
		l.Step("on the first master", func(t *testing.T) { check(t, s.masters[0]) })
		l.Step("on the standby", func(t *testing.T) {
			s.masters[0].Kill()
			s.proxy.AwaitActive(s.masters[1])
			// Until then the standby knows no grains, and so publishes nothing for one.
			s.masters[1].Await(s.masters[1].Publish("*", "saltutil.refresh_pillar", "wait=True"), s.minions...)
			check(t, s.masters[1])
		})
		// A 3008 minion takes each topic for a publish, and logs a traceback, with no saltweir too.
		if l.Salt != zeromq3008 {
			s.checkUndisturbed(t)
		}
	})
}
