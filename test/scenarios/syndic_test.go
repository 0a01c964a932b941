//go:build integration

package scenarios

import (
	"maps"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// One lab has both arrangements: a saltweir above the syndics, and one below.
func TestJobFromATopMasterPassesSyndicsAfterAFailover(t *testing.T) {
	onRows(t, andWS(salts), func(t *testing.T, l *lab.Lab) {
		lower := newSite(l, 2, 1)
		web := lower.minions[0]
		upper, top, topStandby := l.Proxy(), l.Master("top"), l.Master("top-standby")
		page := lower.follow(t, "Syndics", "192.0.2.30", upper.Addr, "192.0.2.31", top.Addr, "192.0.2.32", topStandby.Addr)
		page.configure(lower.proxy, "saltweir, lower")
		page.configure(upper, "saltweir, upper")
		var syndics []*lab.Syndic
		for i, master := range []*lab.Master{top, topStandby} {
			maps.Copy(master.Settings, page.block("masters, top"))
			master.Forget(web.ID)
			syndic := l.Syndic("syndic-"+lower.masters[i].Name, lower.masters[i], upper.Addr)
			syndic.Settings = page.block("masters that run a syndic")
			syndics = append(syndics, syndic)
		}
		top.Launch()
		topStandby.Launch()
		lower.start()
		top.AwaitReady()
		topStandby.AwaitReady()
		l.Start(upper)
		upper.AwaitState(report.Up, top, topStandby)
		start(l, syndics)

		l.Step("before any failover", func(*testing.T) {
			l.Eventually("both syndics to subscribe", func() bool { return upper.StatusOf(top).Subscribers == len(syndics) })
			top.Reach(web)
			top.Ping(web)
		})

		l.Step("only a job that ran nowhere is unheard", func(t *testing.T) {
			unheard := func() bool { return lower.proxy.Metric("saltweir_findings", `code="job_unheard"`) > 0 }
			l.Eventually("the standby's copy", func() bool { return lower.proxy.Metric("saltweir_publishes_total", `outcome="no_minions"`) > 0 })
			copied := time.Now()
			l.Eventually("the copy to be judged", func() bool { return unheard() || time.Since(copied) > 5*time.Second })
			if unheard() {
				t.Fatal("the copy that the standby's syndic passed on raised job_unheard")
			}
			lower.masters[1].Publish("*", "test.ping")
			l.Eventually("a job on the standby to be unheard", unheard)
		})

		l.Step("after the top master is lost", func(*testing.T) {
			top.Kill()
			upper.AwaitActive(topStandby)
			topStandby.Ping(web)
		})

		l.Step("after a syndic and its master are lost", func(*testing.T) {
			syndics[0].Kill()
			lower.masters[0].Kill()
			lower.proxy.AwaitActive(lower.masters[1])
			topStandby.Ping(web)
		})
		lower.checkUndisturbed(t)
	})
}
