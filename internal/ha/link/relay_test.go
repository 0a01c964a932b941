package link

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/report"
)

func TestLanding(t *testing.T) {
	// Each word is two and a half seconds: the active master, its subscribers, and ! while they are landing.
	for _, story := range []string{
		"a0 a5 a9 a9 a3 a3",
		"a9 b0! b4! b8! b9 b9",
		"a9 b9! b9! b9",
		"a9 a0 b0! b8! b8! b8! b8! b8! b8! b8 b8 a8! a8! a8",
		"a9 -0! -0! -0! -0! -0! -0! -0! a0! a9! a9",
	} {
		all, now := landings{}, time.Now()
		for i, word := range strings.Fields(story) {
			pool := report.PoolStatus{Name: "tcp", Transport: config.TCP, Subscribers: int(word[1] - '0')}
			pool.Masters = []report.MasterStatus{{Address: word[:1], Active: word[0] != '-'}}
			other := pool
			other.Name, other.Transport = "zeromq", config.ZeroMQ
			now = now.Add(2500 * time.Millisecond)
			if got := all.follow(report.Status{Pools: []report.PoolStatus{pool, other}}, now); got["tcp"] != strings.HasSuffix(word, "!") || got["zeromq"] {
				t.Errorf("%q: at word %d it is %v", story, i, got)
			}
		}
	}
}

func TestEachShardServesAndNoLaneRelays(t *testing.T) {
	masters := []report.MasterStatus{{Address: "1", Active: true}, {Address: "2", Active: true}, {Address: "3"}}
	for policy, want := range map[string]string{
		config.Spread: "true true true 2, true true true 2, true false false 2, ",
		config.Lane:   "false false false 0, false false false 0, false false false 0, ",
	} {
		status := report.Status{Pools: []report.PoolStatus{{Name: "p", Policy: policy, Masters: masters}}}
		p, got := makePlan(map[string]config.Link{"p": {}}, status, map[string]bool{"p": true}, 0), ""
		for _, m := range masters {
			role := p.masters[m.Address].role
			got += fmt.Sprint(role.Relays, role.Serves, role.Landing, role.Servers, ", ")
		}
		if got != want {
			t.Errorf("%s: the roles are %s; want %s", policy, got, want)
		}
	}
}

func TestAnyMasterNeedsEachLiveOneToRelayWithTheActive(t *testing.T) {
	for _, c := range []struct {
		activeHears, standbyHears []string
		standby                   report.State
		want                      bool
	}{
		{[]string{b}, []string{a}, report.Up, true},
		{[]string{}, []string{a}, report.Up, false},
		{[]string{b}, []string{}, report.Up, false},
		{[]string{}, nil, report.Down, true},
		{nil, nil, report.Down, false},
	} {
		masters := map[string]*master{a: {heard: c.activeHears}, b: {heard: c.standbyHears}}
		for _, m := range masters {
			m.want.role = engine.Role{Relays: true}
			m.session.Store(&session{})
		}
		l := New(nil)
		l.masters.Store(&masters)
		pool := report.PoolStatus{Masters: []report.MasterStatus{{Address: a, State: report.Up, Active: true}, {Address: b, State: c.standby}}}
		if got := l.Describe(report.Status{Pools: []report.PoolStatus{pool}}).Pools[0].AnyMaster; got != c.want {
			t.Errorf("%+v: any_master is %v", c, got)
		}
	}
}
