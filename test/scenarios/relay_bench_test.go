//go:build integration

package scenarios

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/test/lab"
)

// BenchmarkRelay measures what a test.ping takes longer from a standby, from the call that publishes
// it to its return's event. The environment may set LINK_SALT, the release, and RELAY_PINGS, 100 on each master.
func BenchmarkRelay(b *testing.B) {
	pings := sizeFromEnv(b, "RELAY_PINGS", 100)
	for b.Loop() {
		for _, transport := range []string{lab.ZeroMQ, lab.TCP} {
			l := lab.New(b, lab.Salt{Version: cmp.Or(os.Getenv("LINK_SALT"), lab.V3008), Transport: transport})
			s := newSite(l, 2, 1)
			s.link()
			for _, master := range s.masters {
				master.Settings["log_level"] = "warning"
				delete(master.Settings, "log_granular_levels")
			}
			s.start()
			s.awaitRelay()
			var took [2][]time.Duration
			for range pings {
				for i, master := range s.masters {
					l.Lapse(300 * time.Millisecond) // for the last job's process to end
					began := time.Now()
					took[i] = append(took[i], master.Ping(s.minions...).Sub(began))
				}
			}
			slices.Sort(took[0])
			slices.Sort(took[1])
			active, added := took[0][pings/2], took[1][pings/2]-took[0][pings/2]
			measured := fmt.Sprintf("%v, on top of %v", added.Round(100*time.Microsecond), active.Round(time.Millisecond))
			figure(fmt.Sprintf("added from a standby, median, %v", l.Salt), measured, "50 ms", added <= 50*time.Millisecond)
			s.minions[0].Kill()
			s.masters[0].Kill()
			s.masters[1].Kill()
		}
	}
	b.ReportMetric(0, "ns/op")
}
