package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func TestMinionsKeys(t *testing.T) {
	scenario(t, "an idle minion's key is accepted later", func(f *fleet) {
		f.b.keys["db"] = report.Accepted
		f.start(nil)
		f.join("web", "db")
		f.expect("b", report.Unfit, "key=true accepted=1 unchecked=0 not=[web] rejected=[]")
		f.expect("a", report.Fit, "not listed")
		f.change(func() { f.b.keys["web"] = report.Accepted })
		f.wait(10 * time.Second)
		f.expect("b", report.Fit, "accepted=2 unchecked=0 not=[]")
	})
	scenario(t, "a rejection clears at the minion's next request", func(f *fleet) {
		f.b.keys["web"] = report.Rejected
		f.start(nil)
		f.join("web")
		f.expect("b", report.Unfit, "not=[web] rejected=[web]")
		f.change(func() { f.b.keys["web"] = report.Accepted })
		f.request("web", 3, 0)
		f.expect("b", report.Fit, "accepted=1")
	})
	scenario(t, "a minion that has not signed in is not ready", func(f *fleet) {
		f.b.autoAccept, f.members["quiet"] = true, true
		f.start(nil)
		f.join("web")
		f.request("quiet", 3, 0)
		f.expect("b", report.Unchecked, "accepted=1 unchecked=1")
	})
	scenario(t, "an acceptance is checked again, and lapses at a restart", func(f *fleet) {
		f.b.keys["web"] = report.Accepted
		f.start(nil)
		f.join("web")
		f.restart("b", func() {})
		f.expect("b", report.Unchecked, "key=true accepted=0 unchecked=1")
		f.request("web", 3, 0)
		f.change(func() { delete(f.b.keys, "web") })
		f.request("web", 3, 0)
		f.expect("b", report.Fit, "accepted=1")
		f.wait(interval)
		f.request("web", 3, 0)
		f.expect("b", report.Unfit, "not=[web]")
	})
	scenario(t, "a wrong publish port", func(f *fleet) {
		f.b.autoAccept, f.b.wrongPort = true, "it says 4605"
		f.start(nil)
		f.join("web")
		f.expect("b", report.Unfit, "accepted=1")
	})
	scenario(t, "checks are paced", func(f *fleet) {
		f.b.autoAccept = true
		f.start(nil)
		var ids []string
		for i := range 10_000 {
			ids = append(ids, fmt.Sprint("minion", i))
		}
		f.join(ids...)
		f.wait(10 * time.Second)
		if f.b.asked < 100 || f.b.asked > 152 || f.a.asked != 0 {
			f.t.Errorf("the standby was asked %d times, the active master %d", f.b.asked, f.a.asked)
		}
		f.expect("b", report.Unchecked, fmt.Sprintf("accepted=%d unchecked=%d", f.b.asked, 10_000-f.b.asked))
	})
}

func TestADeletedKeyStaysDeleted(t *testing.T) {
	for name, play := range map[string]func(f *fleet){
		"while the minion stays subscribed": func(f *fleet) { f.join("web"); f.deleteWeb() },
		"when the standby restarts":         func(f *fleet) { f.join("web"); f.deleteWeb(); f.restart("b", func() {}) },
		"when the standby was away":         func(f *fleet) { f.setDown("b", true); f.join("web"); f.deleteWeb(); f.setDown("b", false) },
		"when the standby was busy": func(f *fleet) {
			f.change(func() { f.b.busyUntil = time.Now().Add(6 * time.Second) })
			f.join("web")
			f.deleteWeb()
		},
		"when the standby had rejected it": func(f *fleet) {
			f.change(func() { f.b.keys["web"] = report.Rejected })
			f.join("web")
			f.deleteWeb()
		},
		"when it was pending before auto_accept was set": func(f *fleet) {
			f.restart("b", func() { f.b.autoAccept = false })
			f.join("web")
			f.setDown("b", true)
			f.deleteWeb()
			f.change(func() { f.b.autoAccept = true })
			f.setDown("b", false)
		},
		"when a slow reply comes after the deletion": func(f *fleet) {
			f.join("web")
			f.wait(interval)
			f.deleteWeb()
			f.request("web", 3, 10*time.Second)
		},
		"when an autosign rule comes long after it was pending": func(f *fleet) {
			f.restart("b", func() { f.b.autoAccept = false })
			f.join("web")
			f.wait(pendingFor)
			f.deleteWeb()
			f.change(func() { f.b.autoAccept = true })
		},
		"when the minion was away, and may be back with another key": func(f *fleet) {
			f.join("web")
			f.change(func() { delete(f.members, "web") })
			f.deleteWeb()
			f.wait(interval)
			f.request("web", 3, 0)
		},
		"when protocol 2 is still answered": func(f *fleet) {
			f.join("web")
			f.wait(interval)
			f.deleteWeb()
			f.request("web", 2, 0)
		},
	} {
		scenario(t, name, func(f *fleet) {
			f.b.autoAccept = true
			f.start(nil)
			play(f)
			f.wait(3 * interval)
			if outcome := cmp.Or(f.a.keys["web"], f.b.keys["web"]); outcome != "" {
				f.t.Errorf("the key is back, %s", outcome)
			}
		})
	}
	for name, leave := range map[string]func(f *fleet){
		"pending, once the minion has left":           func(f *fleet) { f.change(func() { f.members["web"] = false }) },
		"pending, once the active master has said so": func(f *fleet) { f.signIn("web") },
	} {
		scenario(t, name, func(f *fleet) {
			f.start(nil)
			f.join("web")
			f.deleteWeb()
			leave(f)
			if f.wait(interval); f.b.keys["web"] != "" {
				f.t.Errorf("the key is back, %s", f.b.keys["web"])
			}
		})
	}
}

func TestTheMastersKey(t *testing.T) {
	scenario(t, "another key pair is barred until it is mended, with an idle fleet", func(f *fleet) {
		f.b.key = "own"
		f.start(nil)
		f.expect("b", report.Unchecked, "key=unknown")
		f.settle("web")
		f.expect("b", report.WrongKey, "key=false accepted=0")
		f.setDown("a", true)
		f.change(func() { f.active = "" })
		f.restart("b", func() {})
		f.expect("b", report.WrongKey, "key=false")
		f.restart("b", func() { f.b.key = "shared" })
		f.expect("b", report.Unfit, "key=true")
	})
	scenario(t, "the bar outlasts saltweir's restart, with the active master dead", func(f *fleet) {
		f.b.key = "own"
		f.start(nil)
		f.settle("web")
		f.stop()
		f.a.down, f.b.down, f.active = true, true, ""
		f.start(saved(f.t, f.checker))
		if f.restored["b"] != report.WrongKey {
			f.t.Errorf("restored %v", f.restored)
		}
		f.expect("b", report.WrongKey, "key=false")
		f.change(func() { f.b.key = "shared" })
		f.setDown("b", false)
		f.expect("b", report.Unchecked, "key=true")
	})
	scenario(t, "a move to the wrong key does not make it the right one", func(f *fleet) {
		f.b.key, f.b.autoAccept = "own", true
		f.start(nil)
		f.join("web")
		f.change(func() { f.active = "b" })
		f.join("web")
		f.expect("a", report.Fit, "key=true")
	})
	scenario(t, "the whole fleet gets a new key", func(f *fleet) {
		f.b.autoAccept = true
		f.start(nil)
		f.join("web")
		f.change(func() { f.active = "" })
		f.restart("b", func() { f.b.key = "new" })
		f.restart("a", func() { f.a.key = "new" })
		f.expect("a", report.Unfit, "key=false")
		f.change(func() { f.active = "a" })
		f.join("web")
		f.request("web", 3, 0)
		f.expect("b", report.Fit, "key=true")
	})
	scenario(t, "under spread, every master stands by and none is barred", func(f *fleet) {
		f.policy, f.b.key, f.a.autoAccept = config.Spread, "own", true
		f.start(nil)
		f.join("web")
		f.change(func() { f.active = "b" })
		f.join("db")
		f.request("db", 3, 0)
		f.expect("a", report.Fit, "key=true accepted=2")
		f.expect("b", report.Unfit, "key=false accepted=1 unchecked=0 not=[web]")
		f.change(func() { f.active = "a" })
		f.request("web", 3, 0)
		f.setDown("b", true)
		f.expect("b", report.Unfit, "key=false")
	})
	scenario(t, "a key that no minion has taken bars nobody", func(f *fleet) {
		f.a.key = "wrong"
		f.start(nil)
		f.join("web")
		f.expect("b", report.Unfit, "key=false")
	})
	scenario(t, "a key replaced everywhere, unseen, bars nobody", func(f *fleet) {
		f.start(nil)
		f.settle("web")
		f.stop()
		f.a.key, f.b.key = "new", "new"
		f.start(saved(f.t, f.checker))
		f.expect("b", report.Unfit, "key=false")
		f.request("web", 3, 0)
		f.expect("b", report.Unchecked, "key=true")
	})
	scenario(t, "a rebuilt active master is named, and one new minion of its own bars nobody", func(f *fleet) {
		f.b.autoAccept = true
		f.start(nil)
		f.settle("web")
		f.restart("a", func() { f.a.key = "rebuilt" })
		if refused := f.checker.Survey().Actives; len(refused) != 1 || refused[0].Address != "a" || !refused[0].WrongKey() {
			f.t.Errorf("refused: %+v", refused)
		}
		f.settle("newcomer")
		f.expect("b", report.Unfit, "key=false")
		f.checker.in("p", func(p *pool) { p.keys.FormerUntil -= int64(day.Seconds()) })
		f.wait(2 * time.Second)
		f.expect("b", report.WrongKey, "key=false")
	})
}

func TestCompare(t *testing.T) {
	one, two := seal{"reply", "one"}, seal{"reply", "two"}
	for name, c := range map[string]struct {
		pinned, other key
		want          match
	}{
		"nothing known":                  {key{}, key{}, unknown},
		"the same key":                   {key{Fingerprint: "1"}, key{Fingerprint: "1"}, matches},
		"another key":                    {key{Fingerprint: "1"}, key{Fingerprint: "2"}, differs},
		"another key, both signed":       {key{Fingerprint: "1", Signed: true}, key{Fingerprint: "2", Signed: true}, matches},
		"the same key, no longer signed": {key{Fingerprint: "1", Signed: true}, key{Fingerprint: "1"}, differs},
		"the same key, signed unasked":   {key{Fingerprint: "1"}, key{Fingerprint: "1", Signed: true}, differs},
		"the same seal":                  {key{Seal: one}, key{Seal: one}, matches},
		"another seal":                   {key{Fingerprint: "1", Seal: one}, key{Seal: two}, differs},
		"another seal, maybe signed":     {key{Seal: one}, key{Seal: two}, unknown},
		"another seal, signed":           {key{Fingerprint: "1", Signed: true, Seal: one}, key{Seal: two}, unknown},
		"seals on different replies":     {key{Fingerprint: "1", Seal: one}, key{Seal: seal{"other", "two"}}, unknown},
	} {
		if got, why := compare(c.pinned, c.other); got != c.want {
			t.Errorf("%s: got %d (%s), want %d", name, got, why, c.want)
		}
	}
}

func TestHeldSignInsAreBounded(t *testing.T) {
	p := newPool(config.Pool{}, Options{Interval: time.Hour}, poolKeys{})
	p.master("a")
	p.master("b")
	for i, signIn := 0, make([]byte, maxSignIn); i < maxHeld/maxSignIn+100; i++ {
		id := fmt.Sprint("made-up", i)
		p.request(&report.Request{Master: "a", Kind: report.KindSignIn, Outcome: report.Accepted}, id, time.Now())
		p.admitted(&report.Admitted{Master: "a", SignIn: signIn, Time: time.Now()}, id, time.Now())
	}
	b := p.masters["b"]
	queued := slices.DeleteFunc(p.minions.Values(), func(m *minion) bool { return !slices.Contains(m.queuedAt, b) })
	if p.minions.Len() != maxHeld/(maxSignIn+minionCost) || len(b.proved) != maxProved || len(queued) != maxProved {
		t.Errorf("%d held, %d and %d queued", p.minions.Len(), len(b.proved), len(queued))
	}
}

func TestAFloodOfSignInsSparesAMinionInUse(t *testing.T) {
	p := newPool(config.Pool{}, Options{Interval: time.Hour}, poolKeys{})
	p.master("a")
	signIn := make([]byte, maxSignIn)
	admit := func(id string) {
		p.request(&report.Request{Master: "a", Kind: report.KindSignIn, Outcome: report.Accepted}, id, time.Now())
		p.admitted(&report.Admitted{Master: "a", SignIn: signIn, Time: time.Now()}, id, time.Now())
	}
	admit("busy")
	admit("idle")
	for i := range 3 * maxHeld / maxSignIn {
		if admit(fmt.Sprint("made-up", i)); i%1000 == 0 {
			p.request(&report.Request{Master: "a", Kind: report.KindEncrypted, Version: 3, Outcome: report.OK, Verified: true, Received: time.Now()}, "busy", time.Now())
		}
	}
	if !p.minions.Contains("busy") || p.minions.Contains("idle") {
		t.Errorf("busy is held: %t, and idle: %t", p.minions.Contains("busy"), p.minions.Contains("idle"))
	}
}

func TestABusyMinionsNextRequestIsProofAfterAChange(t *testing.T) {
	for name, change := range map[string]func(*pool){
		"new AES key": func(p *pool) { p.rekeyed(&report.Rekey{Master: "b"}) },
		"restart": func(p *pool) {
			p.health(&report.Health{Master: "b", State: report.Up, Previous: report.Down}, time.Now())
		},
	} {
		p, now := newPool(config.Pool{}, Options{Interval: time.Hour}, poolKeys{}), time.Now()
		p.master("a")
		b := p.master("b")
		asked := func() bool {
			p.request(&report.Request{Master: "a", Kind: report.KindEncrypted, Version: 3, Outcome: report.OK, Verified: true, Received: now}, "web", now)
			b.keyChecked = now
			q, due := p.next(b, now)
			if due {
				p.answered(b, q, report.Answer{Outcome: report.Accepted}, now)
			}
			return due
		}
		p.request(&report.Request{Master: "a", Kind: report.KindSignIn, Outcome: report.Accepted}, "web", now)
		p.admitted(&report.Admitted{Master: "a", SignIn: []byte("web"), Time: now}, "web", now)
		if !asked() || asked() {
			t.Fatal("the standby was not asked just once")
		}
		if change(p); !asked() {
			t.Errorf("the standby was not asked again after a %s", name)
		}
	}
}

// inheritedGrades is a proxy with one graded master, which panics if it is asked anything.
type inheritedGrades struct {
	Proxy
	grade report.Fitness
}

func (*inheritedGrades) Status() report.Status {
	return report.Status{Pools: []report.PoolStatus{{Name: "p", Masters: []report.MasterStatus{{Address: "a"}}}}}
}

func (g *inheritedGrades) SetFitness(_, _ string, grade report.Fitness) { g.grade = grade }

func TestTurnedOffItAsksAndHoldsNothing(t *testing.T) {
	c := New(Options{Pools: []config.Pool{{Name: "p"}}}, nil)
	c.Report(&report.Admitted{Pool: "p", SignIn: []byte("web")})
	c.Restore(nil)
	proxy := &inheritedGrades{grade: report.WrongKey}
	if err := c.Run(context.Background(), proxy, nil); err != nil || len(c.pools) != 0 || c.Survey().Enabled {
		t.Errorf("got %v, %+v", err, c.Survey())
	}
	if proxy.grade != report.Unchecked {
		t.Errorf("the master is still graded %v", proxy.grade)
	}
}

func TestAcceptingAKeyIsNoticedWhereSubscribersGiveNoID(t *testing.T) {
	for subscribers, want := range []string{"not=[web]", "accepted=1"} {
		scenario(t, want, func(f *fleet) {
			f.start(nil)
			f.join("web")
			f.change(func() { f.members["web"], f.subscribers = false, subscribers })
			f.wait(2 * time.Second)
			f.change(func() { f.b.keys["web"] = report.Accepted })
			f.wait(3 * retryPending)
			f.expect("b", []report.Fitness{report.Unfit, report.Fit}[subscribers], want)
		})
	}
}
