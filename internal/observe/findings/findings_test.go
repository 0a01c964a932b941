package findings

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/offenders"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// scene starts as a healthy pool of two masters.
type scene struct {
	Facts
	*Watcher
	pool    *report.PoolStatus
	a, b    *report.MasterStatus
	standby *readiness.Standby
}

func newScene() *scene {
	s := &scene{Watcher: New(roster.New(roster.Options{MaxMinions: 3}, nil))}
	s.heal()
	return s
}

func (s *scene) heal() {
	s.Facts = Facts{
		Offenders: offenders.New().Top,
		Status: report.Status{Connections: 10, ConnectionLimit: 100, Pools: []report.PoolStatus{{
			Name: "p", Policy: config.Failover, Ready: true, Subscribers: 1,
			Masters: []report.MasterStatus{{Address: "a", Name: "a", State: report.Up, Active: true}, {Address: "b", Name: "b", State: report.Up}},
		}}},
		Standbys: []readiness.Standby{{Pool: "p", Address: "b", State: report.Up}},
	}
	s.pool, s.standby = &s.Status.Pools[0], &s.Standbys[0]
	s.a, s.b = &s.pool.Masters[0], &s.pool.Masters[1]
}

func (s *scene) signIn(id, key string, outcome report.Outcome) {
	e := &report.Request{
		Pool: "p", Kind: report.KindSignIn, MinionID: id, Outcome: outcome, Verified: outcome == report.Accepted,
		Received: time.Now(), Peer: netip.MustParseAddrPort("192.0.2.7:1"), Fingerprint: report.Fingerprint{Body: key},
	}
	s.roster.Report(e)
	s.Report(e)
}

func (s *scene) codes(t *testing.T, now time.Time) string {
	s.update(s.Facts, now)
	var codes []string
	for _, f := range s.Current() {
		if f.Message == "" || f.Remedy == "" || f.Severity == "" || f.Since.IsZero() || strings.Contains(f.Message+f.Remedy, "%!") {
			t.Errorf("incomplete: %+v", f)
		}
		codes = append(codes, string(f.Code))
	}
	return strings.Join(codes, " ")
}

func TestEachProblemIsFoundAndClears(t *testing.T) {
	fall := &report.Health{Time: time.Now(), Pool: "p", Master: "b", State: report.Down, Previous: report.Up}
	open := func(s *scene) {
		top := offenders.Top{Addresses: offenders.Rankings{ConnectionsOpen: []offenders.Offender{{Address: "192.0.2.7", Count: 150}}}}
		s.Offenders = func() offenders.Top { return top }
	}
	for name, c := range map[string]struct {
		spoil func(s *scene)
		want  string
	}{
		"healthy":           {func(*scene) {}, ""},
		"starting":          {func(s *scene) { s.pool.Ready, s.a.State, s.b.State = false, report.Unknown, report.Down }, "master_down"},
		"all down":          {func(s *scene) { s.pool.Ready, s.a.State, s.b.State = false, report.Down, report.Down }, "no_live_master"},
		"no address":        {func(s *scene) { s.pool.Ready, s.pool.Masters = false, nil }, "no_live_master"},
		"one master":        {func(s *scene) { s.pool.Masters = s.pool.Masters[:1] }, "no_standby"},
		"a lane of one":     {func(s *scene) { s.pool.Policy, s.pool.Masters = config.Lane, s.pool.Masters[:1] }, ""},
		"after a failover":  {func(s *scene) { s.a.State, s.a.Active, s.b.Active = report.Down, false, true }, "no_standby not_on_preferred_master"},
		"one name for both": {func(s *scene) { s.a.Active, s.b.Active, s.b.Name = false, true, "a" }, ""},
		"a third is down": {func(s *scene) {
			s.pool.Masters = append(s.pool.Masters, report.MasterStatus{Address: "c", State: report.Down})
		}, "master_down"},
		"degraded":   {func(s *scene) { s.a.State = report.Degraded }, "master_degraded"},
		"wrong port": {func(s *scene) { s.b.WrongPublishPort = "it says 4605" }, "wrong_publish_port"},
		"stale DNS": {func(s *scene) {
			s.pool.Names = []report.NameStatus{{Name: "salt", Error: "timeout"}, {Name: "fine", Addresses: []string{"a"}}}
		}, "stale_dns"},
		"certificate": {func(s *scene) { s.pool.Certificates = []report.Certificate{{NotAfter: time.Now().Add(time.Hour)}} }, "certificate_expiring"},
		"a rebuilt active master": {func(s *scene) {
			s.Actives = []readiness.Standby{{Pool: s.pool.Name, Address: s.a.Address, KeyMatches: new(false)}}
		}, "active_wrong_key"},
		"wrong key": {func(s *scene) { s.standby.KeyMatches, s.standby.Barred = new(false), true }, "standby_wrong_key no_standby"},
		"only a wrong key is left": {func(s *scene) {
			s.pool.Ready, s.a.State, s.standby.KeyMatches, s.standby.Barred = false, report.Down, new(false), true
		}, "no_live_master standby_wrong_key"},
		"rejects":    {func(s *scene) { s.standby.NotAccepted, s.standby.Rejected = []string{"db"}, []string{"db"} }, "standby_rejects_minions"},
		"lacks keys": {func(s *scene) { s.standby.NotAccepted, s.standby.Unchecked = []string{"db"}, 1 }, "standby_not_ready"},
		"unchecked":  {func(s *scene) { s.standby.Unchecked = 1 }, "standby_unchecked"},
		"two falls":  {func(s *scene) { s.Report(fall); s.Report(fall) }, ""},
		"flapping":   {func(s *scene) { s.Report(fall); s.Report(fall); s.Report(fall) }, "master_flapping"},
		"unheard":    {func(s *scene) { s.Report(&report.Publish{Received: aWhileAgo(), Outcome: report.NoMinions}) }, "job_unheard"},
		"heard since": {func(s *scene) {
			s.Report(&report.Publish{Received: aWhileAgo(), Outcome: report.NoMinions})
			s.Report(&report.Publish{Outcome: report.Delivered})
		}, ""},
		"pending":             {func(s *scene) { s.signIn("web", "1", report.Pending) }, "keys_pending"},
		"accepted since":      {func(s *scene) { s.signIn("web", "1", report.Pending); s.signIn("web", "1", report.Accepted) }, ""},
		"rejected":            {func(s *scene) { s.signIn("web", "1", report.Accepted); s.signIn("web", "1", report.Rejected) }, "keys_rejected"},
		"a second key":        {func(s *scene) { s.signIn("web", "1", report.Accepted); s.signIn("web", "2", report.Rejected) }, "id_with_two_keys"},
		"two unaccepted keys": {func(s *scene) { s.signIn("web", "1", report.Pending); s.signIn("web", "2", report.Rejected) }, "id_with_two_keys keys_pending"},
		"a new key since":     {func(s *scene) { s.signIn("web", "1", report.Rejected); s.signIn("web", "2", report.Accepted) }, ""},
		"noisy":               {open, "noisy_peer"},
		"a NAT":               {func(s *scene) { open(s); s.signIn("web", "1", report.Accepted); s.signIn("db", "2", report.Accepted) }, ""},
		"near the limit":      {func(s *scene) { s.Status.Connections = 80 }, "descriptors_low"},
		"out of descriptors":  {func(s *scene) { s.Report(&report.Refusal{Cause: report.CauseDescriptors}) }, "minions_shut_out descriptors_low"},
		"disk":                {func(s *scene) { s.State.NotSaved, s.State.SetAside = "full", []string{"x"} }, "state_not_saved state_set_aside"},
		"deleted state":       {func(s *scene) { s.State.Rewritten = time.Now() }, "state_rewritten"},
		"spans":               {func(s *scene) { s.SpansDropped = 5 }, "spans_dropped"},
		"identity refused":    {func(s *scene) { s.a.Identity = &report.IdentityStatus{State: report.IdentityRefused} }, "identity_refused"},
		"distrust":            {func(s *scene) { s.a.Identity = &report.IdentityStatus{State: report.IdentityDistrusted} }, "identity_distrusts_master"},
		"identity accepted":   {func(s *scene) { s.a.Identity = &report.IdentityStatus{State: report.IdentityAccepted} }, ""},
		"deep probe":          {func(s *scene) { s.a.Identity = &report.IdentityStatus{State: report.IdentityAccepted, DeepProbe: "x"} }, "deep_probe_failing"},
		"session keys":        {func(s *scene) { s.SessionKeys = []report.KeyTrouble{{Path: "/s", Problem: "x", Remedy: "y"}} }, "session_keys_unusable"},
		"alert route":         {func(s *scene) { s.Routes = []RouteTrouble{{"chat", "x"}} }, "alert_route_failing"},
		"first lookup": {func(s *scene) {
			s.pool.Ready, s.pool.Masters, s.pool.Names = false, nil, []report.NameStatus{{Name: "salt"}}
		}, ""},
		"unheard on a standby": {func(s *scene) {
			s.Report(&report.Publish{Pool: "p", Master: "b", Received: aWhileAgo(), Outcome: report.NoMinions})
		}, "job_unheard"},
		"unheard on a passive host": {func(s *scene) {
			s.pool.Subscribers = 0
			s.Report(&report.Publish{Pool: "p", Master: "a", Received: aWhileAgo(), Outcome: report.NoMinions})
		}, ""},
		"full roster": {func(s *scene) {
			for i := range 4 {
				s.signIn(fmt.Sprint(i), "1", report.Accepted)
			}
		}, "roster_full"},
	} {
		s := newScene()
		c.spoil(s)
		if got := s.codes(t, time.Now()); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		s.heal()
		if got := s.codes(t, time.Now().Add(2*time.Hour)); got != "" {
			t.Errorf("%s: %q did not clear", name, got)
		}
	}
}

func TestAClonedIDIsFound(t *testing.T) {
	s := newScene()
	s.signIn("web", "1", report.Accepted)
	for serial, peer := range []string{"192.0.2.7:1", "192.0.2.8:1"} {
		s.roster.Report(&report.Subscription{Serial: uint64(serial), MinionID: "web", Peer: netip.MustParseAddrPort(peer), Open: true})
	}
	for range 2 {
		s.roster.Advance(time.Now(), time.Minute)
	}
	if got := s.codes(t, time.Now()); got != "id_at_two_addresses" || !strings.Contains(s.Current()[0].Message, "web (192.0.2.7 and 192.0.2.8)") {
		t.Errorf("got %+v", s.Current())
	}
}

func TestAFloodOfIDsIsOneShortFinding(t *testing.T) {
	s := newScene()
	for i := range 3 * maxRefused {
		s.signIn(fmt.Sprint("\x1b[2J", i), "1", report.Pending)
	}
	s.codes(t, time.Now())
	if f := s.Current()[0]; f.Count != maxRefused || len(f.Minions) != maxMinions || len(f.Message) > 300 || strings.Contains(f.Message, "\x1b") {
		t.Errorf("got %+v", f)
	}
}

func TestAFindingIsRecordedOnceAtEachEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene()
		var recorded []string
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			_ = s.Run(ctx, func() Facts { return s.Facts }, func(entries ...journal.Entry) {
				recorded = append(recorded, string(entries[0].Type)+" "+entries[0].Code)
			}, slog.New(slog.DiscardHandler))
		})
		began := time.Now()
		for _, id := range []string{"web", "db"} {
			s.signIn(id, id, report.Pending)
			time.Sleep(30 * time.Second)
		}
		if f := s.Current()[0]; f.Count != 2 || f.Since.Sub(began) > time.Second {
			t.Errorf("got %+v", f)
		}
		time.Sleep(time.Hour)
		cancel()
		running.Wait()
		if got := strings.Join(recorded, ", "); got != "finding.raised keys_pending, finding.cleared keys_pending" {
			t.Errorf("recorded %s", got)
		}
	})
}

func TestEveryCodeIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, code := range Codes() {
		if row := fmt.Sprintf("| `%s` | %s |", code, code.Severity()); !strings.Contains(string(page), row) {
			t.Errorf("no row %s", row)
		}
	}
}

func TestAMasterIsDownSinceBeforeTheStart(t *testing.T) {
	s, since := newScene(), time.Now().Add(-time.Hour)
	s.pool.Masters = append(s.pool.Masters, report.MasterStatus{Address: "c", State: report.Down, Since: since})
	if got := s.codes(t, time.Now()); got != "master_down" || !s.Current()[0].Since.Equal(since) {
		t.Errorf("found %+v", s.Current())
	}
}
