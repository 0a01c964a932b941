package keyshare_test

import (
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/ha/link/keyshare"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func statusOf(active string, minions int, masters ...string) report.Status {
	pool := report.PoolStatus{Name: "default", Policy: config.Failover, Subscribers: minions}
	for _, name := range masters {
		pool.Masters = append(pool.Masters, report.MasterStatus{Address: name, State: report.Up, Active: name == active})
	}
	return report.Status{Pools: []report.PoolStatus{pool}}
}

// pair is an active master "a" and a standby "b", whose engines do as they are told.
type pair struct {
	*keyshare.Book
	status report.Status
	said   map[string]*engine.SharedKeys
	now    time.Time
}

func (p *pair) run(seconds int, masters ...string) {
	for range seconds {
		p.now = p.now.Add(time.Second)
		p.Follow(p.status, p.now)
		for _, name := range masters {
			var said *engine.SharedKeys
			if p.said[name] != nil {
				if order := p.Order(name, p.now); order != nil {
					p.said[name].Epoch = max(p.said[name].Epoch, order.Epoch)
				}
				said = new(*p.said[name])
			}
			p.Polled(name, said, p.now)
		}
	}
}

func TestWhatIsSaidOfAStandby(t *testing.T) {
	both := func(change func(*pair)) func(*pair) { return func(p *pair) { change(p); p.run(5, "a", "b") } }
	behind := func(seconds float64, before func(*pair)) func(*pair) {
		return both(func(p *pair) { before(p); p.said["b"].SessionsBehind = &seconds })
	}
	for name, row := range map[string]struct {
		spoil  func(*pair)
		shares bool
		state  report.SharedKeys
		reason string
	}{
		"all is well":          {func(*pair) {}, true, report.KeysHeld, ""},
		"the active one died":  {func(p *pair) { p.Unlinked("a"); p.run(600, "b") }, true, report.KeysHeld, ""},
		"it gave keys unheard": {func(p *pair) { p.Unlinked("a"); p.run(5, "b"); p.Authed("a", p.now) }, false, report.KeysMissing, "active master's link"},
		"its own link is down": {func(p *pair) { p.Unlinked("b") }, false, report.KeysMissing, "its link is down"},
		"another key":          {both(func(p *pair) { p.said["a"].Generation = "new" }), false, report.KeysJoining, "has yet"},
		"older than saltweir":  {behind(9, func(*pair) {}), false, report.KeysJoining, "has yet"},
		"older than an auth":   {behind(9, func(p *pair) { p.run(60, "a", "b"); p.Authed("a", p.now) }), false, report.KeysJoining, "has yet"},
		"behind with no auth":  {behind(9, func(p *pair) { p.run(60, "a", "b") }), true, report.KeysHeld, ""},
		"no session keys":      {both(func(p *pair) { p.said["b"].SessionsBehind = nil }), false, report.KeysJoining, "has yet"},
		"not set to":           {both(func(p *pair) { p.said["b"] = nil }), false, report.KeysMissing, "does not have saltweir:share_keys"},
		"nobody is":            {both(func(p *pair) { clear(p.said) }), false, report.KeysOff, ""},
		"another Salt":         {both(func(p *pair) { p.said["b"] = &engine.SharedKeys{Problem: "odd\n"} }), false, report.KeysMissing, `odd\n`},
		"an absurd serial":     {both(func(p *pair) { p.said["b"].Epoch = 1 << 40 }), false, report.KeysMissing, "out of range"},
		"spread":               {both(func(p *pair) { p.status.Pools[0].Policy = config.Spread }), false, report.KeysMissing, "policy is spread"},
		"two pools": {both(func(p *pair) {
			p.status.Pools = append(p.status.Pools, statusOf("b", 1, "b").Pools...)
			p.status.Pools[1].Name = "other"
		}), false, report.KeysMissing, "another pool"},
		"a problem that lasts": {func(p *pair) {
			p.said["b"].Generation, p.said["b"].Problem = "own", "it differs"
			p.run(100, "a", "b")
		}, false, report.KeysMissing, "it differs"},
	} {
		p := &pair{keyshare.New(), statusOf("a", 1, "a", "b"), map[string]*engine.SharedKeys{
			"a": {Generation: "one"}, "b": {Generation: "one", SessionsBehind: new(0.1)},
		}, start}
		p.run(5, "a", "b")
		row.spoil(p)
		state, reason := p.State("b", p.now)
		if shares := p.Shares("a", "b"); shares != row.shares || state != row.state || !strings.Contains(reason, row.reason) {
			t.Errorf("%s: shares is %v, and the state %s: %q", name, shares, state, reason)
		}
		if (name == "spread" || name == "two pools") && (p.Order("a", p.now) != nil || p.Order("b", p.now) != nil) {
			t.Errorf("%s: a master is told to share keys", name)
		}
	}
}

// Requests that are lost with the old master just then would be answered bad load, and their minions would auth.
func TestAPublishThatIsReportedBeforeItsFailoverDoesNotEndTheSharing(t *testing.T) {
	p := &pair{keyshare.New(), statusOf("a", 1, "a", "b"), map[string]*engine.SharedKeys{
		"a": {Generation: "one"}, "b": {Generation: "one", SessionsBehind: new(0.1)},
	}, start}
	p.run(5, "a", "b")
	for _, step := range []struct {
		name   string
		happen func()
		shares bool
	}{
		{"b's publish", func() { p.Delivered("b", p.now) }, true},
		{"its second", func() { p.Delivered("b", p.now) }, true},
		{"the failover", func() { p.Follow(statusOf("b", 1, "a", "b"), p.now) }, true},
		{"a move back", func() { p.Follow(p.status, p.now) }, false},
		{"a publish of b's that may be too low", func() { p.Delivered("b", p.now) }, false},
		{"b's new epoch", func() { p.run(5, "a", "b"); p.Delivered("b", p.now) }, true},
		{"a's publish, after a move there and back that was missed", func() { p.Delivered("a", p.now) }, false},
	} {
		if step.happen(); p.Shares("a", "b") != step.shares {
			t.Errorf("after %s, Shares is not %v", step.name, step.shares)
		}
	}
}
