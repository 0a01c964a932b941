package admin

import (
	"cmp"
	"net/http"

	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

const defaultTraces = 100

func addTraces(mux *http.ServeMux, from Sources) {
	// The requests of the `view` `recent`, `slowest` or `failed`: [traces.Page]. They are kept in memory, unsampled.
	mux.HandleFunc("/api/v1/traces", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "view", "minion", "master", "pool", "q", "outcome", "routine", "kind", "jid", "trace", "until", "offset", "limit")
		selection := traces.Query{
			View: q.view(), Master: q.Get("master"), Pool: q.Get("pool"), Search: q.search(), ID: q.Get("trace"), JID: q.Get("jid"),
			Kind:      cmp.Or(oneOf(q, "kind", report.KindSignIn, report.KindPing, report.KindPillar, report.KindEncrypted, report.KindClear)...),
			Outcomes:  oneOf(q, "outcome", traces.Outcomes()...),
			NoRoutine: q.Has("routine") && !q.flag("routine"),
			Until:     q.seq("until", q.Get("until"), 0), Offset: q.skip("offset"), Limit: q.count("limit", defaultTraces, maxLimit),
		}
		if q.Get("minion") != "" {
			selection.Minion = roster.Glob(q.Values["minion"]...)
		}
		if !q.refused(w) {
			writeJSON(w, from.Traces(selection))
		}
	})
	// Rate, latency and queue for each of the last 600 seconds: [traces.History].
	mux.HandleFunc("/api/v1/history", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "seconds")
		if seconds := q.count("seconds", traces.KeptSeconds, traces.KeptSeconds); !q.refused(w) {
			writeJSON(w, from.History(seconds))
		}
	})
}

func (q *query) view() traces.View {
	view := cmp.Or(traces.View(q.Get("view")), traces.Recent)
	if view != traces.Recent && view != traces.Slowest && view != traces.Failed {
		q.fail("view is %q; use recent, slowest or failed", view)
	}
	return view
}
