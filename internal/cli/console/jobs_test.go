package console

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

// serveJobs serves the real routes over a table that is empty.
func serveJobs(t *testing.T, keys jobs.Keys) (*jobs.Table, *Client) {
	table := jobs.New(jobs.Options{Keys: keys, Minions: roster.New(roster.Options{}, nil).List, Report: func(report.Event) {}})
	server := httptest.NewServer(admin.API(admin.Sources{Metrics: http.NotFoundHandler(), Jobs: table.List, Job: table.Get}))
	t.Cleanup(server.Close)
	c, err := OverAdminPort(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return table, c
}

func TestWithoutKeysJobsSayWhatToConfigure(t *testing.T) {
	_, c := serveJobs(t, jobs.Keys{})
	_, listErr := c.Jobs(t.Context(), JobQuery{Limit: 1})
	if _, err := c.Job(t.Context(), "1", JobFilter{Limit: 1}); !errors.Is(err, ErrNoKeys) || !errors.Is(listErr, ErrNoKeys) {
		t.Errorf("the errors are %v and %v", listErr, err)
	}

	for keys, want := range map[jobs.Keys]string{{Identity: true}: "Set `session_keys`", {SessionKeys: true}: "Set `identity`"} {
		_, c := serveJobs(t, keys)
		page, err := c.Jobs(t.Context(), JobQuery{Limit: 1})
		var out strings.Builder
		if NewPrinter(&out).Jobs(page); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("with %+v: %v\n%s", keys, err, &out)
		}
	}
}

func TestAJobIsShownWithItsMinions(t *testing.T) {
	table, c := serveJobs(t, jobs.Keys{Identity: true, SessionKeys: true})
	start := time.Now()
	table.Published(&report.Publish{Pool: "default", Master: "a", Received: start}, &jobs.Publish{
		Job: report.Job{JID: "7", Function: "state.apply", TargetType: "list"}, List: []string{"quick", "slow", "bad\x1b[2J", "silent"},
	})
	for i, id := range []string{"quick", "bad\x1b[2J", "slow", "slow"} {
		table.Returned(&report.Request{Pool: "default", Master: "b", Received: start.Add(time.Duration(i+1) * time.Second)},
			&jobs.Return{JID: "7", MinionID: id, Success: i != 1, Retcode: i % 2 * 2})
	}

	page, listErr := c.Jobs(t.Context(), JobQuery{Functions: []string{"cmd.*", "state.*"}, Failed: true, Limit: 5})
	job, err := c.Job(t.Context(), "7", JobFilter{Limit: 2})
	if err := errors.Join(listErr, err); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	NewPrinter(&out).Jobs(page)
	NewPrinter(&out).Job(job)
	for _, want := range []string{
		"state.apply list 3 1 1: silent slow (3.0s)", "3 returned, 1 of them failed; 1 not returned",
		`silent no return - - bad\x1b[2J failed 2.0s b retcode 2 slow ok 3.0s b returned 2 times 1 minion not shown`,
	} {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}

	if page, err := c.Jobs(t.Context(), JobQuery{Search: "7", Limit: 5}); err != nil || len(page.Jobs) != 1 {
		t.Errorf("by its jid: %+v, %v", page, err)
	}
	for q, want := range map[JobFilter]string{{Failed: true, Limit: 9}: `bad\x1b[2J silent`, {Search: "QUI", Limit: 1}: "quick"} {
		job, err := c.Job(t.Context(), "7", q)
		var ids []string
		for _, a := range job.Returns {
			ids = append(ids, a.Minion)
		}
		for _, a := range job.Missing {
			ids = append(ids, a.Minion)
		}
		if strings.Join(ids, " ") != want || job.Returned != 3 {
			t.Errorf("%+v: %q, of %d; %v", q, ids, job.Returned, err)
		}
	}

	for jid, want := range map[string]string{"8": "has no job 8", "7?x": "has no job", "../status": "is not a job id", "": "is not a job id"} {
		if _, err := c.Job(t.Context(), jid, JobFilter{Limit: 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("job %q: got %v, want %q", jid, err, want)
		}
	}
	if _, err := get[jobs.Page](t.Context(), c, "jobs", map[string][]string{"failed": {"yes"}}); err == nil || !strings.Contains(err.Error(), "use true or false") {
		t.Errorf("failed=yes: got %v", err)
	}
}

func TestAMoveWaitsOnlyForTheJobsThatRanWhenItBegan(t *testing.T) {
	began := time.Now()
	for _, c := range []struct {
		running jobs.Running
		link    string
		waits   int
	}{
		{jobs.Running{Total: 2, Jobs: []jobs.RunningJob{{Time: began.Add(-time.Second)}, {Time: began.Add(time.Second)}}}, report.LinkUp, 1},
		{jobs.Running{Unseen: jobs.Untold}, report.LinkUp, 1},
		{jobs.Running{Unseen: jobs.NoLink}, report.LinkDown, 1},
		{jobs.Running{Unseen: jobs.NoLink}, report.LinkOff, 0},
	} {
		status := calm().Status
		status.Pools[0].Masters[0].Link = c.link
		server := serve(t, func(r *http.Request) any {
			if strings.HasSuffix(r.URL.Path, "/running") {
				return c.running
			}
			return status
		})
		if waits, err := clientOf(t, server.URL).jobsBefore(t.Context(), DrainOf([]Place{{"default", a}}), began); err != nil || len(waits) != c.waits {
			t.Errorf("%+v: %q, %v", c, waits, err)
		}
	}
}
