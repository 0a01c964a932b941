//go:build integration

package page

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/report"
)

// search types over whatever the view's search field holds.
func (b *browser) search(text string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, `document.activeElement.blur()`)
	b.pressShortcut("/")
	b.press(text)
	b.await("the search in the address", func() bool {
		return evaluate[bool](b, `new URLSearchParams(location.hash.split('?')[1]).get('q') === %s && document.getElementById('view').ariaBusy === 'false'`, text)
	})
}

func TestFindingAMinion(t *testing.T) {
	t.Parallel()
	w := troubledWorld(t)
	b, checkConsole := w.visit(t, "")
	b.look(phone, "light")
	b.see("#view", "Traffic")
	evaluate[chromedp.Void](b, `scrollTo(0, 9999)`)
	b.search("db-PRIMARY")
	b.see("#view tbody tr:only-child", "DB-primary.frankfurt", "10.0.0.6", first)
	if !evaluate[bool](b, `(({ top, bottom }) => top > 0 && bottom < innerHeight / 2)(document.querySelector('#view tbody a').getBoundingClientRect())`) {
		t.Error("the match is not in the half of the screen that a phone's keyboard leaves free")
	}
	b.search(highstate)
	b.see("#found-jobs", "state.apply")

	b.search("10.0.")
	b.see("#view", "1–6 of 6")
	w.join("default", "late", false)
	b.see("#view", "1–7 of 7")

	// A minion's own view is free of the filters under which it was picked.
	b.open("#/requests?outcome=bad_load&q=web")
	b.see("#view", "1–3 of 3")
	b.follow("web2")
	b.seeAddress("#/minion?id=web2")
	b.see("#failed", "abandoned")

	west := pool("west", "failover", "198.51.100.1:4506 up active")
	west.Transport = config.TCP
	w.scene.Store(&scene{pools: append(failover(first+" up active"), west)})
	w.join("west", "far1", false)
	for _, address := range []string{"#/minions?pool=west", "#/minion?id=far1", "#/minions?state=present"} {
		b.open(address)
		b.see("#view", "Presence is unknown in pool “west”", "encrypts its id", "a link, or set identity")
	}
	linked, ws := pool("west", "failover", "198.51.100.1:4506 up active"), west
	linked.Transport, linked.Masters[0].Link, ws.Transport = config.TCP, report.LinkUp, config.WS
	w.scene.Store(&scene{pools: []report.PoolStatus{ws}})
	b.see("#view", "a ws minion never gives its id")
	w.scene.Store(&scene{pools: []report.PoolStatus{linked}})
	b.await("no notice for a linked pool", func() bool { return len(b.visible("#view .notice")) == 0 })
	b.open("#/minion?id=far1")
	b.see("#view", "that each link is up")
	checkConsole()
}

func TestFailuresAfterAFailover(t *testing.T) {
	t.Parallel()
	w := troubledWorld(t)
	for i := range 30 {
		w.request(fmt.Sprint("lost", i), report.MasterLost, time.Second)
	}
	for range 5000 {
		w.request("web1", report.BadLoad, time.Millisecond)
	}
	b, checkConsole := w.visit(t, "#/requests?view=failed")
	b.see("#view", "1–25 of 32", "2,000 routine bad loads left out")
	b.lacks("#view tbody", "bad load")

	// The rows stand still under the keyboard, and so does a later page.
	b.tabTo("lost29")
	w.request("newcomer", report.Error, time.Second)
	b.hurry()
	b.see("#view", "of 33", "New rows wait")
	b.lacks("#view tbody", "newcomer")
	run(b, chromedp.Click(chromedp.CSS(".foot a:last-child")))
	b.see("#view", "26–33 of 33", "abandoned")
	w.request("latecomer", report.Error, time.Second)
	run(b, chromedp.Reload())
	b.see("#view", "26–33 of 33")

	b.tabTo("Outcome")
	b.press("e")
	b.seeAddress("#/requests?view=failed&outcome=error")
	b.see("#view", "1–3 of 3", "latecomer")

	b.open("#/events")
	for i := range 25 {
		w.record(journal.Entry{Type: journal.DNSFailed, Message: fmt.Sprint("lookup ", i)})
	}
	b.see("#view", "lookup 24", "Older")
	b.follow("Older")
	b.see("#view", "master.changed")
	b.lacks("#view", "lookup")
	checkConsole()
}

func TestJobs(t *testing.T) {
	t.Parallel()
	w := troubledWorld(t)
	for i := range 30 {
		w.publish(fmt.Sprint(2026010504000000+i, "0000"), "test.ping", "web[14]", time.Now().Add(time.Duration(i-60)*time.Second))("web1", time.Second, 0)
	}
	b, checkConsole := w.visit(t, "#/jobs")
	b.see("#view tbody tr:first-child", "1 not returned", "web4", "1 of 2")
	b.lacks("#view tbody", "ok")
	b.follow("Next")
	b.see("#view", "26–33 of 33", highstate)
	b.search("STATE.")
	b.see("#view", "1–1 of 1", "state.apply")

	b.follow(highstate)
	b.see("#missing", "web4")
	w.jobs.Returned(&report.Request{Pool: "default", Received: time.Now()}, &jobs.Return{JID: highstate, MinionID: "web4", Success: true})
	b.see(".tiles", "3\nreturned ok", "0\nnot returned")
	b.search("WEB2")
	b.see("#returns", "1–1 of 1", "retcode 2")
	// Its return's bar begins at the publish, and that of its pillar later.
	if bars := evaluate[string](b, `[...document.querySelectorAll('#returns rect')].map((r) => r.className.baseVal + Math.sign(parseFloat(r.getAttribute('x')))).join()`); bars != "failed0,queue1,master1" {
		t.Errorf("the waterfall has %s", bars)
	}
	checkConsole()
}

// Absent minions return and files are copied while someone is on a later page.
func TestAPagePastTheEndDoesNotPassForAnEmptyList(t *testing.T) {
	t.Parallel()
	b, checkConsole := troubledWorld(t).visit(t, "")
	for _, c := range [][2]string{
		{"#/masters?default.drift_offset=25", "2 rows"}, {"#/jobs?offset=25", "3 rows"}, {"#/requests?offset=25", "12 rows"},
		{"#/job?jid=" + highstate + "&offset=25", "3 rows"}, {"#/job?jid=" + highstate + "&missing_offset=25", "1 row"},
		{"#/minions?state=absent&offset=9223372036854775807", "1 row"},
	} {
		b.open(c[0])
		b.see("#view[aria-busy=false]", "past the end of the list, which now has "+c[1])
	}
	b.follow("Previous")
	b.see("#view", "web4", "1–1 of 1")
	b.open("#/masters?default.drift_offset=-1")
	b.see("#view", "nginx/init.sls", "1–2 of 2")
	checkConsole()
}

func TestEitherLaneShowsTheirDrift(t *testing.T) {
	t.Parallel()
	w := newWorld(t, jobs.Keys{})
	w.scene.Store(&scene{
		pools: []report.PoolStatus{pool("east", "lane", first+" up active"), pool("west", "lane", second+" up active")},
		link:  []mirror.Pool{{Name: "east", Masters: []mirror.Master{}}, {Name: "west", Masters: []mirror.Master{}}},
		drift: []mirror.Pair{{
			Pool: "east", Masters: [2]string{first, second}, Compared: true, Count: 1, Differences: []mirror.Difference{{Kind: "file", Path: "top.sls"}},
		}},
	})
	b, checkConsole := w.visit(t, "#/masters?pool=west")
	b.see("#view", "Drift in “west”", "top.sls")
	b.open("#/masters")
	b.see("#view", "Drift in “east”", "top.sls")
	b.lacks("#view", "Drift in “west”")
	checkConsole()
}

func TestTimesAreInOneZone(t *testing.T) {
	t.Parallel()
	w, at := newWorld(t, jobs.Keys{}), time.Date(2020, 3, 1, 20, 0, 0, 0, time.UTC)
	pools, message := failover(first+" up active", second+" down"), "a job was published at "+at.Format(time.RFC3339)
	pools[0].Masters[1].Since = at
	w.scene.Store(&scene{pools: pools, findings: []findings.Finding{found(findings.StandbyNotReady, message)}})
	w.record(journal.Entry{Type: journal.FindingRaised, Message: message})
	b := newBrowser(t)
	if _, err := chromedp.Call(b.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"}); err != nil {
		t.Fatal(err)
	}
	run(b, chromedp.Navigate(w.url))
	b.see("#facts", "since 2 Mar 2020 05:00:00")
	for _, address := range []string{"#/", "#/masters", "#/events"} {
		b.open(address)
		b.see("#view", "published at 2 Mar 2020 05:00:00")
		b.see("body", "GMT+9", "Asia/Tokyo")
		b.lacks("body", "20:00:00Z")
	}
}
