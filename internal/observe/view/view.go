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

// With adds a filter.
func (a Address) With(filter, value string) Address {
	switch {
	case value == "":
		return a
	case strings.Contains(string(a), "?"):
		a += "&"
	default:
		a += "?"
	}
	return a + Address(filter+"="+url.QueryEscape(value))
}

// Overview is the first view, with the finding of that code picked out.
func Overview(code string) Address { return Address("#/").With("finding", code) }

// Masters shows masters side by side.
func Masters(pool, master string) Address {
	return Address("#/masters").With("master", master).With("pool", pool)
}

// Minions is the roster.
func Minions(search, pool, master, state string) Address {
	return Address("#/minions").With("master", master).With("pool", pool).With("q", search).With("state", state)
}

// Minion shows one minion.
func Minion(id, pool string) Address { return Address("#/minion").With("id", id).With("pool", pool) }

// Jobs lists jobs.
func Jobs(search string) Address { return Address("#/jobs").With("q", search) }

// Job shows one job.
func Job(jid string) Address { return Address("#/job").With("jid", jid) }

// Requests lists minions' requests.
func Requests(minion, master, outcome string) Address {
	return Address("#/requests").With("master", master).With("minion", minion).With("outcome", outcome)
}

// Events is the journal. Its types are globs, with commas between them.
func Events(types, minion string) Address {
	return Address("#/events").With("minion", minion).With("type", types)
}
