package page

import (
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

func TestJobs(t *testing.T) {
	t.Parallel()
	const master, highstate, markup = "192.0.2.11:4506", "20260105031207123456", "<img src=x onerror=alert(1)>"
	minions := roster.New(roster.Options{MaxMinions: 10, Named: map[string]bool{"default": true}}, nil)
	minions.Report(&report.Request{
		Pool: "default", MinionID: "web4", Peer: netip.MustParseAddrPort("198.51.100.4:1"),
		Kind: report.KindSignIn, Outcome: report.Accepted, Verified: true, Received: time.Now(),
	})
	table := jobs.New(jobs.Options{Keys: jobs.Keys{Identity: true, SessionKeys: true}, Minions: minions.List, Report: func(report.Event) {}})
	start := time.Now().Add(-time.Minute)
	publish := func(jid, function string) {
		start = start.Add(time.Second)
		table.Published(&report.Publish{Pool: "default", Master: master, Received: start, Subscribers: 4},
			&jobs.Publish{Job: report.Job{JID: jid, Function: function, TargetType: "glob"}, Glob: "*"})
	}
	answer := func(jid, minion string, after time.Duration, retcode int) {
		table.Returned(&report.Request{Pool: "default", Master: master, Received: start.Add(after)},
			&jobs.Return{JID: jid, MinionID: minion, Success: retcode == 0, Retcode: retcode})
	}
	publish("20260105031206123456", "test.ping")
	answer("20260105031206123456", "web1", 40*time.Millisecond, 0)
	publish(highstate, "state.apply")
	answer(highstate, markup, 2*time.Second, 0)
	answer(highstate, "web2", 5*time.Second, 2)
	answer(highstate, "web3", 41*time.Second, 0)

	var now atomic.Pointer[scene]
	now.Store(&scene{pools: failover(master+" up active", "192.0.2.12:4506 up")})
	b := newBrowser(t)
	checkConsole := b.watchConsole()
	run(b, chromedp.Navigate(serveWithJobs(t, &now, minions, table)))
	b.see("#job-list li:first-child", highstate, "state.apply", "3 returned", "1 failed", "web3, 41 s")

	evaluate[chromedp.Void](b, `document.querySelector('button.jid').click()`)
	b.see("#job-list .returns", "web4", "no return", "not connected", "failed, retcode 2", markup)
	b.checkLooks("jobs")
	answer(highstate, "web4", 50*time.Second, 0)
	b.see("#job-list li:first-child", "4 returned", "web4, 50 s")

	run(b, chromedp.SendKeys(chromedp.CSS("#job-function"), "ping"))
	b.see("#job-list li:first-child", "test.ping", "1 returned")
	checkConsole()
}
