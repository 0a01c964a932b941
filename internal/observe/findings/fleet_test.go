package findings

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// story is a scene with ten minions, m0 to m9, in which time passes.
type story struct {
	*scene
	t *testing.T
}

var home = netip.MustParseAddrPort("192.0.2.7:1")

func tell(t *testing.T, name, transport string, play func(s story)) {
	t.Run(name+" on "+transport, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := story{newScene(), t}
			s.Watcher = New(roster.New(roster.Options{
				MaxMinions: 100, Grace: 15 * time.Second, StartupGrace: 30 * time.Second, Named: map[string]bool{"p": transport == config.ZeroMQ},
			}, nil))
			s.pool.Transport, s.pool.Subscribers, s.standby.Ready = transport, 0, true
			s.expect("safe info: a serves no minion yet")
			for i := range 10 {
				s.answer("a", i, report.Accepted)
				s.subscribe(i, true)
			}
			s.wait(time.Minute)
			s.expect("safe good: a serves 10 minions, and a standby is ready")
			play(s)
		})
	})
}

func (s story) answer(master string, minion int, outcome report.Outcome) {
	id := fmt.Sprint("m", minion)
	e := &report.Request{
		Pool: "p", Master: master, Kind: report.KindSignIn, MinionID: id, Outcome: outcome, Verified: outcome == report.Accepted,
		Received: time.Now(), Peer: home, Fingerprint: report.Fingerprint{Body: id},
	}
	s.roster.Report(e)
	s.Report(e)
}

func (s story) subscribe(minion int, open bool) {
	e := &report.Subscription{Pool: "p", Transport: s.pool.Transport, Serial: uint64(minion), Peer: home, Open: open}
	if s.pool.Transport == config.ZeroMQ {
		e.MinionID = fmt.Sprint("m", minion)
	}
	s.roster.Report(e)
	s.pool.Subscribers += map[bool]int{true: 1, false: -1}[open]
}

func (s story) lose(from, to int) {
	for i := from; i < to; i++ {
		s.subscribe(i, false)
	}
}

func (s story) wait(d time.Duration) {
	for range d / time.Second {
		time.Sleep(time.Second)
		s.roster.Advance(time.Now(), time.Second)
		s.roster.Show(func() {})
		s.update(s.Facts, time.Now())
	}
}

func (s story) failOver() {
	s.a.Active, s.b.Active, s.standby.Address = false, true, "a"
	s.Report(&report.Move{Time: time.Now(), Pool: "p", From: "a", To: "b"})
	s.wait(time.Second)
}

// expect takes "WORD TONE: " and parts of the summary, with " ... " between them.
func (s story) expect(want string) {
	s.t.Helper()
	s.wait(time.Second)
	v := s.Evidence(s.Status).Verdict()
	head, parts, _ := strings.Cut(want, ": ")
	for part := range strings.SplitSeq(parts, " ... ") {
		if fmt.Sprint(v.Word, " ", v.Tone) != head || !strings.Contains(v.Summary, part) {
			s.t.Fatalf("got %s %s: %s\nwant %s", v.Word, v.Tone, v.Summary, want)
		}
	}
}

func TestMissingMinions(t *testing.T) {
	for _, transport := range []string{config.ZeroMQ, config.TCP} {
		tell(t, "all vanish, and no warning or lapse of time hides it", transport, func(s story) {
			s.SpansDropped = 1
			s.lose(0, 10)
			s.expect("at_risk warning: serves 0 of 10 minions ... waiting")
			s.wait(20 * time.Second)
			s.expect("down critical: no minion is connected, of 10")
			s.wait(3 * time.Hour)
			s.expect("down critical: no minion is connected, of 10")
			s.subscribe(0, true)
			s.expect("safe warning: a serves 1 minion ... most of the 10 minions in the roster are not connected")
		})
		tell(t, "a large share is lost, until that is the fleet's size", transport, func(s story) {
			s.lose(0, 2)
			s.wait(time.Minute)
			s.expect("safe info: serves 8 of 10 minions")
			s.lose(2, 3)
			s.wait(20 * time.Second)
			s.expect("at_risk critical: serves 7 of 10 ... has lost 3 of its 10 minions" + map[string]string{config.ZeroMQ: ": m0, m1, m2"}[transport])
			s.wait(time.Hour)
			s.expect("safe good: serves 7 minions")
		})
		tell(t, "subscriptions that are doubled or made up are not missed", transport, func(s story) {
			for i := 10; i < 30; i++ {
				s.subscribe(i, true)
			}
			s.wait(time.Minute)
			s.lose(10, 30)
			s.wait(time.Minute)
			s.expect("safe good: serves 10 minions")
		})
		tell(t, "a restart waits for them", transport, func(s story) {
			s.lose(0, 5)
			s.wait(time.Minute)
			s.lose(5, 10)
			s.Watcher = New(s.roster)
			s.wait(25 * time.Second)
			s.expect("at_risk warning: waiting")
			s.wait(10 * time.Second)
			s.expect("down critical: no minion is connected, of 10")
		})
		tell(t, "a passive host misses nobody, while the other has them", transport, func(s story) {
			s.lose(0, 10)
			for range 10 {
				s.Passive([]string{"p"})
				s.wait(10 * time.Second)
				s.expect("safe info: this host is passive")
			}
			s.wait(time.Minute)
			s.expect("down critical: no minion is connected")
		})
		tell(t, "the want of a master is said instead", transport, func(s story) {
			s.lose(0, 10)
			s.pool.Ready, s.a.State, s.b.State = false, report.Down, report.Down
			s.wait(time.Minute)
			s.expect("down critical: its 10 minions cannot be reached")
			if got := s.codes(s.t, time.Now()); got != "no_live_master" {
				s.t.Errorf("the findings are %s", got)
			}
		})
	}
}

func TestRefusedMinions(t *testing.T) {
	tell(t, "one that the new master leaves pending", config.ZeroMQ, func(s story) {
		s.failOver()
		s.answer("b", 4, report.Pending)
		s.expect("at_risk critical: b serves 9 of 10 minions ... master b refuses 1 of the 10 minions ... : m4")
		s.answer("b", 4, report.Accepted)
		s.expect("safe good: b serves 10 minions")
	})
	tell(t, "idle ones that it refused as a standby", config.ZeroMQ, func(s story) {
		s.failOver()
		s.Actives = []readiness.Standby{{Pool: "p", Address: "b", NotAccepted: []string{"m1", "m2"}}}
		s.answer("b", 1, report.Pending)
		s.expect("at_risk critical: serves 8 of 10 minions ... m1, m2")
	})
	tell(t, "all of them, which then cannot subscribe", config.TCP, func(s story) {
		s.failOver()
		s.lose(0, 10)
		for i := range 10 {
			s.answer("b", i, report.Full)
		}
		s.expect("down critical: refuses 10 of the 10 minions")
	})
	tell(t, "a deleted key is counted, and pages nobody, before a move or after", config.ZeroMQ, func(s story) {
		s.answer("a", 4, report.Pending)
		s.expect("safe warning: serves 9 of 10 minions ... m4")
		s.failOver()
		s.answer("b", 4, report.Pending)
		s.expect("safe warning: serves 9 of 10 minions")
	})
	tell(t, "nor does one that only an engine saw deleted before the move", config.ZeroMQ, func(s story) {
		s.Deleted = func(id, _ string) bool { return id == "m4" }
		s.failOver()
		s.answer("b", 4, report.Pending)
		s.expect("safe warning: serves 9 of 10 minions")
	})
	tell(t, "a stranger is not counted", config.ZeroMQ, func(s story) {
		s.failOver()
		s.answer("b", 77, report.Pending)
		s.expect("safe warning: serves 10 minions")
	})
	tell(t, "they all refuse the master", config.TCP, func(s story) {
		s.lose(0, 10)
		s.Actives = []readiness.Standby{{Pool: "p", Address: "a", KeyMatches: new(false), Refusing: []string{"m1", "m2"}}}
		s.expect("down critical: minions refuse the active master a")
	})
}

func TestVerdicts(t *testing.T) {
	refusal := func(cause report.Cause, peer string) func(story) {
		return func(s story) {
			for range 231 {
				s.Report(&report.Refusal{Cause: cause, Peer: netip.MustParseAddrPort(peer), Detail: "out of file descriptors"})
			}
		}
	}
	for want, change := range map[string]func(s story){
		"safe good: not fully checked":                           func(s story) { s.Standbys = nil },
		"safe good: 2 masters serve":                             func(s story) { s.pool.Policy, s.b.Active = config.Spread, true },
		"at_risk warning: has no standby":                        func(s story) { s.b.State = report.Down },
		`at_risk warning: "p" has no`:                            func(s story) { s.b.Drained = true },
		"at_risk warning: no standby of pool":                    func(s story) { s.standby.NotAccepted = []string{"db"} },
		"at_risk warning: a is degraded":                         func(s story) { s.a.State = report.Degraded },
		"at_risk critical: it says 4605":                         func(s story) { s.a.WrongPublishPort, s.b.State = "it says 4605", report.Down },
		"down critical: its 10 minions cannot be":                func(s story) { s.pool.Ready = false },
		"down info: starting":                                    func(s story) { s.pool.Ready, s.a.State, s.b.State = false, report.Unknown, report.Unknown },
		"at_risk critical: 231 connections ... file descriptors": refusal(report.CauseDescriptors, "198.51.100.1:1"),
		"at_risk critical: connections_per_address ... m0":       refusal(report.CausePerAddress, home.String()),
		"at_risk critical: allow_networks":                       refusal(report.CauseNetwork, home.String()),
		"safe good: a serves 10":                                 refusal(report.CauseNetwork, "198.51.100.1:1"),
		"down critical: master a refuses the requests ... clock": func(s story) { s.a.State, s.a.Fault = report.Degraded, report.FaultBadLoad },
		"at_risk warning: master b refuses the requests":         func(s story) { s.b.State, s.b.Fault = report.Down, report.FaultBadLoad },
		"at_risk warning: master c answers no auth": func(s story) {
			s.pool.Masters = append(s.pool.Masters, report.MasterStatus{Address: "c", State: report.Down, Fault: report.FaultAuthWorkers})
		},
		`at_risk warning: slow requests ... m1, m\x1b`: func(s story) { s.a.Fault, s.a.SlowMinions = report.FaultSlowRequests, &[]string{"m1", "m\x1b"} },
		"safe warning: dropped 3 kept requests (2 over admission.keep_size, 1 refused by the master), from 192.0.2.7, m1": func(s story) {
			for outcome, ids := range map[report.KeptOutcome][]string{
				report.KeptNoRoom: {"m1", "m1"}, report.KeptRefused: {""}, report.KeptDelivered: {"m2"}, report.KeptRepeat: {"m2"}, report.KeptUnknownMinion: {"x"},
			} {
				for _, id := range ids {
					s.Report(&report.KeptRequest{Time: time.Now(), Pool: "p", MinionID: id, Peer: home, Outcome: outcome})
				}
			}
		},
		"safe warning: (1 upload, 0 downloads) of m3": func(s story) {
			s.Report(&report.TransferCut{Time: time.Now(), Pool: "p", MinionID: "m3", Upload: true})
		},
	} {
		tell(t, want, config.ZeroMQ, func(s story) {
			change(s)
			s.wait(countEvery)
			s.expect(want)
			s.heal()
			s.pool.Subscribers = 10
			time.Sleep(2 * time.Hour)
			s.expect("safe good: a serves 10 minions")
		})
	}
}

func TestMetricsOfTheVerdict(t *testing.T) {
	tell(t, "a slow master", config.ZeroMQ, func(s story) {
		s.a.Fault, s.Status.KeptRequests = report.FaultSlowRequests, 4
		s.Report(&report.TransferCut{Time: time.Now(), Pool: "p", Upload: true})
		s.Report(&report.KeptRequest{Time: time.Now(), Pool: "p", Outcome: report.KeptTooOld})
		s.lose(0, 1)
		s.wait(time.Second)
		registry, scrape := prometheus.NewRegistry(), httptest.NewRecorder()
		registry.MustRegister(s.Metrics())
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
		for _, want := range []string{
			`verdict{pool="p"} 1`, `served{pool="p"} 9`, `expected{pool="p"} 10`, "kept_requests 4", `{fault="slow_requests",master="a",pool="p"} 1`,
			`{fault="bad_load",master="a",pool="p"} 0`, `{outcome="too_old",pool="p"} 1`, `{outcome="kept",pool="p"} 0`, `{direction="upload",pool="p"} 1`,
		} {
			if !strings.Contains(scrape.Body.String(), want+"\n") {
				s.t.Errorf("no %s in %s", want, scrape.Body)
			}
		}
	})
}
