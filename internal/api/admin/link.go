package admin

import "net/http"

func addLink(mux *http.ServeMux, from Sources) {
	mux.HandleFunc("/api/v1/link", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, from.Link())
	})
	mux.HandleFunc("/api/v1/drift", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, from.Drift())
	})
}
