package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/report"
)

func addProbes(mux *http.ServeMux, from Sources) {
	// 200 while the process runs. Restarting saltweir revives no master, so this ignores them.
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { writeOK(w) })
	// 200 while every pool has a live master in service, and otherwise 503 with the reasons.
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if status := from.Status(); !status.Ready() {
			http.Error(w, whyNotReady(status), http.StatusServiceUnavailable)
			return
		}
		writeOK(w)
	})
}

func writeOK(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ok")
}

func whyNotReady(status report.Status) string {
	if len(status.Pools) == 0 {
		return "no pool is running"
	}
	var lines []string
	for _, pool := range status.Pools {
		if pool.Ready {
			continue
		}
		trouble := "has no live master"
		if slices.ContainsFunc(pool.Masters, func(m report.MasterStatus) bool { return m.State.Live() }) {
			trouble = "is not serving" // it is starting, or its live masters are drained or barred
		}
		lines = append(lines, fmt.Sprintf("pool %q %s", pool.Name, trouble))
		for _, master := range pool.Masters {
			line := fmt.Sprintf("  master %s is %s", master.Address, master.State)
			if master.Drained {
				line += " and drained"
			}
			if master.Reason != "" {
				line += ": " + master.Reason
			}
			lines = append(lines, line)
		}
		for _, name := range pool.Names {
			if name.Error != "" {
				lines = append(lines, fmt.Sprintf("  name %s does not resolve: %s", name.Name, name.Error))
			}
		}
	}
	return strings.Join(lines, "\n")
}
