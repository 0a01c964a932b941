//go:build integration

package page

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/report"
)

func TestVerdicts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, jobs.Keys{})
	w.scene.Store(&scene{pools: failover("a unknown", "b unknown")})
	b, checkConsole := w.visit(t, "#/jobs")
	b.see("#verdict.info", "starting")
	b.see("#view", "has no key", "identity", "session_keys")
	b.open("#/")

	calm, serving := failover("a up active", "b up"), failover("a up active", "b up")
	serving[0].Subscribers, serving[0].Masters[0].Subscribers = 1, 1
	three := []findings.Fleet{{Pool: "default", Expected: 3}}
	pending := found(findings.KeysPending, "waiting for a master to accept its key: db7")
	for _, c := range []struct {
		scene
		tone, headline string
	}{
		{scene{pools: calm}, "info", "Safe: a serves no minion yet"},
		{scene{pools: serving, findings: []findings.Finding{pending}}, "warning", "accept its key: db7"},
		{
			scene{pools: serving, fleet: three, findings: []findings.Finding{found(findings.MinionsRefused, "a refuses web2, web3"), pending}},
			"critical", "At risk: a serves 1 of 3 minions, but a refuses web2, web3",
		},
		{
			scene{pools: calm, fleet: three, findings: []findings.Finding{found(findings.MinionsVanished, "no minion is connected"), pending}},
			"critical", "Down: no minion is connected",
		},
		{scene{pools: failover("a degraded active", "b up")}, "warning", "master a is degraded"},
		{scene{pools: append(failover("a up active"), pool("west", "spread", "b down"))}, "critical", `Down: pool "west" has no master in service`},
		{scene{pools: []report.PoolStatus{pool("a", "lane", "a up active"), pool("b", "lane", "b down")}}, "critical", "the other lanes still serve"},
	} {
		w.scene.Store(&c.scene)
		b.hurry()
		b.see("#verdict."+c.tone+" #headline", c.headline)
		if title := run(b, chromedp.Title()); !strings.Contains(title, c.headline) {
			t.Errorf("the tab's title is %q, want %q in it", title, c.headline)
		}
	}

	slow := failover("a up active", "b down")
	slow[0].Subscribers, slow[0].Masters[1].Kept = 3, 12
	slow[0].Masters[0].Fault, slow[0].Masters[0].SlowMinions = report.FaultSlowRequests, &[]string{markup}
	link := []mirror.Master{{Address: "a", Link: report.LinkUp, BehindSeconds: new(42.0)}, {Address: "b", Link: report.LinkDown}}
	w.scene.Store(&scene{pools: slow, kept: 12, link: []mirror.Pool{{Name: "default", Masters: link}}})
	b.see("#verdict.warning", "At risk: a serves 3 minions, but slow requests", report.Text(markup), "12 requests that minions gave up on", "3 of 3 minions served")
	b.see(".member.down", "12 requests kept for it", "link down")
	b.see(".member.up", "s behind")
	b.checkLooks("slow")

	relayed, lane := pool("relayed", "failover", "c up active", "d up"), pool("lane", "lane", "e down", "f up active")
	relayed.AnyMaster, lane.Masters[1].Fallback = true, true
	w.scene.Store(&scene{pools: append(calm, pool("west", "failover", "a up", "b up active"), relayed, lane, pool("shards", "spread", "g up active", "h up active", "i down"))})
	b.see("#facts", "“default”\nRun jobs on a.", "“west”\nRun jobs on b.", "“relayed”\nRun jobs on any live master.",
		"“lane”\nNo master can run its jobs", "“shards”\nRun jobs on each of g, h,")
	b.open("#/masters?pool=shards")
	b.see("#view", "compared only through the link")
	b.checkLooks("three")

	calm[0].Masters[0].SharedKeys, calm[0].Masters[1].SharedKeys = report.KeysHeld, report.KeysHeld
	pair := findings.Pair{
		Role: findings.Passive, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.10")}, Peer: "192.0.2.22:4580", PeerURL: "http://192.0.2.22:4580",
	}
	unheard := pair
	w.scene.Store(&scene{pools: calm, pair: &unheard})
	b.open("#/masters")
	b.see("#view", "a failover needs no auth")
	b.see("#passive", "This host is passive", "has not heard that 192.0.2.22:4580 does")
	pair.Holder, pair.PeerHeard, pair.HolderSays = pair.Peer, true, findings.Verdict{Word: findings.Safe, Tone: findings.Good, Summary: "a serves 3 minions"}
	w.scene.Store(&scene{pools: calm, pair: &pair})
	b.see("#passive", "192.0.2.22:4580 holds 192.0.2.10")
	if link := evaluate[string](b, `document.querySelector('#passive a').href`); link != "http://192.0.2.22:4580/#/masters" {
		t.Errorf("the link to the holder is %s", link)
	}
	b.open("#/")
	b.see("#view", "Masters")
	b.checkLooks("passive")
	checkConsole()
}

func TestAMasterIsSafeToStopOnlyOnceItsJobsHaveEnded(t *testing.T) {
	t.Parallel()
	w, drained := newWorld(t, jobs.Keys{}), failover("a up drained", "b up active")
	drained[0].Masters[0].Idle = true
	b, checkConsole := w.visit(t, "")
	for _, c := range []struct {
		scene
		want string
	}{
		{scene{pools: drained, running: jobs.Running{Total: 2}}, "do not stop it yet: it has 2 jobs running"},
		{scene{pools: drained, running: jobs.Running{Unseen: jobs.NoLink}}, "cannot see all its jobs, since " + jobs.NoLink},
		{scene{pools: drained, fleet: []findings.Fleet{{Pool: "default", Passive: true}}}, "the other host of the pair may still use it"},
		{scene{pools: append(drained, pool("west", "failover", "a up active"))}, "still in use in another pool"},
		{scene{pools: drained}, "none of its jobs is running: safe to stop"},
	} {
		w.scene.Store(&c.scene)
		for _, address := range []string{"#/masters", "#/"} {
			b.open(address)
			b.hurry()
			b.see("#view", c.want)
		}
	}
	checkConsole()
}
