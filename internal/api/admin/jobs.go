package admin

import (
	"fmt"
	"math"
	"net/http"
	"time"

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
	// The latest jobs, newest first: [jobs.Page].
	mux.HandleFunc("/api/v1/jobs", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "function", "minion", "involving", "q", "pool", "failed", "polls", "until", "offset", "limit")
		selection := jobs.Query{
			Minion: q.Get("minion"), Pool: q.Get("pool"), Failed: q.flag("failed"), Polls: q.flag("polls"), Involving: q.Get("involving"),
			Search: q.search(), Until: q.time("until"), Offset: q.skip("offset"), Limit: q.count("limit", defaultJobs, maxLimit),
		}
		if q.Get("function") != "" {
			selection.Function = roster.Glob(q.Values["function"]...)
		}
		if !q.refused(w) {
			writeJSON(w, from.Jobs(selection))
		}
	})
	// One master's running jobs: [jobs.Running].
	mux.HandleFunc("/api/v1/running", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "master")
		if q.Get("master") == "" {
			q.fail("master is missing; give its address, as /api/v1/status has it")
		}
		if !q.refused(w) {
			writeJSON(w, from.Running(q.Get("master")))
		}
	})
	// One job's returns and missing minions, or 404: [jobBody].
	mux.HandleFunc("/api/v1/jobs/{jid}", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "q", "offset", "missing_offset", "limit")
		search, offset, missingOffset, limit := q.search(), q.skip("offset"), q.skip("missing_offset"), q.count("limit", defaultLimit, maxReturns)
		if q.refused(w) {
			return
		}
		if job, ok := from.Job(r.PathValue("jid"), math.MaxInt); ok {
			body := jobBody{Detail: job}
			body.Returns, body.ReturnsFound = part(job.Returns, offset, limit, func(a jobs.Answer) bool { return search.Finds(a.Minion) })
			body.Missing, body.MissingFound = part(job.Missing, missingOffset, limit, func(a jobs.Awaited) bool { return search.Finds(a.Minion) })
			writeJSON(w, body)
		} else {
			http.Error(w, fmt.Sprintf("saltweir has no job %s", report.Text(r.PathValue("jid"))), http.StatusNotFound)
		}
	})
}

type jobBody struct {
	jobs.Detail
	ReturnsFound int `json:"returns_found"` // by the search, on all pages
	MissingFound int `json:"missing_found"`
}

// part returns one page of the wanted items, and how many there are on all.
func part[T any](items []T, offset, limit int, wanted func(T) bool) (page []T, found int) {
	page = []T{}
	for _, item := range items {
		if !wanted(item) {
			continue
		}
		if found++; found > offset && len(page) < limit {
			page = append(page, item)
		}
	}
	return page, found
}

func (q *query) time(name string) time.Time {
	t, err := time.Parse(time.RFC3339, q.Get(name))
	if err != nil && q.Get(name) != "" {
		q.fail("%s is %q; give a time such as 2026-01-05T03:12:07Z", name, q.Get(name))
	}
	return t
}

func (q *query) flag(name string) bool {
	value := q.Get(name)
	if q.Has(name) && value != "true" && value != "false" {
		q.fail("%s is %q; use true or false", name, value)
	}
	return value == "true"
}
