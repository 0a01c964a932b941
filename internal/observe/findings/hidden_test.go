package findings

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/report"
)

func names(found []Finding) string {
	var all []string
	for _, f := range found {
		all = append(all, strings.TrimSuffix(string(f.Code)+":"+f.Master, ":"))
	}
	return strings.Join(all, " ")
}

func TestAHiddenProblemHasNotEnded(t *testing.T) {
	s := newScene()
	s.pool.Masters = append(s.pool.Masters, report.MasterStatus{Address: "c", Name: "c", State: report.Up})
	a, b, c := &s.pool.Masters[0], &s.pool.Masters[1], &s.pool.Masters[2]
	for _, step := range []struct {
		name                   string
		change                 func()
		raised, cleared, shown string
	}{
		{"c ails", func() { c.State, c.Identity = report.Degraded, &report.IdentityStatus{State: report.IdentityRefused} },
			"master_degraded:c identity_refused:c", "", "master_degraded:c identity_refused:c"},
		{"c dies", func() { c.State, c.Identity.State = report.Down, report.IdentityUnknown }, "master_down:c", "", "master_down:c"},
		{"b dies", func() { b.State = report.Down }, "no_standby master_down:b", "", "no_standby"},
		{"a dies", func() { a.State, s.pool.Ready = report.Down, false }, "no_live_master master_down:a", "", "no_live_master"},
		{"a name is added", func() { s.pool.Names = []report.NameStatus{{Name: "d"}} }, "", "", "master_down:a master_down:b master_down:c"},
		{"a is back", func() { a.State, s.pool.Ready, s.pool.Names = report.Up, true, nil }, "", "no_live_master master_down:a", "no_standby"},
		{"b is drained", func() { b.Drained = true }, "master_drained:b", "", "no_standby master_drained:b"},
		{"c is back", func() { c.State = report.Up }, "", "no_standby master_down:c master_degraded:c", "master_drained:b"},
		{"c accepts the key", func() { c.Identity.State = report.IdentityAccepted }, "", "identity_refused:c", "master_drained:b"},
		{"b is back", func() { b.State = report.Up }, "", "master_down:b", "master_drained:b"},
	} {
		step.change()
		raised, cleared := s.update(s.Facts, time.Now())
		if names(raised) != step.raised || names(cleared) != step.cleared || names(s.Current()) != step.shown {
			t.Fatalf("%s: raised %q, cleared %q, shown %q", step.name, names(raised), names(cleared), names(s.Current()))
		}
	}
}

func TestOnlyWhatComesOfADrainIsPlanned(t *testing.T) {
	s := newScene()
	unplanned := func() string {
		s.update(s.Facts, time.Now())
		var found []Finding
		for _, f := range append(s.seen.Load().Findings, s.history.ofFailovers(time.Now())...) {
			if !f.Planned {
				found = append(found, f)
			}
		}
		return names(found)
	}
	s.b.State, s.pool.Subscribers = report.Down, 1
	unplanned()
	s.b.Drained = true
	s.Report(&report.Move{Time: time.Now(), Pool: "p", From: "b", To: "a"})
	s.Report(&report.Publish{Pool: "p", Master: "b", Received: time.Now(), Outcome: report.NoMinions})
	if got := unplanned(); got != "master_drained:b" {
		t.Errorf("with the standby drained: %s", got)
	}
	s.pool.Masters = append(s.pool.Masters, report.MasterStatus{Address: "c", State: report.Down})
	if got := unplanned(); got != "no_standby master_down:c master_drained:b" {
		t.Errorf("with a third master down: %s", got)
	}
	s = newScene()
	s.pool.Policy, s.pool.Ready, s.pool.Masters = "lane", false, []report.MasterStatus{*s.b}
	s.pool.Masters[0].Drained = true
	if got := unplanned(); got != "master_drained:b" {
		t.Errorf("as a lane's only master: %s", got)
	}
}

func TestAFailoverIsToldAtOnceAndLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene()
		told := make(chan string, 1000)
		s.Tell(func(found []Finding) { told <- names(found) })
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() {
			_ = s.Run(ctx, func() Facts { return s.Facts }, func(...journal.Entry) { t.Error("it was journalled as a finding") }, slog.New(slog.DiscardHandler))
		}()
		began := time.Now()
		s.Report(&report.Move{Time: began, Pool: "p", From: "b", To: "a", Planned: true})
		s.Report(&report.Move{Time: began, Pool: "p", From: "a", To: "b"})
		if got := <-told; got != "failover:a" || time.Since(began) != lookAfter || len(s.Current()) > 0 {
			t.Errorf("told %q after %v, and shown %v", got, time.Since(began), s.Current())
		}
		for <-told != "" {
			if time.Since(began) > failoverFor {
				t.Fatal("it did not lapse")
			}
		}
	})
}
