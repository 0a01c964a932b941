package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const a, b = "192.0.2.1:4506", "192.0.2.2:4506"

func calm() Overview {
	return Overview{
		Status: report.Status{Pools: []report.PoolStatus{{
			Name: "default", Policy: config.Failover, Ready: true, Subscribers: 7,
			Masters: []report.MasterStatus{
				{Address: a, Name: "salt1", State: report.Up, Active: true, Subscribers: 7},
				{Address: b, Name: "192.0.2.2", State: report.Up, Idle: true},
			},
		}}},
		Standbys: []readiness.Standby{{Pool: "default", Address: b, Ready: true}},
	}
}

func TestAnOlderSaltweirIsJudgedHere(t *testing.T) {
	server := serve(t, func(*http.Request) any { return calm() })
	if o, err := clientOf(t, server.URL).Overview(t.Context()); err != nil || o.Word != findings.Safe || o.Summary != a+" serves 7 minions, and a standby is ready" {
		t.Errorf("%+v, %v", o.Verdict, err)
	}
}

func TestReadinessSaysHowOldItIs(t *testing.T) {
	var out strings.Builder
	NewPrinter(&out).Readiness(readiness.Survey{Enabled: true, Standbys: []readiness.Standby{{Address: b, Ready: true, OldestCheck: time.Now().Add(-3 * time.Hour)}}})
	if !strings.Contains(out.String(), "was ready 3h00m ago") || !strings.Contains(out.String(), "--check") {
		t.Error(out.String())
	}
}

func TestAFindingsTimeIsInTheZoneOfTheTables(t *testing.T) {
	var out strings.Builder
	NewPrinter(&out).Status(Overview{Findings: []findings.Finding{{Message: "valid only until 2026-01-05T03:07:00Z, so"}}})
	if want := "until " + clock(time.Date(2026, 1, 5, 3, 7, 0, 0, time.UTC)) + ", so"; !strings.Contains(out.String(), want) {
		t.Errorf("%q is not in\n%s", want, &out)
	}
}

func TestDriftIsNarrowedToAMasterOrALane(t *testing.T) {
	const c = "192.0.2.3:4506"
	drift := mirror.Drift{Pairs: []mirror.Pair{{Pool: "one", Masters: [2]string{a, b}}, {Pool: "one", Masters: [2]string{a, c}}}}
	lane := report.PoolStatus{Name: "two", Policy: config.Lane, Masters: []report.MasterStatus{{Address: b}}}
	for name, got := range map[string]mirror.Drift{
		"master": DriftOf(drift, report.Status{Pools: []report.PoolStatus{{Name: "one"}}}, Place{Master: b}),
		"lane":   DriftOf(drift, report.Status{Pools: []report.PoolStatus{lane}}, Place{Pool: "two"}),
	} {
		if len(got.Pairs) != 1 || got.Pairs[0].Masters[1] != b {
			t.Errorf("by %s: %+v", name, got)
		}
	}
}

func TestRoutineFailuresAreCountedApartUnlessSaltweirIsTooOld(t *testing.T) {
	for older, want := range map[bool]string{false: "Left out: 300 requests", true: "bad_load\n"} {
		server := serve(t, func(r *http.Request) any {
			if r.FormValue("routine") != "false" {
				return traces.Page{Traces: []traces.Trace{{Outcome: report.BadLoad}}}
			} else if older {
				return http.StatusBadRequest
			}
			return traces.Page{Routine: 300}
		})
		page, err := clientOf(t, server.URL).Traces(t.Context(), TraceQuery{NoRoutine: true})
		var out strings.Builder
		if NewPrinter(&out).Traces(page); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in\n%s%v", want, &out, err)
		}
	}
}

func TestTablesAlignAndWrap(t *testing.T) {
	var out strings.Builder
	p := &Printer{out: &out, columns: 40}
	p.table(heading("ID", ">N", "WHY"), []cell{word("日本語"), number(100), word("one two three four five six seven eight")}, []cell{word("a"), number(1), {}})
	want := "ID        N  WHY\n" +
		"日本語  100  one two three four five six\n" +
		"             seven eight\n" +
		"a         1\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", out.String(), want)
	}
}

func TestNoTextActsOnTheTerminal(t *testing.T) {
	const id, shown = "x\x1b]0;t\a\u009b\u202e\r\n\xff", `x\x1b]0;t\a\u009b\u202e\r\n\xff`
	page := roster.Page{Minions: []roster.Minion{{ID: id}}}
	for name, draw := range map[string]func(*Printer){
		"minions": func(p *Printer) { p.Minions(page) },
		"ids":     func(p *Printer) { p.IDs(page) },
		"escaped": func(p *Printer) { p.Say("%s", report.Text(id)) },
		"events":  func(p *Printer) { p.Event(journal.Entry{Message: id}) },
		"traces":  func(p *Printer) { p.Traces(traces.Page{Traces: []traces.Trace{{Minion: id}}}) },
		"status":  func(p *Printer) { p.Status(Overview{Findings: []findings.Finding{{Message: id}}}) },
		"top":     func(p *Printer) { p.frame(Frame{Events: []journal.Entry{{Message: id}}}, nil) },
		"readiness": func(p *Printer) {
			p.Readiness(readiness.Survey{Enabled: true, Standbys: []readiness.Standby{{NotAccepted: []string{id}}}})
		},
	} {
		var out strings.Builder
		draw(NewPrinter(&out))
		if !strings.Contains(out.String(), shown) || strings.ContainsAny(out.String(), "\x1b\a\r\u009b\u202e") {
			t.Errorf("%s: %q", name, out.String())
		}
	}
}

func TestFindMaster(t *testing.T) {
	status := calm().Status
	status.Pools = append(status.Pools, report.PoolStatus{Name: "other", Masters: []report.MasterStatus{
		{Address: a, Name: "192.0.2.1"}, {Address: "[2001:db8::1]:4506", Name: "pair"}, {Address: "192.0.2.2:5506", Name: "pair"},
	}})
	for typed, want := range map[string]string{
		a:               "[{default " + a + "} {other " + a + "}]",
		"192.0.2.1":     "[{default " + a + "} {other " + a + "}]",
		"SALT1.":        "[{default " + a + "} {other " + a + "}]",
		"pair:5506":     "[{other 192.0.2.2:5506}]",
		"2001:db8:0::1": "[{other [2001:db8::1]:4506}]",
		"192.0.2.2":     "is 2 masters; give one of " + b + ", 192.0.2.2:5506",
		"pair":          "is 2 masters",
		"slat1":         `did you mean "salt1"?`,
		"192.0.2.11":    `did you mean "192.0.2.1"?`,
		"whatever":      "choose from " + a,
	} {
		if places, err := FindMaster(status, typed); !strings.Contains(fmt.Sprint(places, err), want) {
			t.Errorf("%s: got %v, %v; want %s", typed, places, err, want)
		}
	}
}

// serve answers each request with what answer returns: JSON, or an int as a status code.
func serve(t *testing.T, answer func(*http.Request) any) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		value := answer(r)
		if code, ok := value.(int); ok {
			w.WriteHeader(code)
		}
		_ = json.NewEncoder(w).Encode(value)
	}))
	t.Cleanup(server.Close)
	return server
}

func clientOf(t *testing.T, address string) *Client {
	c, err := OverAdminPort(address)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAPasswordIsSentAndNeverShown(t *testing.T) {
	host := serve(t, func(r *http.Request) any {
		if _, password, _ := r.BasicAuth(); password != "right" {
			return http.StatusUnauthorized
		}
		return calm()
	}).Listener.Addr().String()
	if _, err := clientOf(t, "http://me:right@"+host).Status(t.Context()); err != nil {
		t.Error(err)
	}
	if _, err := clientOf(t, "http://me:hunter2@"+host).Status(t.Context()); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a wrong password: %v", err)
	}
}

func TestMinionsAreReadToTheLastPage(t *testing.T) {
	server := serve(t, func(r *http.Request) any {
		if r.FormValue("after") == "" {
			return roster.Page{Minions: []roster.Minion{{ID: "a"}}, Next: "a"}
		}
		return roster.Page{Minions: []roster.Minion{{ID: "b"}}}
	})
	if page, err := clientOf(t, server.URL).Minions(t.Context(), MinionQuery{}); err != nil || len(page.Minions) != 2 || page.Next != "" {
		t.Errorf("%+v, %v", page, err)
	}
}

func TestFollowingOutlastsAnOutageAndALostJournal(t *testing.T) {
	event := func(seq uint64) []journal.Entry { return []journal.Entry{{Seq: seq}} }
	script := []struct {
		after  string
		answer any
	}{
		{"", journal.Page{Journal: "old", Events: event(8), LastSeq: 8}},
		{"8", journal.Page{Journal: "old", Events: event(9)}},
		{"9", http.StatusServiceUnavailable},
		{"9", http.StatusServiceUnavailable},
		{"9", journal.Page{Journal: "new"}},
		{"0", journal.Page{Journal: "new", Events: event(1)}},
	}
	var asked atomic.Int64
	server := serve(t, func(r *http.Request) any {
		step := script[asked.Add(1)-1]
		if got := r.FormValue("after"); got != step.after {
			t.Errorf("asked after %q, want %q", got, step.after)
		}
		return step.answer
	})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var seen []uint64
	warnings := 0
	err := clientOf(t, server.URL).Events(ctx, EventQuery{Limit: 5, Follow: true}, func(e journal.Entry) error {
		if seen = append(seen, e.Seq); e.Seq == 1 {
			stop()
		}
		return nil
	}, func(error) { warnings++ })
	if err != nil || !slices.Equal(seen, []uint64{8, 9, 1}) || warnings != 1 {
		t.Errorf("saw %v and %d warnings; %v", seen, warnings, err)
	}
}

func TestAMoveIsDoneOnlyOnceTheOldMasterIsIdle(t *testing.T) {
	drain, switched := DrainOf([]Place{{"default", a}}), SwitchTo([]Place{{"default", b}}, calm().Status)
	for _, c := range []struct {
		move     Move
		old, new report.MasterStatus
		want     string
	}{
		{drain, report.MasterStatus{Drained: true, Active: true}, report.MasterStatus{}, "quiet moment"},
		{drain, report.MasterStatus{Drained: true, Subscribers: 1}, report.MasterStatus{}, "still has 1 minion"},
		{drain, report.MasterStatus{Drained: true, Idle: true}, report.MasterStatus{}, "[] <nil>"},
		{drain, report.MasterStatus{Idle: true}, report.MasterStatus{}, "enabled again"},
		{switched, report.MasterStatus{}, report.MasterStatus{Switched: true, Active: true}, "test.ping` on " + b},
		{switched, report.MasterStatus{Idle: true}, report.MasterStatus{Switched: true, Active: true}, "[] <nil>"},
		{switched, report.MasterStatus{Active: true}, report.MasterStatus{}, "undone"},
	} {
		status := calm().Status
		c.old.Address, c.new.Address = a, b
		status.Pools[0].Masters = []report.MasterStatus{c.old, c.new}
		if got := fmt.Sprintln(c.move.pending(status, time.Minute)); !strings.Contains(got, c.want) {
			t.Errorf("got %swant %s", got, c.want)
		}
	}
}
