package readiness

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/report"
)

const masterKey = "-----BEGIN PUBLIC KEY-----\nshared\n-----END PUBLIC KEY-----"

// linkScenario starts with a link that is still being dialled, and masters that would take back any key.
func linkScenario(t *testing.T, name string, play func(f *fleet)) {
	scenario(t, name, func(f *fleet) {
		key := envelope.Fingerprint([]byte(masterKey)).Body
		f.link, f.a.key, f.b.key, f.b.autoAccept = mirror.New(), key, key, true
		f.start(nil)
		play(f)
	})
}

func (f *fleet) greet(address string, change func(*engine.Hello)) {
	hello := engine.Hello{PublicKey: masterKey, PublishPort: 4505, Mirrors: mirror.Kinds()}
	if change != nil {
		change(&hello)
	}
	f.link.Linked(address, hello, time.Now())
}

// tell has an engine that has caught up say these keys for a few seconds.
func (f *fleet) tell(address string, keys ...engine.Key) {
	for range 3 {
		for _, m := range []string{"a", "b"} {
			poll := engine.Poll{KeysComplete: true, Sources: []engine.Source{{Peer: "a", Behind: new(0.0)}, {Peer: "b", Behind: new(0.0)}}}
			if m == address {
				poll.Keys = keys
			}
			f.link.Polled(m, poll, time.Now())
		}
		f.wait(time.Second)
	}
}

func (f *fleet) cut(address string) { f.link.Unlinked(address, errors.New("refused"), time.Now()) }

func (f *fleet) expectAsked(b int) {
	f.t.Helper()
	f.change(func() {
		if f.a.asked != 0 || f.b.asked != b {
			f.t.Errorf("a was sent %d sign-ins and b %d, want 0 and %d", f.a.asked, f.b.asked, b)
		}
	})
}

func (f *fleet) check() {
	if err := f.checker.CheckNow(context.Background(), ""); err != nil {
		f.t.Fatal(err)
	}
}

func web(state string) engine.Key { return engine.Key{ID: "web", State: state, Fingerprint: "web"} }

func TestARowComesFromTheEngine(t *testing.T) {
	for name, c := range map[string]struct {
		hello   func(*engine.Hello)
		key     engine.Key
		unseen  bool // the minion has not signed in since the start
		fitness report.Fitness
		want    string
	}{
		"accepted":                {key: web("accepted"), fitness: report.Fit, want: "key=true accepted=1"},
		"and not seen to sign in": {key: web("accepted"), unseen: true, fitness: report.Fit, want: "key=true accepted=1"},
		"missing":                 {fitness: report.Unfit, want: "not=[web] rejected=[]"},
		"pending":                 {key: web("pending"), fitness: report.Unfit, want: "not=[web] rejected=[]"},
		"rejected":                {key: web("rejected"), fitness: report.Unfit, want: "rejected=[web]"},
		"another key":             {key: engine.Key{ID: "web", State: "accepted", Fingerprint: "old"}, unseen: true, fitness: report.Unfit, want: "rejected=[web]"},
		"auto_accept":             {hello: func(h *engine.Hello) { h.AcceptsAny = true }, fitness: report.Fit, want: "accepted=1"},
		"too old":                 {hello: func(h *engine.Hello) { h.MinimumAuthVersion = 4 }, key: web("accepted"), fitness: report.Unfit, want: "not=[web]"},
		"SHA-1":                   {hello: func(h *engine.Hello) { h.FIPS = true }, key: web("accepted"), fitness: report.Unfit, want: "not=[web]"},
		"perhaps SHA-1":           {hello: func(h *engine.Hello) { h.FIPS = true }, key: web("accepted"), unseen: true, fitness: report.Unchecked, want: "unchecked=1"},
		"another port":            {hello: func(h *engine.Hello) { h.PublishPort = 4605 }, key: web("accepted"), fitness: report.Unfit, want: "accepted=1"},
		"another key pair":        {hello: func(h *engine.Hello) { h.PublicKey = "-\nother\n-" }, key: web("accepted"), fitness: report.Unfit, want: "key=false"},
	} {
		linkScenario(t, name, func(f *fleet) {
			if f.change(func() { f.members["web"] = true }); !c.unseen {
				f.join("web")
			}
			f.greet("a", nil)
			f.greet("b", c.hello)
			f.tell("a", web("accepted"))
			f.check()
			f.tell("b", c.key)
			f.expect("b", c.fitness, c.want)
			f.expectAsked(0)
		})
	}
}

func TestTheLinkAndSignIns(t *testing.T) {
	warm := func(f *fleet) {
		f.greet("a", nil)
		f.greet("b", nil)
		f.settle("web")
		f.tell("a", web("accepted"))
		f.tell("b", web("accepted"))
	}
	linkScenario(t, "a standby that falls behind is fit, but not ready", func(f *fleet) {
		warm(f)
		f.wait(10 * time.Second)
		if s := f.checker.Survey().Standbys[0]; s.Ready || !s.Unfit() || !s.Exact || *s.BehindSeconds < 10 || f.fitness["b"] != report.Fit {
			f.t.Errorf("got %+v", s)
		}
	})
	linkScenario(t, "a standby that mirrors less is not ready", func(f *fleet) {
		warm(f)
		f.greet("b", func(h *engine.Hello) { h.Mirrors = nil })
		f.tell("b", web("accepted"))
		if s := f.checker.Survey().Standbys[0]; s.Ready || !s.Unfit() || !*s.CaughtUp {
			f.t.Errorf("got %+v", s)
		}
	})
	for _, wrong := range []string{"a", "b"} {
		linkScenario(t, "a wrong key from the engine of "+wrong+" is not pinned, and bars nobody", func(f *fleet) {
			warm(f)
			f.greet(wrong, func(h *engine.Hello) { h.PublicKey = "-\nother\n-" })
			f.tell(wrong, web("accepted"))
			f.request("web", 3, 0)
			f.tell(wrong)
			f.expect("b", map[string]report.Fitness{"a": report.Fit, "b": report.Unfit}[wrong], "accepted=1")
			f.checker.in("p", func(p *pool) {
				if p.keys.Pinned.Fingerprint != f.a.key {
					f.t.Errorf("pinned %+v", p.keys)
				}
			})
		})
	}
	linkScenario(t, "a minion that the serving engine does not list is unchecked", func(f *fleet) {
		f.greet("a", nil)
		f.greet("b", nil)
		f.settle("web")
		f.tell("a")
		f.expect("b", report.Unchecked, "accepted=0 unchecked=1")
	})
	linkScenario(t, "a deleted minion needs no standby, and is no fault of the active master", func(f *fleet) {
		warm(f)
		f.tell("a", web(""))
		f.tell("b", web(""))
		f.expect("b", report.Fit, "accepted=0 unchecked=0 not=[]")
		if active := f.checker.Survey().Actives[0]; len(active.NotAccepted) > 0 {
			f.t.Errorf("got %+v", active)
		}
	})
	linkScenario(t, "a master that takes over without a key is known to lack it", func(f *fleet) {
		warm(f)
		f.tell("b", web(""))
		f.change(func() { f.active = "b" })
		f.tell("b")
		if active := f.checker.Survey().Actives[0]; len(active.NotAccepted) != 1 {
			f.t.Errorf("got %+v", active)
		}
	})
	linkScenario(t, "sign-ins are used once the link stays down", func(f *fleet) {
		warm(f)
		f.cut("b")
		f.request("web", 3, 0)
		f.expectAsked(0)
		f.wait(linkGrace)
		f.request("web", 3, 0)
		f.expectAsked(1)
		f.check() // the active master's engine vouches for the key
		f.wait(3 * time.Second)
		f.expectAsked(2)
	})
	linkScenario(t, "a master that has been away gets the grace anew", func(f *fleet) {
		warm(f)
		f.cut("b")
		f.setDown("b", true)
		f.wait(time.Hour)
		f.setDown("b", false)
		f.request("web", 3, 0)
		f.expectAsked(0)
	})
	linkScenario(t, "a key that was seen deleted is never sent", func(f *fleet) {
		warm(f)
		f.tell("b", web(""))
		f.cut("a")
		f.cut("b")
		f.wait(linkGrace)
		f.request("web", 3, 0)
		f.check()
		f.wait(time.Minute)
		f.expectAsked(0)
	})
}
