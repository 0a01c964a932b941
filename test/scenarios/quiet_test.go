//go:build integration

package scenarios

import (
	"maps"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// A 3008 master logs an ERROR for each request that comes with a client certificate.
func TestProbesOverMutualTLSLeaveTheMastersLogQuiet(t *testing.T) {
	const (
		day     = 24 * time.Hour
		silence = 6 * time.Second
	)
	onRows(t, []lab.Salt{tcp3008}, func(t *testing.T, l *lab.Lab) {
		master, proxy, ca := l.Master("a"), l.Proxy(), l.Authority()
		ca.Issue("master", day, master.Addr)
		ca.Issue("saltweir", day, proxy.Addr)
		page := readSection(t, "TLS", "/etc/pki/salt", ca.Dir, "192.0.2.10", proxy.Addr, "192.0.2.11, 192.0.2.12", master.Addr)
		page.configure(proxy, "saltweir")
		proxy.Settings["health"] = lab.Settings{"worker_silence": silence.String()}
		maps.Copy(master.Settings, page.block("masters"))
		l.Start(master)
		l.Start(proxy)
		proxy.AwaitState(report.Up, master)

		l.Step("an idle master stays up and logs no error", func(t *testing.T) {
			before, began := len(master.Logged(" ERROR ")), time.Now()
			l.Eventually("several probes to pass", func() bool {
				if status := proxy.StatusOf(master); status.State != report.Up {
					t.Fatalf("the master is %s: %s", status.State, status.Reason)
				}
				return time.Since(began) > 2*silence
			})
			if lines := master.Logged(" ERROR ")[before:]; len(lines) > 0 {
				t.Errorf("the master logged %d errors, such as: %s", len(lines), lines[0])
			}
		})

		l.Step("quiet probes still find stopped workers", func(*testing.T) {
			master.Freeze()
			proxy.AwaitState(report.Down, master)
			master.Thaw()
			proxy.AwaitState(report.Up, master)
		})
	})
}
