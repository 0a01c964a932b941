package admin

import (
	"encoding/json"
	"net/http"

	"github.com/saltweir/saltweir/internal/api/page"
	"github.com/saltweir/saltweir/internal/ha/pair"
	"github.com/saltweir/saltweir/internal/observe/advise"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/offenders"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

// Sources are what the routes show.
type Sources struct {
	Version     string
	Status      func() report.Status
	Metrics     http.Handler
	Offenders   func() offenders.Top
	Evidence    func(report.Status) findings.Evidence
	Minions     func(roster.Query) roster.Page
	Events      func(after uint64, limit int) (page journal.Page, more <-chan struct{})
	Readiness   func() readiness.Survey
	Prospects   func(pool, minion string) []readiness.Prospect
	Link        func() mirror.Survey
	Drift       func() mirror.Drift
	Traces      func(traces.Query) traces.Page
	History     func(seconds int) traces.History
	Advice      func(advise.Question) advise.Report
	Jobs        func(jobs.Query) jobs.Page
	Job         func(jid string, limit int) (jobs.Detail, bool)
	Running     func(master string) jobs.Running
	Connections func() pair.Listing
	Pair        *pair.Host
}

// API returns the read-only routes, with no guard on who may read them.
// The comment above each route describes it in docs/reference.md, with the fields of the type that it names.
func API(from Sources) http.Handler {
	mux := http.NewServeMux()
	// Prometheus metrics.
	mux.Handle("/metrics", from.Metrics)
	addProbes(mux, from)
	addActive(mux, from)
	addStatus(mux, from)
	addOffenders(mux, from)
	addMinions(mux, from)
	addEvents(mux, from)
	addLatestEvents(mux, from)
	addReadiness(mux, from)
	addLink(mux, from)
	addTraces(mux, from)
	addAdvice(mux, from)
	addJobs(mux, from)
	addPair(mux, from.Connections, from.Pair)
	page.Add(mux)
	return readOnly(from.Pair.Prove(mux))
}

// readOnly stands before every route, so that a new one cannot forget it.
func readOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", page.Policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		if r.Method != http.MethodGet && r.Method != http.MethodHead && !isBalancersCheck(r) {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "the admin port is read-only; use GET or HEAD", http.StatusMethodNotAllowed)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// writeJSON indents its output, since people read it with curl.
func writeJSON(w http.ResponseWriter, value any) {
	body, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(body, '\n')) // a client that has left needs no answer
}

// list returns a copy of items that is not nil, which JSON would show as null.
func list[T any](items []T) []T { return append([]T{}, items...) }
