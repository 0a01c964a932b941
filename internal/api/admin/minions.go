package admin

import (
	"net/http"
	"net/netip"

	"github.com/saltweir/saltweir/internal/observe/roster"
)

func addMinions(mux *http.ServeMux, from Sources) {
	mux.HandleFunc("/api/v1/minions", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "id", "state", "pool", "master", "address", "limit", "after")
		selection := roster.Query{
			State: q.state(), Pool: q.Get("pool"), Master: q.Get("master"), Network: q.network(), After: q.Get("after"), Limit: q.limit(),
		}
		if q.Get("id") != "" {
			selection.ID = roster.Glob(q.Values["id"]...)
		}
		if !q.refused(w) {
			writeJSON(w, from.Minions(selection))
		}
	})
}

func (q *query) state() roster.State {
	state := roster.State(q.Get("state"))
	if state != "" && state != roster.Present && state != roster.Absent && state != roster.Unknown {
		q.fail("state is %q; use present, absent or unknown", state)
	}
	return state
}

func (q *query) network() netip.Prefix {
	text := q.Get("address")
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err != nil && text != "" {
		q.fail("address is %q; give an IP address, or a network such as 192.0.2.0/24", text)
	}
	return network
}
