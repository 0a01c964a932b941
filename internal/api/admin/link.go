package admin

import "net/http"

func addLink(mux *http.ServeMux, from Sources) {
	// Each master's link, and how far behind it is: [mirror.Survey].
	mux.HandleFunc("/api/v1/link", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, from.Link())
	})
	// What differs between masters: [mirror.Drift]. An empty list means nothing unless `compared` is true.
	mux.HandleFunc("/api/v1/drift", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, from.Drift())
	})
}
