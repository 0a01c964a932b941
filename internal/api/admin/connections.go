package admin

import (
	"encoding/json"
	"net/http"

	"github.com/saltweir/saltweir/internal/ha/pair"
)

func addConnections(mux *http.ServeMux, list func() pair.Listing) {
	mux.HandleFunc("/api/v1/connections", func(w http.ResponseWriter, _ *http.Request) {
		// Not indented, since the other host of a pair reads it every second.
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list()) // it fails only if the client has left
	})
}
