package admin

import (
	"encoding/json"
	"net/http"

	"github.com/saltweir/saltweir/internal/ha/pair"
)

// addPair adds what the other host of a pair reads.
func addPair(mux *http.ServeMux, connections func() pair.Listing, host *pair.Host) {
	// For the other host of a pair: the minions' open connections.
	mux.HandleFunc("/api/v1/connections", func(w http.ResponseWriter, _ *http.Request) { writeCompactJSON(w, connections()) })
	// For the other host of a pair: this one's role and alerts.
	mux.HandleFunc("/api/v1/pair", func(w http.ResponseWriter, _ *http.Request) { writeCompactJSON(w, host.State()) })
	// For the other host of a pair: the roster.
	mux.HandleFunc("/api/v1/pair/minions", func(w http.ResponseWriter, r *http.Request) {
		if q := newQuery(r, "after"); !q.refused(w) {
			writeCompactJSON(w, host.Minions(q.Get("after")))
		}
	})
	// For the other host of a pair: digests of the latest publishes.
	mux.HandleFunc("/api/v1/pair/publishes", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "after")
		if after := q.seq("after", q.Get("after"), 0); !q.refused(w) {
			writeCompactJSON(w, host.Publishes(r.Context(), after))
		}
	})
}

// writeCompactJSON is for what a program reads every second.
func writeCompactJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has left
}
