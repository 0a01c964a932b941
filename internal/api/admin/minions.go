package admin

import (
	"net/http"
	"net/netip"
	"slices"

	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

func addMinions(mux *http.ServeMux, from Sources) {
	// A page of the roster: [roster.Page]. Pass its `next` as `after` until there is none.
	mux.HandleFunc("/api/v1/minions", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "id", "q", "state", "pool", "master", "address", "limit", "after", "offset")
		selection := roster.Query{
			State: q.state(), Pool: q.Get("pool"), Master: q.Get("master"), Network: q.network(), Search: q.search(),
			After: q.Get("after"), Offset: q.skip("offset"), Limit: q.limit(),
		}
		if q.Get("id") != "" {
			selection.ID = roster.Glob(q.Values["id"]...)
		}
		if !q.refused(w) {
			writeJSON(w, from.Minions(selection))
		}
	})
	// One minion, with the answer that each standby would give it, or 404: [minionBody].
	mux.HandleFunc("/api/v1/minion", func(w http.ResponseWriter, r *http.Request) {
		q := newQuery(r, "id")
		id := q.Get("id")
		if id == "" {
			q.fail("id is missing; give a minion's, as /api/v1/minions has it")
		}
		if q.refused(w) {
			return
		}
		found := from.Minions(roster.Query{ID: func(other string) bool { return other == id }, Limit: 1}).Minions
		if len(found) == 0 {
			http.Error(w, "saltweir knows no minion "+report.Text(id), http.StatusNotFound)
			return
		}
		writeJSON(w, minionBody{found[0], prospects(from, found[0])})
	})
}

type minionBody struct {
	roster.Minion
	Standbys []readiness.Prospect `json:"standbys"`
}

// prospects covers each pool that the minion is in, since it has one for each lane.
func prospects(from Sources, m roster.Minion) []readiness.Prospect {
	pools, all := []string{m.Pool}, []readiness.Prospect{}
	for _, s := range m.Subscriptions {
		pools = append(pools, s.Pool)
	}
	slices.Sort(pools)
	for _, pool := range slices.Compact(pools) {
		all = append(all, from.Prospects(pool, m.ID)...)
	}
	return all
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
