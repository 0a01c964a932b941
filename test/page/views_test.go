//go:build integration

package page

import (
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/internal/observe/view"
	"github.com/saltweir/saltweir/report"
)

func TestEveryView(t *testing.T) {
	t.Parallel()
	w, planted := troubledWorld(t), report.Text(markup)
	failure := w.requests.List(traces.Query{Outcomes: []report.Outcome{report.Error}, Limit: 1}).Traces[0].ID
	b, checkConsole := w.visit(t, "")
	for _, c := range []struct {
		name    string
		address view.Address
		texts   []string
	}{
		{"overview", view.Overview("standby_not_ready"), []string{planted, "12 requests kept for it", "42\u00a0s behind", "1 key on which", "needs a new auth", "Requests a second"}},
		{"masters", view.Masters("default", second), []string{"3006.30", "differs", "42 s", "different keys", "saltweir:share_keys", "base:nginx/init.sls", "only on " + first, planted}},
		{"minions", view.Minions("", "default", first, "present"), []string{planted, "10.0.0.2", first, "1–5 of 5"}},
		{"minion", view.Minion("web2", "default"), []string{"10.0.0.2", "has not accepted it", "failed, retcode 2", "Last auth", "abandoned", "3 routine bad loads", "6 s", "minion.new"}},
		{"planted", view.Minion(planted, ""), []string{planted, "10.0.0.5", "20260105031206123456", "error", "minion.new"}},
		{"jobs", view.Jobs("2026"), []string{planted, "1 failed", "1 not returned", "web4", "3 of 4"}},
		{"job", view.Job(highstate), []string{"4\ntargeted", "web4", "It is not connected", "only of the minions that saltweir has seen", "failed, retcode 2", "pillar", "41 s"}},
		{"requests", view.Requests("", first, ""), []string{planted, "abandoned", "bad load", "1–12 of 12"}},
		{"trace", view.Address("#/trace?id=" + url.QueryEscape(failure)), []string{planted, "Waiting in saltweir", "250 ms", "At the master", "750 ms"}},
		{"events", view.Events("m*", ""), []string{"master.changed", "minion " + planted + " is present"}},
	} {
		b.open(string(c.address))
		b.see("#view", c.texts...)
		b.checkLooks(c.name)
		if evaluate[bool](b, `document.getElementById('planted') !== null`) {
			t.Errorf("%s: a minion's text became an element", c.name)
		}

		w.gone.Store(true)
		b.hurry()
		b.see(".stale #verdict.critical", "Lost touch with saltweir", "Everything below is as it was at")
		b.see("#view", c.texts...)
		w.gone.Store(false)
		b.hurry()
		b.see("body:not(.stale) #headline", "At risk")

		tab, closeTab := b.newTab(run(b, chromedp.Location()))
		tab.see("#view", c.texts...)
		closeTab()
	}

	// No view may show another's rows, or pass for empty, while saltweir is away.
	w.gone.Store(true)
	b.open("#/minions?state=absent")
	b.see("#view", "cannot be shown until saltweir answers")
	w.gone.Store(false)
	b.see("#view", "web4", "1–1 of 1")
	checkConsole("network")
}

func TestByKeyboardAlone(t *testing.T) {
	t.Parallel()
	b, checkConsole := troubledWorld(t).visit(t, "")
	b.look(phone, "light")
	b.see("#view", "Traffic")
	b.follow("1 h")
	b.see(".axis", "60\u00a0min ago")
	b.tabTo("1 key")
	b.press(kb.Tab + kb.ArrowRight)
	b.see("#traffic .heading", "At ")
	b.follow(second)
	b.see(".sides th.picked", second)

	b.pressShortcut("/")
	b.press("web2")
	b.seeAddress("#/minions?q=web2")
	b.see("#view", "1–1 of 1")
	b.follow("web2")
	b.see("#jobs", "state.apply")
	b.follow("state.apply")
	b.see("#returns", "pillar")
	b.follow("pillar")
	b.see("#view", "Whole request", highstate)

	b.follow("Requests")
	b.see("#view", "1–12 of 12")
	b.tabTo("Which requests")
	b.press(kb.ArrowDown)
	b.see("#view", "1–2 of 2")
	b.seeAddress("#/requests?view=failed")
	run(b, chromedp.Reload())
	b.see("#view", "1–2 of 2")
	if chosen := run(b, chromedp.Value(chromedp.CSS("[name=view]"))); chosen != "failed" {
		t.Errorf("after a reload the filter shows %q", chosen)
	}
	b.follow("Jobs")
	b.see("#view", "test.ping")
	b.follow("Events")
	b.see("#view", "master.changed")

	for _, before := range []string{"test.ping", "1–2 of 2", "1–12 of 12", "Whole request", "Not returned", "Standbys", "1–1 of 1"} {
		evaluate[chromedp.Void](b, `history.back()`)
		b.see("#view", before)
	}
	if typed := run(b, chromedp.Value(chromedp.CSS("[name=q]"))); typed != "web2" {
		t.Errorf("after Back the search field holds %q", typed)
	}
	checkConsole()
}

func TestAddressesThatLeadElsewhere(t *testing.T) {
	t.Parallel()
	w := troubledWorld(t)
	job, _ := w.jobs.Get(highstate, 1)
	b, checkConsole := w.visit(t, "#jobs")
	b.seeAddress("#/jobs")
	b.look(phone, "light")
	b.open("#traffic")
	b.await("the charts in sight", func() bool {
		return evaluate[bool](b, `scrollY > 0 && document.getElementById('traffic')?.getBoundingClientRect().top < innerHeight / 2`)
	})
	const scroll = `new Promise((done) => { addEventListener('scroll', () => done(), { once: true }); scrollTo(0, 123); })`
	evaluate[chromedp.Void](b, scroll)
	b.open("#/jobs")
	evaluate[chromedp.Void](b, `history.back()`)
	b.await("the place that was left", func() bool { return evaluate[bool](b, `scrollY === 123`) })
	for _, c := range [][2]string{
		{"#masters", "As a standby"}, {"#minions", "1–6 of 6"}, {"#events", "master.changed"}, {"#requests", "1–12 of 12"},
		{"#/trace?id=" + job.TraceID, "Not returned"},
		{"#/trace?id=1-1", "not kept any more"}, {"#/job?jid=../status", "does not have this job"}, {"#/minion?id=web*", "not in the roster"},
		{"#/masters?pool=west", "no such pool"}, {"#/?finding=no_standby", "is not raised now"}, {"#/constructor", "names no view"},
		{"#/minions?state=lost", "use present, absent or unknown"}, {"#/minions?q=%E0%", "No minion matches"},
	} {
		b.open(c[0])
		b.see("#view", c[1])
	}
	checkConsole("network")
}
