package page

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/saltweir/saltweir/internal/cli/demo"
	"github.com/saltweir/saltweir/report"
)

// markup is the name of one minion. As markup it would add an element, and a console error.
const markup = "<img id=planted src=x onerror=alert(1)>\x1b[2J"

func TestPageFollowsAFailover(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "saltweir")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "../../cmd/saltweir").CombinedOutput(); err != nil {
		t.Fatalf("building saltweir: %v\n%s", err, output)
	}
	b := newBrowser(t)
	groups := []demo.Group{{Name: "web", Size: 30}, {Name: "db", Size: 9}, {Name: markup, Size: 1}}
	err := demo.Simulate(t.Context(), binary, groups, func(ctx context.Context, s *demo.Simulation) error {
		checkConsole := b.watchConsole()
		run(b, chromedp.Navigate("http://"+s.Admin))
		b.see("#verdict.good h1", "Safe: ", "serves 40 minions, and a standby is ready")
		b.see("#facts", "40 of 40 minions served")
		b.await("the charts", func() bool { return len(b.visible("#charts path")) >= 5 })
		b.checkLooks("calm")

		seeADeath(ctx, b, s)
		openATraceByKeyboard(b)
		b.checkLooks("failing")
		seeMarkupAsText(b)

		s.Kill(1)
		b.see("#verdict.critical h1", "Down: ", "its 40 minions cannot be reached")
		b.checkLooks("outage")
		if err := s.Revive(0); err != nil {
			return err
		}
		b.see("#verdict.warning h1", "At risk: ", "serves 40 minions")
		checkConsole()
		if !evaluate[bool](b, `try { document.createElement('p').innerHTML = '<b>'; false } catch { true }`) {
			t.Error("the content security policy lets a string become markup")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	b.see("#verdict.critical", "Lost touch with saltweir", "Everything below is as it was at")
	b.checkLooks("lost")
}

func seeADeath(ctx context.Context, b *browser, s *demo.Simulation) {
	s.Kill(0)
	var masters []report.MasterStatus
	// The reason may change as saltweir learns more.
	b.await("the death, with saltweir's reason", func() bool {
		var err error
		if masters, err = demo.Masters(ctx, s.Admin); err != nil {
			b.t.Fatal(err)
		}
		dead := masters[0]
		return dead.State == report.Down && dead.Reason != "" &&
			evaluate[bool](b, `document.getElementById('facts').innerText.includes(%s)`, dead.Reason)
	})
	dead, heir := masters[0], masters[1]
	b.see("#verdict.warning h1", "At risk: ", heir.Address+" serves 40 minions", "no standby")
	b.see("#facts", "Down", dead.Address)
	b.see("#facts", "Failed over", "From "+dead.Address+" to "+heir.Address, "Run jobs on "+heir.Address)
	b.see("#findings", dead.Address, "Mend that master now")
	b.see(".member.down", dead.Address, dead.Reason[1:]) // its first letter is a capital there
	b.see(".member.down .timeline .down", "down from")
	b.see(".member.up", heir.Address, "active", "40 minions")
	b.see(".member.up .timeline circle", "moved from "+dead.Address)
	b.see("#event-list li", "master.health", dead.Address+" is down")
	if answered := s.Ping(ctx, 1); answered != 40 {
		b.t.Fatalf("%d minions answered", answered)
	}
}

func openATraceByKeyboard(b *browser) {
	b.pressShortcut("/")
	b.press("b-00007")
	b.await("two matches", func() bool { return len(b.visible("#minion-list tbody tr")) == 2 })
	b.see("#minion-list tbody tr:first-child", "db-00007", "present")
	b.press(kb.Tab + kb.Tab + kb.Enter)
	b.await("its requests alone", func() bool {
		return evaluate[string](b, `[...new Set([...document.querySelectorAll('.who')].map(e => e.innerText))].join()`) == "db-00007"
	})
	if open := b.visible(".trace"); len(open) > 0 {
		b.t.Fatalf("a trace is open unasked: %q", open)
	}
	b.press(kb.Tab + kb.Tab + kb.Tab + kb.Enter)
	b.see(".trace", "Waiting in saltweir", "At the master", "db-00007", "127.0.0.1")
	b.see("#trace-note", "Paused")
}

func seeMarkupAsText(b *browser) {
	id := report.Text(markup) + "-00000"
	evaluate[chromedp.Void](b, `document.getElementById('minion-search').select()`)
	run(b, chromedp.SendKeys(chromedp.CSS("#minion-search"), "<img"))
	b.see("#minion-list tbody tr:only-child", id)
	run(b, chromedp.Click(chromedp.CSS("#minion-list button")))
	b.see(".who", id)
	run(b, chromedp.SendKeys(chromedp.CSS("#event-types"), "E"))
	b.see("#event-list li", "minion.new", id)
	if evaluate[bool](b, `document.getElementById('planted') !== null`) {
		b.t.Error("a minion's id became an element")
	}
}
