//go:build integration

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

	"github.com/saltweir/saltweir/config"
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

const (
	first, second = "192.0.2.11:4506", "192.0.2.12:4506"
	// markup is the name of one minion and of one function. As markup it would add an element, and a console error.
	markup = "<img id=planted src=x onerror=alert(1)>\x1b[2J"
)

// scene is a state of saltweir that would be slow to bring about.
type scene struct {
	pools    []report.PoolStatus
	findings []findings.Finding
	fleet    []findings.Fleet
	standbys []readiness.Standby
	link     []mirror.Pool
	drift    []mirror.Pair
	running  jobs.Running // of each master
	kept     int
	pair     *findings.Pair
}

// world serves the real routes from the real stores and a scene, under a prefix as a reverse proxy would.
type world struct {
	url      string
	scene    atomic.Pointer[scene]
	gone     atomic.Bool // the way to saltweir is broken
	minions  *roster.Roster
	requests *traces.Store
	jobs     *jobs.Table
	journal  *journal.Journal
	joined   int
}

func newWorld(t testing.TB, keys jobs.Keys) *world {
	w := &world{
		minions:  roster.New(roster.Options{MaxMinions: 100_000, Named: map[string]bool{"default": true}}, nil),
		requests: traces.New(), journal: journal.New(journal.Options{MaxEvents: 10_000, MaxAge: time.Hour}, nil, 0),
	}
	w.jobs = jobs.New(jobs.Options{Keys: keys, Minions: w.minions.List, Report: func(report.Event) {}})
	w.scene.Store(&scene{pools: failover(first+" up active", second+" up")})
	api := http.StripPrefix("/saltweir", admin.API(w.sources()))
	server := httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		if w.gone.Load() {
			http.Error(to, "no upstream", http.StatusBadGateway)
			return
		}
		api.ServeHTTP(to, r)
	}))
	t.Cleanup(server.Close)
	w.url = server.URL + "/saltweir/"
	return w
}

func (w *world) sources() admin.Sources {
	now := w.scene.Load
	return admin.Sources{
		Status: func() report.Status { return report.Status{Pools: now().pools, KeptRequests: now().kept} },
		Evidence: func(status report.Status) findings.Evidence {
			return findings.Evidence{Status: status, Findings: now().findings, Standbys: now().standbys, Fleet: now().fleet, Pair: now().pair}
		},
		Metrics: http.NotFoundHandler(), Minions: w.minions.List, Traces: w.requests.List, History: w.requests.History,
		Jobs: w.jobs.List, Job: w.jobs.Get, Events: w.journal.Read,
		Readiness: func() readiness.Survey { return readiness.Survey{Enabled: true, Standbys: now().standbys} },
		Link:      func() mirror.Survey { return mirror.Survey{Pools: append([]mirror.Pool{}, now().link...)} },
		Drift:     func() mirror.Drift { return mirror.Drift{Pairs: append([]mirror.Pair{}, now().drift...)} },
		Running:   func(string) jobs.Running { return now().running },
		Prospects: func(pool, _ string) []readiness.Prospect {
			return []readiness.Prospect{{Pool: pool, Address: second, Answer: report.Pending}}
		},
	}
}

// visit opens a browser at a view. checkConsole is as watchConsole returns it.
func (w *world) visit(t testing.TB, address string) (b *browser, checkConsole func(...string)) {
	b = newBrowser(t)
	checkConsole = b.watchConsole()
	run(b, chromedp.Navigate(w.url+address))
	return b, checkConsole
}

// join signs a minion in from the next address after 10.0.0.0, and subscribes it if it is to be present.
func (w *world) join(pool, id string, present bool) {
	w.joined++
	peer := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, byte(w.joined >> 16), byte(w.joined >> 8), byte(w.joined)}), 1)
	signIn := &report.Request{
		Pool: pool, Transport: config.ZeroMQ, Master: first, MinionID: id, Peer: peer, Kind: report.KindSignIn, Outcome: report.Accepted, Verified: true,
		Version: 3, Received: time.Now().Add(-5 * time.Minute), MasterTime: 30 * time.Millisecond, Sends: 1,
		Fingerprint: report.Fingerprint{Body: strings.Repeat("9f:", 31) + "0a"},
	}
	w.minions.Report(signIn)
	w.requests.Report(signIn)
	if present {
		w.minions.Report(&report.Subscription{Pool: pool, Serial: uint64(w.joined), Peer: peer, MinionID: id, Master: first, Open: true})
	}
}

// settle makes those that have subscribed present, and journals it.
func (w *world) settle() {
	w.minions.Advance(time.Now(), time.Minute)
	for changes := []roster.Change{{}}; len(changes) > 0; {
		changes = w.minions.Advance(time.Now().Add(-5*time.Minute), 0)
		w.minions.Show(func() {})
		for _, c := range changes {
			w.journal.Add(journal.Entry{Type: journal.MinionNew, ID: c.ID, Master: c.Master, Message: fmt.Sprintf("minion %s is present, at %s", c.ID, c.Address)})
		}
	}
	w.record()
}

func (w *world) record(entries ...journal.Entry) {
	w.journal.Add(entries...)
	w.journal.Number(time.Now())
	w.journal.Show()
}

// request ends one, a quarter of whose time was spent waiting.
func (w *world) request(minion string, outcome report.Outcome, took time.Duration, changes ...func(*report.Request)) {
	r := &report.Request{
		Pool: "default", Transport: config.ZeroMQ, Master: first, MinionID: minion, Peer: netip.MustParseAddrPort("10.0.0.2:1"), Kind: report.KindEncrypted,
		Outcome: outcome, Received: time.Now().Add(-took), QueueTime: took / 4, MasterTime: took * 3 / 4, Sends: 1, RequestBytes: 2300, ReplyBytes: 41_000,
	}
	for _, change := range changes {
		change(r)
	}
	w.requests.Report(r)
}

// publish starts a job on a glob, and returns a function by which minions return it.
func (w *world) publish(jid, function, glob string, at time.Time) (answer func(minion string, after time.Duration, retcode int)) {
	w.jobs.Published(&report.Publish{Pool: "default", Master: first, Received: at, Subscribers: 1},
		&jobs.Publish{Job: report.Job{JID: jid, Function: report.Text(function), TargetType: "glob"}, Glob: glob})
	return func(minion string, after time.Duration, retcode int) {
		w.jobs.Returned(&report.Request{Pool: "default", Master: first, Received: at.Add(after)},
			&jobs.Return{JID: jid, MinionID: minion, Success: retcode == 0, Retcode: retcode})
	}
}

// pool takes each master as "ADDRESS STATE", with "active" or "drained" after it if it is.
func pool(name, policy string, masters ...string) report.PoolStatus {
	p := report.PoolStatus{Name: name, Policy: policy, Transport: config.ZeroMQ, Listen: "192.0.2.10", RetPort: 4506, PublishPort: 4505}
	for _, master := range masters {
		words := strings.Fields(master + " -")
		m := report.MasterStatus{
			Address: words[0], State: report.State(words[1]), Active: words[2] == "active", Drained: words[2] == "drained",
			Since: time.Now().Add(-time.Minute), Limit: 10, Reason: map[string]string{"up": "both ports and the workers answer"}[words[1]],
		}
		p.Masters, p.Ready = append(p.Masters, m), p.Ready || m.Active
	}
	return p
}

func failover(masters ...string) []report.PoolStatus {
	return []report.PoolStatus{pool("default", "failover", masters...)}
}

func found(code findings.Code, message string, minions ...string) findings.Finding {
	f := findings.Finding{
		Code: code, Severity: code.Severity(), Pool: "default", Message: message, Remedy: "Mend it.", Since: time.Now(), Minions: minions, Count: len(minions),
	}
	f.View = f.Explanation()
	return f
}

const highstate = "20260105031207123456"

// troubledWorld has something to show in every view: web1 to web3 and markup are present, and web4 is absent.
func troubledWorld(t testing.TB) *world {
	w := newWorld(t, jobs.Keys{Identity: true, SessionKeys: true})
	for _, id := range []string{"web1", "web2", "web3", "web4", markup, "DB-primary.frankfurt.prod.internal.example.org"} {
		w.join("default", id, id != "web4")
	}
	w.settle()
	w.record(journal.Entry{Type: journal.MasterChanged, Pool: "default", From: second, To: first, Reason: "it froze", Message: "the pool has moved from " + second + " to " + first})

	start := time.Now().Add(-2 * time.Minute)
	w.publish("20260105031205123456", "test.ping", "web1", start)("web1", 40*time.Millisecond, 0)
	w.publish("20260105031206123456", markup, "<*", start.Add(time.Second))(markup, time.Second, 0)
	start = start.Add(2 * time.Second)
	answer := w.publish(highstate, "state.apply", "web*", start)
	answer("web1", 2*time.Second, 0)
	answer("web2", 15*time.Second, 2)
	answer("web3", 41*time.Second, 0)
	w.request("web2", report.OK, 6*time.Second, func(r *report.Request) {
		r.Kind, r.Received, r.Job = report.KindPillar, start.Add(time.Second), &report.Job{JID: highstate, Function: "state.apply"}
	})
	w.request("web2", report.Abandoned, 5*time.Second, func(r *report.Request) { r.Detail = "the minion left" })
	w.request(markup, report.Error, time.Second, func(r *report.Request) { r.Command = markup })
	for range 3 {
		w.request("web2", report.BadLoad, 3*time.Millisecond)
	}

	pools, planted := failover(first+" up active", second+" up"), report.Text(markup)
	pools[0].Subscribers, pools[0].Masters[0].Subscribers, pools[0].Masters[0].Kept = 5, 5, 12
	pools[0].Masters[0].SharedKeys, pools[0].Masters[1].SharedKeys = report.KeysHeld, report.KeysMissing
	pools[0].Masters[1].SharedKeysReason = "it does not have saltweir:share_keys"
	w.scene.Store(&scene{
		pools: pools, kept: 12,
		findings: []findings.Finding{found(findings.StandbyNotReady, "standby "+second+" has not accepted 2 minions", "web2", planted)},
		standbys: []readiness.Standby{{
			Pool: "default", Address: second, State: report.Up, Accepted: 3, NotAccepted: []string{planted, "web2"}, KeyReason: "it has the key that minions have pinned",
		}},
		link: []mirror.Pool{{
			Name: "default", DisputeCount: 1, Disputes: []mirror.Dispute{{ID: planted, Cause: "conflict"}},
			Masters: []mirror.Master{
				{Address: first, Active: true, Link: report.LinkUp, Salt: "3007.17", Mirrors: mirror.Kinds(), CaughtUp: true, BehindSeconds: new(0.0)},
				{Address: second, Link: report.LinkUp, Salt: "3006.30", Mirrors: mirror.Kinds(), BehindSeconds: new(42.0)},
			},
		}},
		drift: []mirror.Pair{{Pool: "default", Masters: [2]string{first, second}, Compared: true, Count: 2, Differences: []mirror.Difference{
			{Kind: "file", Env: "base", Path: "nginx/init.sls", OnlyOn: first, Since: start}, {Kind: "pillar", Env: "base", Path: planted, Since: start},
		}}},
	})
	return w
}
