package console

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

// TraceQuery selects traces. An empty Minion, Pool or Master selects all.
type TraceQuery struct {
	View                 traces.View
	Minion, Pool, Master string
	Search               string
	Outcomes             []string
	NoRoutine            bool
	Limit                int
}

// Traces returns the requests that q selects.
func (c *Client) Traces(ctx context.Context, q TraceQuery) (traces.Page, error) {
	query := url.Values{
		"q": {q.Search}, "outcome": q.Outcomes,
		"view": {string(q.View)}, "minion": {q.Minion}, "pool": {q.Pool}, "master": {q.Master}, "limit": {strconv.Itoa(q.Limit)},
	}
	if q.NoRoutine {
		query.Set("routine", "false")
		// An older saltweir, which an upgrade has left running, refuses that.
		if page, err := get[traces.Page](ctx, c, "traces", query); err == nil {
			return page, nil
		}
		query.Del("routine")
	}
	return get[traces.Page](ctx, c, "traces", query)
}

// Traces shows requests, and where their time went.
func (p *Printer) Traces(page traces.Page) {
	if page.Routine > 0 {
		defer p.Say("Left out: %s answered `bad load`, which is routine after a change of master or of its key; --outcome bad_load lists them.",
			plural(page.Routine, "request"))
	}
	if len(page.Traces) == 0 {
		p.Say("No request that is kept matches.")
		return
	}
	rows := [][]cell{heading("TIME", "MINION", "KIND", "MASTER", ">QUEUED", ">AT MASTER", "OUTCOME")}
	for _, t := range page.Traces {
		outcome, kind, minion := word(t.Outcome), string(t.Kind), t.Minion
		if t.Failed {
			outcome.tone = bad
		}
		if t.Detail != "" {
			outcome.text += ": " + t.Detail
		}
		if t.Kind == "clear" {
			kind += " " + t.Command
		} else if t.Command != "" && (t.Kind == report.KindEncrypted || t.Kind == report.KindPillar) {
			kind = strings.TrimSpace(t.Command + " " + t.Function)
		}
		if minion == "" {
			minion = "(" + t.Address + ")"
		}
		rows = append(rows, []cell{
			word(clock(t.Time)).in(faint), word(minion), word(kind), word(orDash(t.Master)),
			{text: duration(t.QueueSeconds), right: true}, {text: duration(t.MasterSeconds), right: true}, outcome,
		})
	}
	p.table(rows...)
	if page.Total > len(page.Traces) {
		p.blank()
		p.Say("%d shown, of %d that match; --limit shows more.", len(page.Traces), page.Total)
	}
}
