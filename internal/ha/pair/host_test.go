package pair

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/notify"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

var seventh = progress{"x": {"a": {Last: report.Mark{Digest: 7}}}}

// fakeProxy has pool x on every address, and pool "own" on one that is not shared.
type fakeProxy struct{ calls []string }

func (*fakeProxy) Status() report.Status {
	x, own := pool("x", "a*", "b"), pool("own", "c*", "d")
	x.Listen, own.Listen = "0.0.0.0", "192.0.2.21"
	return report.Status{Pools: []report.PoolStatus{x, own}}
}

func (*fakeProxy) Progress(string) map[string]report.Progress { return seventh["x"] }
func (*fakeProxy) HoldPublishes(string, time.Time)            {}
func (p *fakeProxy) StandBy(pool string, _ []string)          { p.calls = append(p.calls, "stand by "+pool) }

func (p *fakeProxy) TakeOver(pool string, theirs map[string]report.Progress, heard time.Time) {
	p.calls = append(p.calls, fmt.Sprint("take over ", pool, " ", theirs["a"].Last.Digest, " ", time.Since(heard)))
}

func (p *fakeProxy) expect(pool string, minions int) {
	p.calls = append(p.calls, fmt.Sprint("expect ", pool, " ", minions))
}

func newHost(t *testing.T) (*Host, *fakeProxy) {
	log, proxy, minions := slog.New(slog.DiscardHandler), &fakeProxy{}, roster.New(roster.Options{MaxMinions: 10}, nil)
	alerts, err := notify.New(config.Alerts{}, t.TempDir(), log)
	if err != nil {
		t.Fatal(err)
	}
	return &Host{Parts: Parts{proxy, minions, readiness.New(readiness.Options{}, nil), findings.New(minions), alerts, log, proxy.expect}}, proxy
}

func as(role findings.Role, holder string, address netip.Addr) word {
	return word{Pair: findings.Pair{Role: role, Holder: holder, Peer: "weir2", PeerHeard: true, Addresses: []netip.Addr{address}}}
}

func TestATakeoverTrustsOnlyALateWordOfTheHolder(t *testing.T) {
	for age, want := range map[time.Duration]string{4 * time.Second: "7 4s", time.Minute: "0 0s"} {
		synctest.Test(t, func(t *testing.T) {
			h, proxy := newHost(t)
			h.hear(as(findings.Passive, "weir2", shared))
			w := as(findings.Holder, "", shared)
			w.Progress, w.Age = seventh, age
			h.hear(w)
			h.hear(w)
			if got := strings.Join(proxy.calls, ", "); got != "stand by x, take over x "+want {
				t.Errorf("a word of %v ago: %s", age, got)
			}
		})
	}
}

func TestOnlyAHostThatHasTheAddressNamesItsPublishes(t *testing.T) {
	for address, want := range map[netip.Addr]uint64{netip.MustParseAddr("127.0.0.1"): 7, shared: 0} {
		h, _ := newHost(t)
		h.hear(as(findings.Holder, "", address))
		h.Report(&report.Publish{})
		if got := h.Publishes(t.Context(), 0); got.Count != 1 || got.Pools["x"]["a"].Last.Digest != want {
			t.Errorf("with %v: %+v", address, got)
		}
	}
}

func TestTheHolderTakesNoRosterAndNoVerdict(t *testing.T) {
	for role, holder := range map[findings.Role]string{findings.Passive: "weir2", findings.Holder: ""} {
		h, _ := newHost(t)
		w := as(role, holder, shared)
		w.Peer.Verdict = findings.Verdict{Word: findings.Down, Tone: findings.Critical, Summary: "all is lost"}
		h.hear(w)
		h.adopt(adoption{Minions: Minions{Page: roster.Page{Minions: []roster.Minion{{ID: "web", Pool: "x"}, {ID: "db", Pool: "own"}}}}})
		got := fmt.Sprint(h.Roster.Counts().Known, " ", h.State().Verdict.Word)
		if want := map[findings.Role]string{findings.Passive: "1 down", findings.Holder: "0 safe"}[role]; got != want {
			t.Errorf("%s: got %q, want %q", role, got, want)
		}
	}
}

func TestAPassiveHostThatHearsNoHolderIsNotSafe(t *testing.T) {
	h, _ := newHost(t)
	if h.hear(as(findings.Passive, "", shared)); h.State().Verdict.Word != findings.AtRisk {
		t.Errorf("%+v", h.State().Verdict)
	}
}

func TestTheHoldersMinionsAreExpectedOnceItIsSilentAndAtTheTakeover(t *testing.T) {
	h, proxy := newHost(t)
	w := as(findings.Passive, "weir2", shared)
	w.Peer.Verdict.Fleet = []findings.Fleet{{Pool: "x", Served: 9}, {Pool: "own", Served: 3}}
	for _, age := range []time.Duration{0, time.Second, 2 * time.Second, 3 * time.Second} {
		w.Progress, w.Age = seventh, age
		h.hear(w)
	}
	h.hear(as(findings.Holder, "", shared))
	got := strings.ReplaceAll(strings.Join(proxy.calls, ", "), "stand by x", "-")
	if !strings.HasPrefix(got, "-, -, -, expect x 9, -, take over") || !strings.HasSuffix(got, "expect x 9") {
		t.Error(got)
	}
}

func TestTheHolderSaysThatTheOtherHostWouldNotTakeOver(t *testing.T) {
	h, _ := newHost(t)
	w := as(findings.Holder, "", shared)
	w.Pair.PeerUnready = true
	if h.hear(w); !strings.Contains(h.State().Verdict.Summary, "weir2, is not fit") {
		t.Errorf("%+v", h.State().Verdict)
	}
}

func TestAMoveWaitsUntilTheOtherHostHasAskedAgain(t *testing.T) {
	for asks, want := range map[bool]time.Duration{true: leastSettle, false: mostSettle} {
		synctest.Test(t, func(t *testing.T) {
			h, _ := newHost(t)
			h.hear(as(findings.Holder, "", netip.MustParseAddr("127.0.0.1")))
			if asks {
				go func() { time.Sleep(time.Millisecond); h.Publishes(t.Context(), 0) }()
			}
			began := time.Now()
			if err := h.leave(t.Context(), "root"); err != nil || time.Since(began) != want {
				t.Errorf("it took %v, not %v: %v", time.Since(began), want, err)
			}
		})
	}
}

// peerWith answers a follower with one minion on the shared address, and with an error for its State.
type peerWith struct {
	Peer
	err error
}

func (p peerWith) PairState(context.Context) (State, error) { return State{}, p.err }
func (peerWith) Origin() (host, url string)                 { return "weir2", "" }

func (peerWith) Connections(context.Context) (Listing, error) {
	return Listing{[]Port{{"x", at("192.0.2.10:4505"), []netip.AddrPort{at("192.0.2.31:1")}}}}, nil
}

func TestAHolderThatDiesBetweenTwoQuestionsIsNotTakenForAnOldOne(t *testing.T) {
	for err, kept := range map[error]bool{errors.New("refused"): true, errors.ErrUnsupported: false} {
		f := Follower{StateDir: t.TempDir(), Peer: peerWith{err: err}, Log: slog.New(slog.DiscardHandler), ledger: newLedger([]netip.Addr{shared})}
		f.heard = heard{state: State{Role: findings.Holder, Alerts: notify.Sent{"hook": nil}}, at: time.Now()}
		if _, _ = f.readPeer(t.Context()); !f.heard.holds() || (f.heard.state.Alerts != nil) != kept {
			t.Errorf("after %q: %+v", err, f.heard)
		}
	}
}

func TestWhatHindersAMove(t *testing.T) {
	status := func(masters string) report.Status {
		p := pool("x", strings.Fields(masters)...)
		p.Listen = shared.String()
		return report.Status{Pools: []report.PoolStatus{p}}
	}
	for _, c := range []struct {
		own, peer         bool
		here, there, want string
	}{
		{true, true, "a* bd", "a* bd", "<nil>"},
		{true, true, "a-", "a*", "<nil>"},
		{false, true, "a*", "a*", "on this host"},
		{true, false, "a*", "a*", "on the other host"},
		{true, true, "a*", "a-", "no live master"},
		{true, true, "a* b", "a b*", "active master and drains"},
		{true, true, "a* bd", "a* b", "active master and drains"},
	} {
		err := hindrance(State{Managed: c.own}, State{Managed: c.peer}, status(c.here), status(c.there), []netip.Addr{shared})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestACheckByHandIsNotKeepalived(t *testing.T) {
	var s streak
	start := time.Now()
	for _, c := range []struct {
		second int
		steady bool
	}{{0, false}, {10, false}, {11, false}, {13, true}, {14, true}, {20, false}} {
		now := start.Add(time.Duration(c.second) * time.Second)
		if s.add(now); s.steady(now) != c.steady || s.steady(now.Add(time.Minute)) {
			t.Errorf("at %d s: %+v", c.second, s)
		}
	}
}
