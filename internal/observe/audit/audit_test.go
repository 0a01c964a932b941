package audit

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/state/recorder"
)

// during starts a recorder in dir, gives it polls, stops it, and returns its audit entries.
func during(t *testing.T, dir string, polls ...engine.Poll) []journal.Entry {
	t.Helper()
	state, err := recorder.Open(recorder.Options{Dir: dir, Journal: journal.Options{MaxEvents: 10, MaxAge: time.Hour}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	for _, poll := range polls {
		Trail{state.Journal}.Polled("m1", poll, time.Now())
	}
	if err := state.Close(); err != nil {
		t.Fatal(err)
	}
	page, _ := state.Journal.Read(0, 1000)
	return slices.DeleteFunc(page.Events, func(e journal.Entry) bool { return e.Type == journal.Started })
}

// jobsOf is a poll whose summaries are jobs, each with its number for a jid.
func jobsOf(run string, first, last uint64) engine.Poll {
	poll := engine.Poll{Cursor: engine.Cursor{Run: run, Seq: last}}
	for seq := first; seq <= last; seq++ {
		poll.Summaries = append(poll.Summaries, engine.Summary{Type: engine.JobSummary, JID: fmt.Sprint(run, seq), Function: "test.ping"})
	}
	return poll
}

func TestWhatIsRecorded(t *testing.T) {
	summaries := []engine.Summary{
		{Type: engine.JobSummary, Time: 40, JID: "1", Function: "cmd.run,test.ping", User: "sudo_ann", Target: "web*", TargetType: "glob", Minions: []string{"web1"}},
		{Type: engine.JobSummary, JID: "2", Function: "saltutil.find_job"},
		{Type: engine.ReturnSummary, JID: "1", ID: "web1"},
		{Type: engine.RunSummary, JID: "3", Function: "wheel.key.accept", User: "bob"},
		{Type: engine.KeySummary, ID: "web\x1b2", Act: "delete"},
		{Type: engine.KeySummary, ID: "web3", Act: "accept", Mirrored: true},
		{Type: engine.JobSummary, JID: "4", Function: "mysql -p.hunter 2", Target: strings.Repeat("x", 1<<20), TargetType: "list"},
	}
	entries := during(t, t.TempDir(), engine.Poll{Now: 100, Summaries: summaries, Cursor: engine.Cursor{Run: "a", Seq: 7}})
	var got []string
	for _, e := range entries {
		got = append(got, e.Message)
	}
	want := []string{
		"sudo_ann ran cmd.run,test.ping on web* (glob, 1 expected) from master m1, as job 1",
		"bob ran wheel.key.accept on master m1, as job 3",
		`the key of web\x1b2 was deleted on master m1`,
		"someone ran other on " + strings.Repeat("x", 100) + "... (list, 0 expected) from master m1, as job 4",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
	if len(entries[3].Target) != 1003 || entries[0].Time.Sub(entries[1].Time) != 40*time.Second {
		t.Errorf("the entries are %+v", entries)
	}
}

func TestARestartNeitherRepeatsNorLoses(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		polls []engine.Poll
		want  string
	}{
		{[]engine.Poll{jobsOf("a", 2, 3)}, "a2 a3"},
		{[]engine.Poll{jobsOf("a", 2, 2), jobsOf("a", 3, 4), jobsOf("a", 5, 4)}, "a2 a3 a4"},
		{[]engine.Poll{jobsOf("a", 8, 8)}, "a2 a3 a4 missed3 a8"},
		{[]engine.Poll{jobsOf("b", 1, 1)}, "a2 a3 a4 missed3 a8 restarted0 b1"},
		{[]engine.Poll{jobsOf("b", 1, 1)}, "a2 a3 a4 missed3 a8 restarted0 b1"},
	} {
		var got []string
		for _, e := range during(t, dir, c.polls...) {
			if e.Type == journal.AuditGap {
				e.JID = fmt.Sprint(e.Reason, e.Omitted)
			}
			got = append(got, e.JID)
		}
		if strings.Join(got, " ") != c.want {
			t.Fatalf("got %v, want %s", got, c.want)
		}
	}
}

func TestNoFloodPushesOutAnotherKind(t *testing.T) {
	poll := engine.Poll{Cursor: engine.Cursor{Run: "a", Seq: 300}}
	for _, kind := range []string{engine.KeySummary, engine.JobSummary, engine.RunSummary} {
		poll.Summaries = append(poll.Summaries, slices.Repeat([]engine.Summary{{Type: kind, Act: "accept"}}, 100)...)
	}
	counts := map[journal.Type]int{}
	for _, e := range during(t, t.TempDir(), jobsOf("before", 1, 0), poll) {
		counts[e.Type]++
	}
	if got := fmt.Sprint(counts); got != "map[audit.gap:1 audit.job:10 audit.key:10 audit.run:10]" {
		t.Error(got)
	}
}
