package console

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

const (
	pageSize  = 10_000 // the most that a route gives
	pollEvery = 200 * time.Millisecond
)

// EventQuery selects events.
type EventQuery struct {
	Types  []string // globs; empty for all
	Minion string   // a glob
	Only   Place
	Limit  int // of the newest, if After is nil
	After  *uint64
	Follow bool
}

func (q EventQuery) selector() func(journal.Entry) bool {
	ofType, ofMinion := roster.Glob(q.Types...), roster.Glob(q.Minion)
	return func(e journal.Entry) bool {
		return (len(q.Types) == 0 || ofType(string(e.Type))) && (q.Minion == "" || e.ID != "" && ofMinion(e.ID)) && q.Only.hasEvent(e)
	}
}

func (c *Client) latestEvents(ctx context.Context, q EventQuery) (journal.Page, error) {
	return get[journal.Page](ctx, c, "events/latest", url.Values{
		"type": q.Types, "minion": {q.Minion}, "pool": {q.Only.Pool}, "master": {q.Only.Master}, "limit": {strconv.Itoa(max(q.Limit, 1))},
	})
}

// Events hands the selected events to show, oldest first. If it is to follow, it
// goes on until ctx ends, across saltweir's restarts, and tells warn of each outage.
func (c *Client) Events(ctx context.Context, q EventQuery, show func(journal.Entry) error, warn func(error)) error {
	selects := q.selector()
	showAll := func(events []journal.Entry) error {
		for _, e := range keep(events, selects) {
			if err := show(e); err != nil {
				return err
			}
		}
		return nil
	}
	page, err := c.latestEvents(ctx, q)
	if err != nil {
		return err
	}
	id, after := page.Journal, page.LastSeq
	if q.After != nil {
		after = min(after, *q.After)
	} else if err := showAll(page.Events[max(len(page.Events)-q.Limit, 0):]); err != nil || !q.Follow {
		return err
	}
	for lost := false; ; {
		page, err := get[journal.Page](ctx, c, "events", url.Values{"after": {fmt.Sprint(after)}, "limit": {fmt.Sprint(pageSize)}})
		switch {
		case err != nil && !q.Follow:
			return err
		case err != nil && !lost && ctx.Err() == nil:
			warn(err)
		case err != nil:
		case page.Journal != id: // the state was lost, and our place with it
			id, after = page.Journal, 0
			continue
		case len(page.Events) > 0:
			after = page.Events[len(page.Events)-1].Seq
			if err := showAll(page.Events); err != nil {
				return err
			}
		}
		lost = err != nil
		if !page.More && (!q.Follow || !pause(ctx, pollEvery)) {
			return nil
		}
	}
}

// CheckEventType refuses a glob that matches no type of event, which would select nothing for ever.
func CheckEventType(glob string) error {
	types := EventTypes()
	if slices.ContainsFunc(types, roster.Glob(glob)) {
		return nil
	}
	return fmt.Errorf("no type of event matches %q; %s", glob, Suggest(glob, types))
}

// EventTypes lists the types of event.
func EventTypes() (types []string) {
	for _, t := range journal.Types() {
		types = append(types, string(t))
	}
	return types
}

// Event shows one event. Its columns are fixed, since later ones are not known yet.
func (p *Printer) Event(e journal.Entry) {
	kind := text("%-16s", e.Type)
	switch {
	case e.Type == journal.FindingRaised:
		kind.tone = severityTone(findings.Severity(e.Severity))
	case e.Type == journal.MasterHealth:
		kind.tone = stateCell(report.State(e.State)).tone
	case e.Type == journal.MasterChanged && !e.Planned:
		kind.tone = bad
	case e.Type == journal.AuditGap:
		kind.tone = caution
	case e.Type == journal.AuditJob, e.Type == journal.AuditRun:
	case e.Type == journal.MasterChanged, e.Type == journal.AuditKey, e.User != "":
		kind.tone = strong
	}
	if e.Code != "" {
		e.Message = inLocalTime(e.Message)
	}
	p.table([]cell{word(clock(e.Time)).in(faint), kind, word(e.Message)})
}
