package pair

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

var (
	at     = netip.MustParseAddrPort
	shared = netip.MustParseAddr("192.0.2.10")
)

// pool describes each master as its address and then its marks: * active, - down, d drained, s switched.
func pool(name string, masters ...string) report.PoolStatus {
	p := report.PoolStatus{Name: name, Policy: config.Failover}
	for _, text := range masters {
		has := func(mark string) bool { return strings.Contains(text[1:], mark) }
		m := report.MasterStatus{Address: text[:1], State: report.Up, Active: has("*"), Drained: has("d"), Switched: has("s")}
		if has("-") {
			m.State = report.Down
		}
		p.Masters, p.Ready = append(p.Masters, m), p.Ready || m.Active
	}
	return p
}

type fake struct {
	Saltweir
	pools []report.PoolStatus
	dead  bool
	hung  bool
}

func with(pools ...report.PoolStatus) Saltweir { return fake{pools: pools} }

func (f fake) Status(ctx context.Context) (report.Status, error) {
	switch {
	case f.dead:
		return report.Status{}, errors.New("refused")
	case f.hung:
		<-ctx.Done()
		return report.Status{}, ctx.Err()
	}
	return report.Status{Pools: f.pools}, nil
}

func TestCheck(t *testing.T) {
	up, down, dead, hung := with(pool("x", "a*")), with(pool("x", "a-")), fake{dead: true}, fake{hung: true}
	for name, c := range map[string]struct {
		own  []Saltweir
		peer Saltweir
		fit  bool
	}{
		"well":                            {[]Saltweir{up}, hung, true},
		"dead":                            {[]Saltweir{dead, dead}, dead, false},
		"hung":                            {[]Saltweir{hung, hung}, up, false},
		"no socket":                       {[]Saltweir{dead, up}, up, true},
		"admin port crowded":              {[]Saltweir{up, hung}, up, true},
		"only the peer has a master":      {[]Saltweir{down}, up, false},
		"all masters down":                {[]Saltweir{down}, down, true},
		"no master, and a silent peer":    {[]Saltweir{down}, hung, true},
		"no master, and no peer":          {[]Saltweir{down}, nil, true},
		"the peer's master is drained":    {[]Saltweir{with(pool("x", "ad"))}, up, true},
		"each lacks another pool":         {[]Saltweir{with(pool("x", "a-"), pool("y", "b*"))}, with(pool("x", "a*"), pool("y", "b-")), true},
		"the peer lacks fewer pools":      {[]Saltweir{with(pool("x", "a-"), pool("y", "b-"))}, with(pool("x", "a*"), pool("y", "b-")), false},
		"the peer has not our other pool": {[]Saltweir{with(pool("x", "a-"), pool("y", "b*"))}, up, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			if v := Check(t.Context(), c.own, c.peer); v.Fit != c.fit || v.Reason == "" {
				t.Errorf("%s: %+v", name, v)
			}
			if took := time.Since(began); took > 3*time.Second {
				t.Errorf("%s: took %v of simulated time, and keepalived.conf counts on 3 s", name, took)
			}
		})
	}
}

func TestHostsNeverBothGiveWay(t *testing.T) {
	var all []report.Status
	states := [][]string{{"a*", "b"}, {"a-", "b*"}, {"a-", "b-"}, {"ad", "b-"}}
	for _, x := range states {
		for _, y := range states {
			all = append(all, report.Status{Pools: []report.PoolStatus{pool("x", x...), pool("y", y...)}})
		}
	}
	for _, left := range all {
		for _, right := range all {
			if !compare(left, right).Fit && !compare(right, left).Fit {
				t.Errorf("%+v and %+v", left, right)
			}
		}
	}
}

func TestOrders(t *testing.T) {
	for _, c := range []struct {
		decide            func(own, holder report.PoolStatus) []order
		own, holder, want string
	}{
		{toMatch, "a* b", "a* b", ""},
		{toMatch, "a* b", "a b*", "switch b"},
		{toMatch, "a* bs", "a b*", ""},
		{toMatch, "a* b-", "a b*", ""},
		{toMatch, "a* b", "a*s b", "switch a"},
		{toMatch, "a* b", "ad b*", "switch b, drain a"},
		{toMatch, "a* b", "a*d b", "drain a"},
		{toMatch, "ad b*", "a* bd", "enable a, drain b"},
		{toMatch, "a*", "a c*", ""},
		{toRelease, "a b*s", "a b*", "enable b"},
		{toRelease, "a b*s", "a b*s", ""},
		{toRelease, "a*s b", "a b*", ""},
	} {
		var got []string
		for _, o := range c.decide(pool("x", strings.Fields(c.own)...), pool("x", strings.Fields(c.holder)...)) {
			got = append(got, fmt.Sprint(o.command, " ", o.Master))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("with %q here and %q there: %q, want %q", c.own, c.holder, got, c.want)
		}
	}
	lane := pool("x", "a*", "b")
	lane.Policy = config.Lane
	if orders := toMatch(lane, pool("x", "a", "b*")); len(orders) > 0 {
		t.Errorf("a lane got %v", orders)
	}
	patched := pool("x", "ad")
	if orders := toMatch(pool("x", "a*"), patched); !tells(patched) || len(orders) != 1 || !orders[0].Force || tells(pool("x", "a-")) {
		t.Errorf("the drain of a last master gave %v", orders)
	}
}

func listing(local string, peers ...string) Listing {
	port := Port{Pool: "x", Local: at(local)}
	for _, peer := range peers {
		port.Peers = append(port.Peers, at(peer))
	}
	return Listing{[]Port{port}}
}

func TestOnlyConnectionsOfTheSharedAddressAreTickled(t *testing.T) {
	other, now := netip.MustParseAddr("192.0.2.9"), time.Now()
	l := newLedger([]netip.Addr{shared, other})
	if l.note(listing("192.0.2.22:4505", "192.0.2.31:1"), now) {
		t.Error("the peer's own address was taken for a shared one")
	}
	l.note(listing("192.0.2.9:4505", "192.0.2.31:2"), now)
	l.note(listing("192.0.2.10:4505", "192.0.2.31:3", "127.0.0.1:4", "224.0.0.1:5", "255.255.255.255:6", "[2001:db8::31]:7"), now)
	if due, want := l.take(shared, now), []connection{{at("192.0.2.10:4505"), at("192.0.2.31:3")}}; !slices.Equal(due, want) {
		t.Errorf("got %v, want %v", due, want)
	}
	if due := l.take(netip.MustParseAddr("192.0.2.22"), now); len(due) > 0 {
		t.Errorf("got %v for the peer's own address", due)
	}
}

func TestWhenAConnectionIsTickled(t *testing.T) {
	start := time.Now()
	second := func(n int) time.Time { return start.Add(time.Duration(n) * time.Second) }
	for name, c := range map[string]struct {
		before func(*ledger)
		want   []int
	}{
		"the peer has long been silent": {func(*ledger) {}, []int{100, 103, 112, 130, 160, 220}},
		"it has just left the list":     {func(l *ledger) { l.note(Listing{}, second(2)) }, []int{100, 103, 112, 130, 160, 220}},
		"it left the list long ago":     {func(l *ledger) { l.note(Listing{}, second(20)) }, nil},
		"it leaves after a takeover":    {func(l *ledger) { l.take(shared, second(1)); l.note(Listing{}, second(20)) }, []int{100, 109, 127, 157, 217}},
		"the address comes back":        {func(l *ledger) { l.take(shared, second(99)); l.rewind(shared) }, []int{100, 103, 112, 130, 160, 220}},
	} {
		l := newLedger([]netip.Addr{shared})
		l.note(listing("192.0.2.10:4505", "192.0.2.31:1"), start)
		c.before(l)
		var got []int
		for n := 100; n < 1000; n++ {
			if len(l.take(shared, second(n))) > 0 {
				got = append(got, n)
			}
		}
		if !slices.Equal(got, c.want) || len(l.entries) > 0 {
			t.Errorf("%s: at %v, want %v; %d left", name, got, c.want, len(l.entries))
		}
	}
}

func TestSegment(t *testing.T) {
	for want, c := range map[string]connection{
		"11999c4000000000000000005012040079cf0000": {at("192.0.2.10:4505"), at("192.0.2.31:40000")},
		"11999c40000000000000000050120400a2460000": {at("[2001:db8::10]:4505"), at("[2001:db8::31]:40000")},
	} {
		if got := hex.EncodeToString(segment(c)); got != want {
			t.Errorf("%v: %s, want %s", c, got, want)
		}
	}
}

func TestConnectionsAreListedWhileOpen(t *testing.T) {
	var c Connections
	expect := func(want string) {
		t.Helper()
		if got, _ := json.Marshal(c.List()); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	event := func(open bool) *report.Connection {
		return &report.Connection{Pool: "x", Local: at("192.0.2.10:4505"), Peer: at("192.0.2.31:1"), Open: open}
	}
	c.Report(&report.Connection{Pool: "x", Peer: at("192.0.2.32:1"), Open: true}) // through a balancer
	c.Report(event(true))
	c.Report(event(true))
	c.Report(event(false))
	expect(`{"ports":[{"pool":"x","local":"192.0.2.10:4505","peers":["192.0.2.31:1"]}]}`)
	c.Report(event(false))
	expect(`{"ports":[]}`)
}

func TestSettings(t *testing.T) {
	if s, err := Load("../../../deploy/keepalived/pair.yaml"); err != nil || !slices.Equal(s.Addresses, []netip.Addr{shared}) || s.PeerAdmin != "192.0.2.22:4580" {
		t.Errorf("the shipped file gave %+v, %v", s, err)
	}
	const address = "addresses: 192.0.2.10\n"
	for text, want := range map[string]string{
		"":                                      "addresses is missing",
		"https://me:secret@192.0.2.22":          "not a YAML map",
		"addresses: [192.0.2.10/24]":            "no prefix length",
		"addresses: [0.0.0.0]":                  "two hosts can share",
		address:                                 "peer_admin is missing",
		address + "peer_admin: a:1\nkey_file:":  "not an absolute path",
		address + "peer: x":                     `line 2: unknown key "peer"`,
		address + "peer_admin: [secret]":        "line 2: peer_admin has the wrong shape",
		address + "admin: a:1\npeer_admin: a:1": "are the same",
		address + "peer_admin: https://me:secret@192.0.2.10:4580": "which moves",
		address + "peer_admin: 192.0.2.101:4580":                  "<nil>",
	} {
		if _, err := parse([]byte(text)); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
