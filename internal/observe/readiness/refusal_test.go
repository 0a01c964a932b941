package readiness

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

// refuse has minions sign in twice, and make no request.
func (f *fleet) refuse(ids ...string) {
	for range 2 {
		for _, id := range ids {
			f.signIn(id)
		}
		f.wait(signInsApart)
	}
	f.wait(requestWithin)
}

func TestLeavingAKeyThatMinionsRefuse(t *testing.T) {
	rebuilt := func(f *fleet, ids ...string) {
		f.start(nil)
		for _, id := range ids {
			f.settle(id)
		}
		f.restart("a", func() { f.a.key = "rebuilt" })
	}
	scenario(t, "at a first start, and not back again at once if the other is refused too", func(f *fleet) {
		f.a.key, f.b.autoAccept = "wrong", true
		f.start(nil)
		f.join("web", "db")
		f.wait(time.Minute)
		f.expect("a", report.Fit, "not listed") // one sign-in is all that a job for another minion causes
		f.refuse("web")
		f.expect("a", report.Fit, "not listed")
		f.refuse("db")
		f.expect("a", report.WrongKey, "not listed")
		f.change(func() { f.active = "b" })
		f.refuse("web", "db")
		f.expect("a", report.Unfit, "key=false")
		f.expect("b", report.Unfit, "not listed")
		f.wait(doubtFor)
		f.expect("b", report.WrongKey, "not listed")
	})
	scenario(t, "a rebuilt master, though a new minion takes its key", func(f *fleet) {
		rebuilt(f, "web", "db")
		f.settle("newcomer")
		f.refuse("web", "db")
		f.expect("a", report.WrongKey, "not listed")
	})
	scenario(t, "a rebuilt master that has no minions' keys either", func(f *fleet) {
		rebuilt(f, "web")
		f.change(func() { clear(f.a.keys) })
		f.refuse("web")
		f.expect("a", report.WrongKey, "not listed")
	})

	for name, play := range map[string]func(f *fleet){
		"with no other master": func(f *fleet) { rebuilt(f, "web"); f.setDown("b", true); f.refuse("web") },
		"for the same key":     func(f *fleet) { f.start(nil); f.join("web"); f.refuse("web") },
		"for a few stragglers after a change of key": func(f *fleet) {
			rebuilt(f, "web", "db", "mail")
			f.refuse("web")
		},
		"for new minions that wait to be accepted": func(f *fleet) { f.b.key = "own"; f.start(nil); f.refuse("web", "db") },
		"once they have made a request": func(f *fleet) {
			rebuilt(f, "web")
			f.settle("web")
			f.refuse("web")
		},
		"for a key that they were seen to use before saltweir's restart": func(f *fleet) {
			f.b.key = "own"
			f.start(nil)
			f.settle("web")
			f.stop()
			f.start(saved(f.t, f.checker))
			f.refuse("web")
		},
		"for one broken minion among idle ones that saltweir has yet to know": func(f *fleet) {
			f.b.key, f.subscribers = "own", 5
			f.start(nil)
			f.join("broken")
			f.refuse("broken")
		},
	} {
		scenario(t, "not "+name, func(f *fleet) {
			play(f)
			f.change(func() {
				if f.fitness["a"] == report.WrongKey {
					f.t.Error("the active master is barred")
				}
			})
		})
	}
}

func TestCheckNow(t *testing.T) {
	check := func(f *fleet) {
		if err := f.checker.CheckNow(f.t.Context(), ""); err != nil || !f.checker.Survey().Checking {
			f.t.Fatalf("%v, %+v", err, f.checker.Survey())
		}
		if f.wait(10 * time.Second); f.checker.Survey().Checking {
			f.t.Error("the check does not end")
		}
	}
	scenario(t, "finds a key deleted on the standby, and dates what it knows", func(f *fleet) {
		f.b.keys["web"], f.b.keys["db"] = report.Accepted, report.Accepted
		f.start(nil)
		joined := time.Now()
		f.join("web", "db")
		f.change(func() { delete(f.b.keys, "db") })
		f.wait(time.Hour)
		if s := f.checker.Survey().Standbys[0]; !s.Ready || s.OldestCheck.Sub(joined).Abs() > time.Second {
			f.t.Errorf("before: %+v", s)
		}
		check(f)
		f.expect("b", report.Unfit, "accepted=1 unchecked=0 not=[db]")
		if s := f.checker.Survey().Standbys[0]; time.Since(s.OldestCheck) > 10*time.Second {
			f.t.Errorf("after: %+v", s)
		}
	})
	for name, connected := range map[string]bool{"is connected": true, "has left": false} {
		scenario(t, "gives no deleted key to a standby when its minion "+name, func(f *fleet) {
			f.b.autoAccept = true
			f.start(nil)
			f.join("web")
			f.wait(time.Minute)
			f.deleteWeb()
			f.change(func() { f.members["web"] = connected })
			check(f)
			f.expect("b", report.Unchecked, "accepted=0 unchecked=1")
			if f.b.keys["web"] != "" || !connected && f.a.keys["web"] != "" {
				f.t.Errorf("the key is back: %v, %v", f.a.keys, f.b.keys)
			}
		})
	}
}
