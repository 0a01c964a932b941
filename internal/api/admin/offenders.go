package admin

import "net/http"

func addOffenders(mux *http.ServeMux, from Sources) {
	mux.HandleFunc("/api/v1/offenders", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, from.Offenders())
	})
}
