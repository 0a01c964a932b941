package page

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

// scene is a state of saltweir that would be slow to bring about.
type scene struct {
	pools    []report.PoolStatus
	findings []findings.Finding
	fleet    []findings.Fleet
	link     []mirror.Master // of the pool "default"
	kept     int
	broken   bool // the way to saltweir
}

// serveScenes serves the real routes under a prefix, as a reverse proxy would.
func serveScenes(t *testing.T, now *atomic.Pointer[scene], minions *roster.Roster) (url string) {
	return serveWithJobs(t, now, minions, jobs.New(jobs.Options{}))
}

func serveWithJobs(t *testing.T, now *atomic.Pointer[scene], minions *roster.Roster, table *jobs.Table) (url string) {
	ring := traces.New()
	api := http.StripPrefix("/saltweir", admin.API(admin.Sources{
		Status: func() report.Status { return report.Status{Pools: now.Load().pools, KeptRequests: now.Load().kept} },
		Evidence: func(status report.Status) findings.Evidence {
			return findings.Evidence{Status: status, Findings: now.Load().findings, Fleet: now.Load().fleet}
		},
		Metrics: http.NotFoundHandler(), Minions: minions.List, Traces: ring.List, History: ring.History, Jobs: table.List, Job: table.Get,
		Events:    journal.New(journal.Options{}, nil, 0).Read,
		Readiness: readiness.New(readiness.Options{}, nil).Survey,
		Link: func() mirror.Survey {
			return mirror.Survey{Pools: []mirror.Pool{{Name: "default", Masters: append([]mirror.Master{}, now.Load().link...)}}}
		},
	}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if now.Load().broken {
			http.Error(w, "no upstream", http.StatusBadGateway)
			return
		}
		api.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/saltweir/"
}

// pool takes each master as "ADDRESS STATE", with "active" or "drained" after it if it is.
func pool(name, policy string, masters ...string) report.PoolStatus {
	p := report.PoolStatus{Name: name, Policy: policy}
	for _, master := range masters {
		words := strings.Fields(master + " -")
		m := report.MasterStatus{
			Address: words[0], State: report.State(words[1]), Active: words[2] == "active", Drained: words[2] == "drained", Since: time.Now(),
		}
		p.Masters, p.Ready = append(p.Masters, m), p.Ready || m.Active
	}
	return p
}

func failover(masters ...string) []report.PoolStatus {
	return []report.PoolStatus{pool("default", "failover", masters...)}
}

func found(code findings.Code, message string) findings.Finding {
	return findings.Finding{Code: code, Severity: code.Severity(), Pool: "default", Message: message, Remedy: "Mend it.", Since: time.Now()}
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	var now atomic.Pointer[scene]
	url := serveScenes(t, &now, roster.New(roster.Options{}, nil))
	now.Store(&scene{pools: failover("a unknown", "b unknown")})
	b := newBrowser(t)
	checkConsole := b.watchConsole()
	run(b, chromedp.Navigate(url))
	b.see("#verdict.info h1", "starting")
	b.see("#jobs", "has no key", "identity", "session_keys")

	calm, serving := failover("a up active", "b up"), failover("a up active", "b up")
	serving[0].Subscribers, serving[0].Masters[0].Subscribers = 1, 1
	three := []findings.Fleet{{Pool: "default", Expected: 3}}
	pending := found(findings.KeysPending, "waiting for a master to accept its key: db7")
	for _, c := range []struct {
		scene
		tone, headline string
	}{
		{scene{pools: calm}, "info", "Safe: a serves no minion yet"},
		{scene{broken: true}, "critical", "Lost touch"},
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
		now.Store(&c.scene)
		b.see("#verdict."+c.tone+" h1", c.headline)
		if title := run(b, chromedp.Title()); !strings.Contains(title, c.headline) {
			t.Errorf("the tab's title is %q, want %q in it", title, c.headline)
		}
	}

	slow := failover("a up active", "b down")
	slow[0].Subscribers, slow[0].Masters[1].Kept = 3, 12
	slow[0].Masters[0].Fault, slow[0].Masters[0].SlowMinions = report.FaultSlowRequests, &[]string{markup}
	link := []mirror.Master{{Address: "a", Link: report.LinkUp, BehindSeconds: new(42.0)}, {Address: "b", Link: report.LinkDown}}
	now.Store(&scene{pools: slow, kept: 12, link: link})
	b.see("#verdict.warning", "At risk: a serves 3 minions, but slow requests", report.Text(markup), "12 requests that minions gave up on", "3 of 3 minions served")
	b.see(".member.down", "12 requests kept for it", "link down")
	b.see(".member.up", "s behind")
	b.checkLooks("slow")
	checkConsole("network")
}

func TestSearchAmong100000Minions(t *testing.T) {
	t.Parallel()
	minions := roster.New(roster.Options{MaxMinions: 100_000, Named: map[string]bool{"default": true}}, nil)
	for i := range 100_000 {
		address := netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
		minions.Report(&report.Request{
			Pool: "default", MinionID: fmt.Sprintf("web%05d.example.org", i), Peer: netip.AddrPortFrom(address, 1),
			Kind: report.KindSignIn, Outcome: report.Accepted, Verified: true, Received: time.Now(),
		})
	}
	var now atomic.Pointer[scene]
	now.Store(&scene{pools: failover("a up active", "b up")})
	url := serveScenes(t, &now, minions)
	b := newBrowser(t)
	checkConsole := b.watchConsole()
	run(b, chromedp.Navigate(url))
	b.see("#minion-note", "1–10 of 100,000")

	run(b, chromedp.Focus(chromedp.CSS("#minion-next")))
	b.press(kb.Enter)
	b.see("#minion-note", "11–20 of 100,000")
	b.see("#minion-list tbody tr:first-child", "web00010.example.org", "absent")

	for _, c := range [][3]string{
		{"99999", "1–1 of 1", "web99999."},
		{"web7*5.example.org", "1–10 of 1,000", "web70005."},
		{"10.0.1.0/24", "1–10 of 256", "web00256."},
		{"nobody", "", "No minion matches"},
	} {
		evaluate[chromedp.Void](b, `document.getElementById('minion-search').select()`)
		run(b, chromedp.SendKeys(chromedp.CSS("#minion-search"), c[0]))
		b.see("#minions", c[1], c[2])
	}
	checkConsole()
}
