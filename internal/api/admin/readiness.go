package admin

import "net/http"

func addReadiness(mux *http.ServeMux, from Sources) {
	mux.HandleFunc("/api/v1/readiness", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, from.Readiness())
	})
}
