package admin

import (
	"net/http"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/report"
)

type statusBody struct {
	findings.Verdict
	Version  string             `json:"version"`
	Findings []findings.Finding `json:"findings"`
	report.Status
}

func addStatus(mux *http.ServeMux, from Sources) {
	// The verdict, findings, pools and masters: [statusBody].
	mux.HandleFunc("/api/v1/status", func(w http.ResponseWriter, _ *http.Request) {
		e := from.Evidence(from.Status())
		writeJSON(w, statusBody{Verdict: e.Verdict(), Version: from.Version, Findings: list(e.Findings), Status: withoutNulls(e.Status)})
	})
}

// withoutNulls works on copies, as the status may share its lists with other readers.
func withoutNulls(status report.Status) report.Status {
	status.Pools = list(status.Pools)
	for i := range status.Pools {
		pool := &status.Pools[i]
		pool.Masters, pool.Names = list(pool.Masters), list(pool.Names)
		for j := range pool.Names {
			pool.Names[j].Addresses = list(pool.Names[j].Addresses)
		}
	}
	return status
}
