package admin

import (
	"math"
	"net/http"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/roster"
)

const defaultLatest = 100

func addLatestEvents(mux *http.ServeMux, from Sources) {
	// The newest events that match, in the same form. Pass the first `seq` as `before` for older ones.
	mux.HandleFunc("/api/v1/events/latest", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "type", "minion", "master", "pool", "q", "after", "before", "limit")
		after, limit, wanted := q.seq("after", q.Get("after"), 0), q.count("limit", defaultLatest, maxLimit), q.events()
		if !q.refused(w) {
			writeJSON(w, latestEvents(from, after, limit, wanted))
		}
	})
}

func (q *query) events() func(*journal.Entry) bool {
	types, search, before := q.types(), q.search(), q.seq("before", q.Get("before"), math.MaxUint64)
	anyMinion, minions, master, pool := q.Get("minion") == "", roster.Glob(q.Values["minion"]...), q.Get("master"), q.Get("pool")
	return func(e *journal.Entry) bool {
		return e.Seq < before && types(e.Type) && (anyMinion || e.ID != "" && minions(e.ID)) && (pool == "" || pool == e.Pool) &&
			(master == "" || master == e.Master || master == e.From || master == e.To) && search.Finds(e.Message, e.ID, e.Address, e.JID, e.Code)
	}
}

func (q *query) types() func(journal.Type) bool {
	if q.Get("type") == "" {
		return func(journal.Type) bool { return true }
	}
	wanted := map[journal.Type]bool{}
	for _, glob := range q.Values["type"] {
		matches, found := roster.Glob(glob), false
		for _, t := range journal.Types() {
			if matches(string(t)) {
				wanted[t], found = true, true
			}
		}
		if !found {
			q.fail("type is %q, which matches none of %s", glob, journal.Types())
		}
	}
	return func(t journal.Type) bool { return wanted[t] }
}

// latestEvents returns the last limit events above after. More says that older ones were left out.
func latestEvents(from Sources, after uint64, limit int, wanted func(*journal.Entry) bool) journal.Page {
	latest := journal.Page{Events: []journal.Entry{}}
	for {
		page, _ := from.Events(after, maxLimit)
		if len(page.Events) > 0 {
			after = page.Events[len(page.Events)-1].Seq
		}
		for i := range page.Events {
			if wanted(&page.Events[i]) {
				latest.Events = append(latest.Events, page.Events[i])
			}
		}
		if excess := len(latest.Events) - limit; excess > 0 {
			latest.Events, latest.More = latest.Events[excess:], true
		}
		if !page.More {
			latest.Journal, latest.LastSeq = page.Journal, page.LastSeq
			return latest
		}
	}
}
