package admin

import (
	"fmt"
	"net/http"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

const (
	defaultJobs = 100
	// maxReturns lets one reply hold a whole fleet's.
	maxReturns = 100_000
)

func addJobs(mux *http.ServeMux, from Sources) {
	mux.HandleFunc("/api/v1/jobs", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "function", "minion", "pool", "failed", "polls", "limit")
		selection := jobs.Query{
			Minion: q.Get("minion"), Pool: q.Get("pool"), Failed: q.flag("failed"), Polls: q.flag("polls"), Limit: q.count("limit", defaultJobs, maxLimit),
		}
		if q.Get("function") != "" {
			selection.Function = roster.Glob(q.Values["function"]...)
		}
		if !q.refused(w) {
			writeJSON(w, from.Jobs(selection))
		}
	})
	mux.HandleFunc("/api/v1/running", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "master")
		if q.Get("master") == "" {
			q.fail("master is missing; give its address, as /api/v1/status has it")
		}
		if !q.refused(w) {
			writeJSON(w, from.Running(q.Get("master")))
		}
	})
	mux.HandleFunc("/api/v1/jobs/{jid}", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "limit")
		limit := q.count("limit", defaultLimit, maxReturns)
		if q.refused(w) {
			return
		}
		if job, ok := from.Job(r.PathValue("jid"), limit); ok {
			writeJSON(w, job)
		} else {
			http.Error(w, fmt.Sprintf("saltweir has no job %s", report.Text(r.PathValue("jid"))), http.StatusNotFound)
		}
	})
}

func (q *query) flag(name string) bool {
	value := q.Get(name)
	if q.Has(name) && value != "true" && value != "false" {
		q.fail("%s is %q; use true or false", name, value)
	}
	return value == "true"
}
