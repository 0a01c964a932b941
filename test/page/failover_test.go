//go:build integration

package page

import (
	"context"
	"flag"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/saltweir/saltweir/internal/cli/demo"
	"github.com/saltweir/saltweir/report"
)

var picture = flag.String("picture", "", "write the README's picture to this `file`")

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
		b.see("#verdict.good #headline", "Safe: ", "serves 40 minions, and a standby is ready")
		b.see("#facts", "40 of 40 minions served")
		b.await("the charts", func() bool { return len(b.visible("#charts path")) >= 5 })
		masters, err := demo.Masters(ctx, s.Admin)
		if err != nil {
			return err
		}
		findAMinion(b, masters[1].Address)
		linger(ctx, b, s, 0)

		seeADeath(ctx, b, s)
		linger(ctx, b, s, 1)
		if *picture != "" {
			b.photograph(*picture)
		}
		b.checkLooks("failing")

		s.Kill(1)
		b.see("#verdict.critical #headline", "Down: ", "its 40 minions cannot be reached")
		if err := s.Revive(0); err != nil {
			return err
		}
		b.see("#verdict.warning #headline", "At risk: ", "serves 40 minions")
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
	b.see("#verdict.warning #headline", "At risk: ", heir.Address+" serves 40 minions", "no standby")
	b.see("#facts", "Down", dead.Address)
	b.see("#facts", "Failed over", "From "+dead.Address+" to "+heir.Address, "Run jobs on "+heir.Address)
	b.see("#findings", dead.Address, "Mend that master now")
	b.see(".member.down", dead.Address, dead.Reason[1:]) // its first letter is a capital there
	b.see(".member.down .timeline .down", "down from")
	b.see(".member.up", heir.Address, "active", "40 minions")
	b.see(".member.up .timeline circle", "moved from "+dead.Address)
	if answered := s.Ping(ctx, 1); answered != 40 {
		b.t.Fatalf("%d minions answered", answered)
	}
}

// findAMinion goes from a search to the trace of an auth, and back to the overview.
func findAMinion(b *browser, standby string) {
	id := report.Text(markup) + "-00000"
	b.search("<IMG")
	b.see("#view tbody tr:only-child", id, "present")
	b.follow(id)
	b.see("#standbys", standby, "accepts it")
	b.see("#events", "minion.new", id)
	b.follow("auth")
	b.see("#view", "Waiting in saltweir", "At the master", id, "127.0.0.1")
	b.open("#/")
}

// linger lets some jobs run if a picture is to be taken, so that its charts have something to show.
func linger(ctx context.Context, b *browser, s *demo.Simulation, master int) {
	if *picture == "" {
		return
	}
	for range 10 {
		s.Ping(ctx, master)
		run(b, chromedp.Sleep(2*time.Second))
	}
	b.resize(1200, 800)
}
