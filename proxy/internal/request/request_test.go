package request

import (
	"net/netip"
	"testing"
	"time"

	"github.com/saltweir/saltweir/proxy/internal/listen"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/route"
)

func TestWhichMastersMayReadARequest(t *testing.T) {
	moved := time.Unix(1000, 0)
	who := minionOf("web", 3, netip.Addr{})
	keys := keyHolders{minions: map[minion]heldKey{}}
	keys.accepted(who, "a", true, moved.Add(-time.Hour))
	keys.accepted(who, "b", true, moved)
	keys.accepted(who, "b", false, moved.Add(time.Second))
	for _, test := range []struct {
		after        time.Duration
		unable, want string
	}{
		{-time.Second, "", "a b"}, {time.Second, "", "b a"}, {time.Hour, "", "b "},
		{-time.Second, "b", "a "}, {time.Second, "b", "a "}, {time.Hour, "b", " "},
	} {
		if first, second := keys.get(who).readers(moved.Add(test.after), test.unable); first+" "+second != test.want {
			t.Errorf("%+v: got %q and %q", test, first, second)
		}
	}
	keys.accepted(who, "c", true, moved.Add(2*time.Second))
	if first, second := keys.get(who).readers(moved.Add(-time.Second), ""); first != "a" || second != "b" {
		t.Errorf("after a further move, got %q and %q", first, second)
	}
	if keys.get(minionOf("web", 2, netip.Addr{})).tenures != nil || keys.get(minionOf("web", 3, netip.IPv6Loopback())).tenures != nil {
		t.Error("an id counts before protocol 3, or from another address")
	}
	if keys.forget(moved.Add(forgetTime + time.Minute)); len(keys.minions) != 0 {
		t.Error("a minion is remembered for ever")
	}
}

func TestARequestThatHasWaitedLongOutlastsADyingMaster(t *testing.T) {
	r := &request{}
	r.Received = time.Unix(1000, 0)
	death := r.Received.Add(time.Minute)
	for sends := 1; sends <= 2*maxSends; sends++ {
		if r.exhausted(sends, death.Add(time.Duration(sends)*time.Millisecond)) {
			t.Fatalf("it is given up after %d sends in as many milliseconds", sends)
		}
	}
	if later := death.Add(2 * dyingTime); r.exhausted(maxSends-1, later) || !r.exhausted(maxSends, later) {
		t.Error("one that goes on losing its connections is not given up at just maxSends")
	}
}

func TestWhatLooksLikeATransfer(t *testing.T) {
	const small, pushed, served = 500, 256<<10 + 700, 1<<20 + 100
	for name, test := range map[string]struct {
		sizes    [][2]int // of requests and replies
		underWay bool
	}{
		"a download":          {[][2]int{{small, small}, {small, served}}, true},
		"one that has ended":  {[][2]int{{small, served}, {small, 300_000}}, false},
		"a long list":         {[][2]int{{small, 1_100_000}}, false},
		"a push":              {[][2]int{{pushed, small}, {pushed, small}}, true},
		"one that is whole":   {[][2]int{{pushed, small}, {100_000, small}}, false},
		"a daemon's requests": {[][2]int{{small, small}, {pushed, small}}, false},
	} {
		var x transfer
		for _, size := range test.sizes {
			x.answered(&master.Master{}, size[0], size[1])
		}
		if x.underWay() != test.underWay {
			t.Errorf("%s: under way is not %v", name, test.underWay)
		}
	}
}

func TestWhenAConnectionStaysWithAMasterThatThePoolHasLeft(t *testing.T) {
	old, next := &master.Master{}, &master.Master{}
	for name, test := range map[string]struct {
		old             route.Member
		transfer, stays bool
	}{
		"idle":                      {old: route.Member{Live: true}},
		"just after a job":          {old: route.Member{Live: true, Grace: time.Now().Add(time.Hour)}, stays: true},
		"in a transfer":             {old: route.Member{Live: true}, transfer: true, stays: true},
		"which is down":             {transfer: true},
		"which has been down since": {old: route.Member{Live: true, Falls: 1}, transfer: true},
	} {
		c := &client{peer: &listen.Peer{}, channel: &channel{pinned: old}}
		if test.old.Master = old; test.transfer {
			c.transfer = transfer{master: old, at: time.Now()}
		}
		table := &route.Table{Members: []route.Member{test.old, {Master: next, Live: true}}, Serving: []*master.Master{next}}
		if got := c.choose(table, "web"); got == old != test.stays || got == nil {
			t.Errorf("%s: stays is not %v", name, test.stays)
		}
	}
}
