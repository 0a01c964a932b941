package console

import (
	"context"
	"net/url"
	"slices"
	"strconv"

	"github.com/saltweir/saltweir/internal/observe/roster"
)

// MinionQuery selects minions. An empty field selects all.
type MinionQuery struct {
	Globs                       []string
	Search, State, Pool, Master string
}

// Minions returns every minion that q selects, as one page.
func (c *Client) Minions(ctx context.Context, q MinionQuery) (roster.Page, error) {
	all := roster.Page{Minions: []roster.Minion{}}
	for after := ""; ; {
		page, err := get[roster.Page](ctx, c, "minions", url.Values{
			"id": q.Globs, "q": {q.Search}, "state": {q.State}, "pool": {q.Pool}, "master": {q.Master}, "after": {after}, "limit": {strconv.Itoa(pageSize)},
		})
		all.Minions, all.Total, all.Counts = append(all.Minions, page.Minions...), page.Total, page.Counts
		if after = page.Next; err != nil || after == "" {
			return all, err
		}
	}
}

// Minions shows minions, and how many the roster has besides.
func (p *Printer) Minions(page roster.Page) {
	rows := [][]cell{heading("ID", "STATE", ">FOR", "ADDRESS", "MASTER", "KEY", ">LAST REQUEST")}
	for _, m := range page.Minions {
		state := word(roster.Unknown)
		if m.Present != nil && !*m.Present {
			state = word(roster.Absent).in(bad)
		} else if m.Present != nil {
			state = word(roster.Present).in(good)
		}
		rows = append(rows, []cell{
			word(m.ID), state, {text: p.age(m.Since), right: true}, word(orDash(m.Address)), word(orDash(m.Master)),
			word(m.Key), {text: p.ago(m.LastRequest), right: true},
		})
	}
	if slices.ContainsFunc(page.Minions, func(m roster.Minion) bool { return m.Pool != page.Minions[0].Pool }) {
		const column = 4 // before the master
		rows[0] = slices.Insert(rows[0], column, heading("POOL")...)
		for i, m := range page.Minions {
			rows[i+1] = slices.Insert(rows[i+1], column, word(m.Pool))
		}
	}
	if len(page.Minions) > 0 {
		p.table(rows...)
		p.blank()
	}
	counts := page.Counts
	p.Say("%d shown, of %d known; %d present.", len(page.Minions), counts.Known, counts.Present)
	if counts.Unverified > 0 {
		p.Say("Not listed: %s that no master has been seen to accept. One `salt '*' test.ping` settles that.", plural(counts.Unverified, "subscriber"))
	}
	if counts.Unnamed > 0 || slices.ContainsFunc(page.Minions, func(m roster.Minion) bool { return m.Present == nil }) {
		p.Say("Presence is unknown where saltweir cannot read a subscriber's id (%s now). On tcp the id is encrypted: link the masters, "+
			"or give saltweir an `identity` that they accept. On zeromq, leave subscriber_ids on. On ws, no minion gives its id.", plural(counts.Unnamed, "subscription"))
	}
}

// IDs shows minions' ids alone, one a line.
func (p *Printer) IDs(page roster.Page) {
	unwrapped := Printer{out: p.out}
	for _, m := range page.Minions {
		unwrapped.Say("%s", m.ID)
	}
}
