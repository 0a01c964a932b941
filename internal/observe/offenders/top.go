package offenders

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/saltweir/saltweir/report"
)

// listed is how many names a ranking holds.
const listed = 20

// Top is served as JSON at /api/v1/offenders, so its field names are a promise.
type Top struct {
	Since     time.Time `json:"since"` // when the counts begin
	Addresses Rankings  `json:"addresses"`
	IDs       Rankings  `json:"ids"`
}

// Rankings list the highest counts first. None is nil.
type Rankings struct {
	Requests          []Offender `json:"requests"`
	ConnectionsOpened []Offender `json:"connections_opened"`
	ConnectionsOpen   []Offender `json:"connections_open"`
	Refusals          []Offender `json:"refusals"`
}

// Offender is an address or an id. An id is whatever a peer claimed, made safe to show.
type Offender struct {
	Address string `json:"address,omitempty"`
	ID      string `json:"id,omitempty"`
	Count   int    `json:"count"`
}

// Top returns the worst offenders of the last five to six minutes.
func (t *Tracker) Top() Top {
	now := t.period()
	return Top{
		Since: t.started.Add(time.Duration(max(now-periods+1, 0)) * periodLength),
		Addresses: t.addresses.rankings(now, netip.Addr.Compare,
			func(address netip.Addr, count int) Offender { return Offender{Address: address.String(), Count: count} }),
		IDs: t.ids.rankings(now, strings.Compare,
			func(id string, count int) Offender { return Offender{ID: report.Text(id), Count: count} }),
	}
}

func (t *tallies[K]) rankings(period int, compare func(a, b K) int, show func(K, int) Offender) Rankings {
	type entry = tally[K]
	worseFirst := func(a, b entry) int { return cmp.Or(b.count-a.count, compare(a.name, b.name)) }
	rank := func(totals map[K]int) []Offender {
		// A whole fleet may be in totals, so only the worst are kept in order.
		var worst []entry
		for name, count := range totals {
			if at, _ := slices.BinarySearchFunc(worst, entry{name, count}, worseFirst); at < listed {
				worst = slices.Insert(worst[:min(len(worst), listed-1)], at, entry{name, count})
			}
		}
		offenders := make([]Offender, len(worst))
		for i, e := range worst {
			offenders[i] = show(e.name, e.count)
		}
		return offenders
	}
	return Rankings{
		Requests:          rank(t.requests.totals(period)),
		ConnectionsOpened: rank(t.opened.totals(period)),
		ConnectionsOpen:   rank(t.open.totals()),
		Refusals:          rank(t.refusals.totals(period)),
	}
}
