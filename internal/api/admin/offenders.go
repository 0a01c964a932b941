package admin

import "net/http"

func addOffenders(mux *http.ServeMux, from Sources) {
	// The addresses and ids with the most requests, connections and refusals in about five minutes: [offenders.Top].
	mux.HandleFunc("/api/v1/offenders", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, from.Offenders())
	})
}
