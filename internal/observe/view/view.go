// Package view builds links to the views of the status page.
package view

import (
	"net/url"
	"strings"
)

// Address names a view and its filters. It is a URL's fragment, so it holds
// wherever the page is served. An empty filter selects everything.
type Address string

// On returns the whole link for a page at base, or "" if that is not known.
func (a Address) On(base string) string {
	base, _, _ = strings.Cut(base, "#")
	if page, err := url.Parse(base); err == nil && page.Host != "" {
		// The page asks for its data by relative paths, which need the slash.
		if page.Path == "" {
			page.Path = "/"
		}
		return page.String() + string(a)
	}
	return ""
}

// Overview is the first view, with the finding of that code picked out.
func Overview(code string) Address { return address("", "finding", code) }

// Masters shows masters side by side.
func Masters(pool, master string) Address { return address("masters", "pool", pool, "master", master) }

// Minions is the roster.
func Minions(search, pool, master, state string) Address {
	return address("minions", "q", search, "pool", pool, "master", master, "state", state)
}

// Minion shows one minion.
func Minion(id, pool string) Address { return address("minion", "id", id, "pool", pool) }

// Jobs lists jobs.
func Jobs(search string) Address { return address("jobs", "q", search) }

// Job shows one job.
func Job(jid string) Address { return address("job", "jid", jid) }

// Requests lists minions' requests.
func Requests(minion, master, outcome string) Address {
	return address("requests", "minion", minion, "master", master, "outcome", outcome)
}

// Events is the journal.
func Events(eventType, minion string) Address {
	return address("events", "type", eventType, "minion", minion)
}

// address takes each filter's name and then its value.
func address(name string, filters ...string) Address {
	query := url.Values{}
	for i := 0; i < len(filters); i += 2 {
		if filters[i+1] != "" {
			query.Set(filters[i], filters[i+1])
		}
	}
	return Address("#/" + strings.TrimSuffix(name+"?"+query.Encode(), "?"))
}
