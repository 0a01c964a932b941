//go:build integration

package scenarios

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// Only zeromq has a heartbeat. A tcp subscriber's id is encrypted, and saltweir has no identity here; a ws one gives none.
func TestLinkGivesAHeartbeatAndPresence(t *testing.T) {
	rows := []lab.Salt{tcp3008}
	if *everyRow {
		rows = append(rows, tcp3006, tcp3007)
	}
	onRows(t, andWS(rows), func(_ *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 2)
		a, b, web1, web2 := s.masters[0], s.masters[1], s.minions[0], s.minions[1]
		s.link()
		s.proxy.Settings["presence"] = lab.Settings{"grace": "10s"}
		s.proxy.Settings["health"] = lab.Settings{"rise": 1, "worker_silence": "1h", "busy_silence": "1h"}
		s.start()
		s.proxy.AwaitCaughtUp(a, b)
		named := transports.Named(l.Salt.Transport).PerMinion
		awaitEvents := func(want ...string) {
			if !named {
				want = nil
			}
			l.Eventually("the events "+strings.Join(want, ", "), func() bool {
				return slices.Equal(slices.Sorted(slices.Values(journalOf(s.proxy, "minion."))), want)
			})
		}
		staysOnA := func(t *testing.T) {
			l.Lapse(6 * time.Second)
			if downs := s.proxy.Logged("master is down"); len(downs) > 0 {
				t.Error(downs)
			}
		}

		l.Step("minions are named", func(*testing.T) {
			awaitEvents("minion.new web1", "minion.new web2")
			web2.Kill()
		})
		l.Step("a frozen engine moves nobody", func(t *testing.T) {
			defer a.FreezeEngine()()
			staysOnA(t)
			a.Ping(web1)
		})
		l.Step("nor do workers that are all busy", func(t *testing.T) {
			s.proxy.AwaitLink(a)
			defer a.FreezeChildren("MWorker")()
			staysOnA(t)
		})
		l.Step("a frozen master is left", func(t *testing.T) {
			a.Ping(web1)
			awaitEvents("minion.lost web2", "minion.new web1", "minion.new web2")
			began := time.Now()
			a.Freeze()
			s.proxy.AwaitActive(b)
			t.Logf("after %s: %s", time.Since(began), s.proxy.StatusOf(a).Reason)
			b.Reach(web1)
			l.Eventually("web1 to be named again", func() bool {
				present := rosterOf(s.proxy, "state=present")
				return !named || len(present) == 1 && len(present[0].Subscriptions) == 1 && present[0].Subscriptions[0].Master == b.Address()
			})
			awaitEvents("minion.lost web2", "minion.new web1", "minion.new web2")
			a.Thaw()
			s.proxy.AwaitState(report.Up, a)
		})
	})
}
