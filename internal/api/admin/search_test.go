package admin_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

// expect reads the answer to each query into a T, and compares that as it prints.
func expect[T any](t *testing.T, address, route string, wants map[string]string) {
	t.Helper()
	for query, want := range wants {
		var got T
		_, body := call(t, "GET", address, "/api/v1/"+route+"?"+query)
		if err := json.Unmarshal([]byte(body), &got); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s?%s: got %v (%v), want %s", route, query, got, err, want)
		}
	}
}

func smallFleet() *roster.Roster {
	minions := roster.New(roster.Options{MaxMinions: 10}, nil)
	for id, address := range map[string]string{"Web1": "10.0.1.5", "web2": "10.0.12.1", "db*": "2001:db8::7", "db1": "192.0.2.10"} {
		minions.Report(&report.Request{
			Pool: "p", MinionID: id, Peer: netip.AddrPortFrom(netip.MustParseAddr(address), 1), Kind: report.KindSignIn, Verified: true,
		})
	}
	return minions
}

func TestMinionsAreFoundAsPeopleTypeThem(t *testing.T) {
	from := sources(report.Status{})
	from.Minions = smallFleet().List
	from.Prospects = func(pool, id string) []readiness.Prospect { return []readiness.Prospect{{Pool: pool, Address: id}} }
	address := serve(t, from)
	expect[struct {
		Minions []struct{ ID string }
		Total   int
	}](t, address, "minions", map[string]string{
		"q=WEB": "{[{Web1} {web2}] 2}", "q=+eb1+": "{[{Web1}] 1}", "q=W*2": "{[{web2}] 1}", "q=[": "{[] 0}",
		"q=10.0.1": "{[{Web1} {web2}] 2}", "q=10.0.1.": "{[{Web1}] 1}", "q=0.1.5": "{[] 0}", "q=2001:DB": "{[{db*}] 1}",
		"q=10.0.1.0/24": "{[{Web1}] 1}", "q=10.0.1.5/": "{[{Web1}] 1}", "q=/": "{[] 0}", "q=web&pool=other": "{[] 0}",
		"offset=1&limit=2": "{[{db*} {db1}] 4}", "offset=9": "{[] 4}",
	})
	expect[struct {
		ID       string
		Standbys []readiness.Prospect
	}](t, address, "minion", map[string]string{"id=db*": "{db* [{p db* }]}", "id=db1": "{db1 [{p db1 }]}"})
}

func TestRoutineFailuresBuryNoOthers(t *testing.T) {
	ring, from := traces.New(), sources(report.Status{})
	from.Traces = ring.List
	ring.Report(&report.Request{MinionID: "Db1", Outcome: report.Error, Job: &report.Job{JID: "7"}, Received: time.Now()})
	ring.Report(&report.Request{MinionID: "db2", Kind: report.KindSignIn, Outcome: report.Pending, Received: time.Now()})
	first := ring.List(traces.Query{Offset: 1, Limit: 1}).Traces[0].ID
	for range 11_000 {
		ring.Report(&report.Request{MinionID: "web", Outcome: report.BadLoad, Received: time.Now()})
	}
	expect[struct {
		Traces         []struct{ Seq int }
		Total, Routine int
	}](t, serve(t, from), "traces", map[string]string{
		"view=failed&routine=false": "{[{2} {1}] 2 2000}", "view=failed&limit=1": "{[{11002}] 2002 0}",
		"outcome=error&outcome=pending": "{[{2} {1}] 2 0}", "kind=auth": "{[{2}] 1 0}", "q=7&view=failed": "{[{1}] 1 0}", "jid=7": "{[{1}] 1 0}",
		"view=failed&q=dB1": "{[{1}] 1 0}", "trace=" + first: "{[{1}] 1 0}", "trace=1": "{[] 0 0}",
		"until=5000&offset=1&limit=2": "{[{4999} {4998}] 3998 0}",
	})
}

func TestJobsAreSearchedAndPaged(t *testing.T) {
	from, start := sources(report.Status{}), time.Date(2026, 1, 5, 3, 0, 0, 0, time.UTC)
	table := jobs.New(jobs.Options{Keys: jobs.Keys{Identity: true, SessionKeys: true}, Minions: smallFleet().List, Report: func(report.Event) {}})
	from.Jobs, from.Job = table.List, table.Get
	for i, load := range []jobs.Publish{
		{Job: report.Job{JID: "101", Function: "test.ping"}, Glob: "*"},
		{Job: report.Job{JID: "102", Function: "state.apply"}, List: []string{"db1", "gone"}},
		{Job: report.Job{JID: "203", Function: "state.sls"}},
	} {
		at := start.Add(time.Duration(i) * time.Minute)
		table.Published(&report.Publish{Pool: "p", Received: at}, &load)
		table.Returned(&report.Request{Pool: "p", Received: at}, &jobs.Return{JID: load.JID, MinionID: "db1", Retcode: i})
	}
	address := serve(t, from)
	expect[struct {
		Jobs []struct {
			JID    string
			Total  int      `json:"missing_total"`
			First  []string `json:"missing_first"`
			Return struct{ Retcode int }
		}
	}](t, address, "jobs", map[string]string{
		"q=STATE": "{[{203 0 [] {0}} {102 1 [gone] {0}}]}", "q=101": "{[{101 3 [Web1 db* web2] {0}}]}",
		"offset=1&limit=1": "{[{102 1 [gone] {0}}]}", "until=2026-01-05T03:01:00Z&limit=1": "{[{102 1 [gone] {0}}]}",
		"involving=gone&q=102": "{[{102 1 [gone] {0}}]}", "involving=web2&q=state": "{[]}", "involving=db1&limit=1": "{[{203 0 [] {2}}]}",
	})
	expect[struct {
		Returns, Missing []struct{ Minion string }
		Found            int `json:"missing_found"`
	}](t, address, "jobs/101", map[string]string{
		"q=web": "{[] [{Web1} {web2}] 2}", "missing_offset=2": "{[{db1}] [{web2}] 3}", "offset=1&limit=1": "{[] [{Web1}] 3}",
	})
}

func TestLatestEventsAreFiltered(t *testing.T) {
	j, from := journal.New(journal.Options{MaxEvents: 9, MaxAge: time.Hour}, nil, 0), sources(report.Status{})
	from.Events = j.Read
	j.Add(journal.Entry{Type: journal.MasterChanged, From: "a", To: "b", Message: "Moved"}, journal.Entry{Type: journal.MinionLost, ID: "web1", Master: "b"})
	record(j, 0)
	expect[struct{ Events []struct{ Seq int } }](t, serve(t, from), "events/latest", map[string]string{
		"minion=web1": "{[{2}]}", "minion=*": "{[{2}]}", "master=a": "{[{1}]}", "master=b": "{[{1} {2}]}", "q=moved": "{[{1}]}", "before=2": "{[{1}]}",
	})
}

func TestReadinessCanLeaveItsIDsOut(t *testing.T) {
	from := sources(report.Status{})
	from.Readiness = func() readiness.Survey {
		return readiness.Survey{Standbys: []readiness.Standby{{NotAccepted: []string{"a", "b"}}}}
	}
	expect[struct {
		Standbys []struct {
			IDs   []string `json:"not_accepted"`
			Total int      `json:"not_accepted_total"`
		}
	}](t, serve(t, from), "readiness", map[string]string{"": "{[{[a b] 2}]}", "limit=1": "{[{[a] 2}]}"})
}

func TestBadFiltersGetASentence(t *testing.T) {
	address := serve(t, sources(report.Status{}))
	for path, want := range map[string]string{
		"minions?offset=-1": "give a number from 0 up", "minion": "id is missing", "minion?id=x": "knows no minion x",
		"traces?outcome=bad": "use one of [ok bad_load", "traces?until=now": `until is "now"`, "jobs?until=1": "give a time",
	} {
		if response, body := call(t, "GET", address, "/api/v1/"+path); response.StatusCode/100 != 4 || !strings.Contains(body, want) {
			t.Errorf("%s: %s %s", path, response.Status, body)
		}
	}
}
