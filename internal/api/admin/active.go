package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/internal/observe/masters"
	"github.com/saltweir/saltweir/report"
)

// addActive lets a balancer before salt-api follow the master on which jobs are run.
func addActive(mux *http.ServeMux, from Sources) {
	// 200 while that master is active, and otherwise 503.
	mux.HandleFunc("/active/{master}", func(w http.ResponseWriter, r *http.Request) {
		q, status := newQuery(r, "pool"), from.Status()
		if q.Has("pool") {
			status.Pools = slices.DeleteFunc(list(status.Pools), func(p report.PoolStatus) bool { return p.Name != q.Get("pool") })
			if len(status.Pools) == 0 {
				q.fail("there is no pool %q; /api/v1/status lists them", q.Get("pool"))
			}
		}
		name := r.PathValue("master")
		addresses, _ := masters.Find(status, name)
		if len(addresses) > 1 {
			q.fail("%q is %d masters; give one of %s", name, len(addresses), strings.Join(addresses, ", "))
		}
		switch {
		case q.refused(w):
		case len(addresses) == 0:
			http.Error(w, fmt.Sprintf("there is no master %q; /api/v1/status lists them", name), http.StatusNotFound)
		case slices.ContainsFunc(status.Pools, func(p report.PoolStatus) bool { return slices.Contains(masters.Active(p), addresses[0]) }):
			writeOK(w)
		default:
			http.Error(w, whyNotActive(status, addresses[0]), http.StatusServiceUnavailable)
		}
	})
}

func whyNotActive(status report.Status, address string) string {
	var lines []string
	for _, pool := range status.Pools {
		for _, m := range pool.Masters {
			if m.Address == address {
				lines = append(lines, fmt.Sprintf("in pool %q, %s %s", pool.Name, address, masters.Role(m)))
			}
		}
	}
	return strings.Join(lines, "\n")
}

// isBalancersCheck knows HAProxy's health check, whose method is OPTIONS unless it is told another.
func isBalancersCheck(r *http.Request) bool {
	path := r.URL.Path
	return r.Method == http.MethodOptions && (path == "/healthz" || path == "/readyz" || strings.HasPrefix(path, "/active/"))
}
