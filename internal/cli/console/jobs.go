package console

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/saltweir/saltweir/internal/observe/jobs"
)

const (
	needIdentity    = "`identity`, the key of this host's minion, to read publishes"
	needSessionKeys = "`session_keys`, the path of each master's session keys, to read returns"
)

// ErrNoKeys says what to configure before jobs can be seen.
var ErrNoKeys = errors.New("jobs are encrypted, and saltweir has no key and no link; in its config file give the pool a `link` to its masters, or set " +
	needIdentity + ", and " + needSessionKeys + "; see docs/link.md")

// JobQuery selects jobs, as jobs.Query does. Functions are globs.
type JobQuery struct {
	Functions            []string
	Search, Minion, Pool string
	Failed, Polls        bool
	Limit                int
}

// Jobs returns the jobs that q selects, or ErrNoKeys.
func (c *Client) Jobs(ctx context.Context, q JobQuery) (jobs.Page, error) {
	page, err := get[jobs.Page](ctx, c, "jobs", url.Values{
		"function": q.Functions, "q": {q.Search}, "minion": {q.Minion}, "pool": {q.Pool},
		"failed": {strconv.FormatBool(q.Failed)}, "polls": {strconv.FormatBool(q.Polls)}, "limit": {strconv.Itoa(q.Limit)},
	})
	if err == nil && page.Keys == (jobs.Keys{}) {
		err = ErrNoKeys
	}
	return page, err
}

// JobFilter selects among a job's minions. Its totals stay whole.
type JobFilter struct {
	Search string
	Failed bool // or not returned
	Limit  int  // of each list
}

// Job returns one job.
func (c *Client) Job(ctx context.Context, jid string, q JobFilter) (jobs.Detail, error) {
	if jid == "" || strings.ContainsAny(jid, "/.") {
		return jobs.Detail{}, fmt.Errorf("%q is not a job id; `saltweir jobs` lists them", jid)
	}
	job, err := get[jobs.Detail](ctx, c, "jobs/"+jid, url.Values{"q": {q.Search}, "limit": {strconv.Itoa(q.Limit)}})
	if errors.As(err, new(notFound)) {
		if _, err = c.Jobs(ctx, JobQuery{Limit: 1}); err == nil {
			err = fmt.Errorf("saltweir has no job %s; it keeps the latest since its start, and `saltweir jobs` lists them", jid)
		}
	}
	job.Returns = keep(job.Returns, func(a jobs.Answer) bool { return !q.Failed || !a.Success }) // failures come first
	return job, err
}

// Jobs shows a line for each job.
func (p *Printer) Jobs(page jobs.Page) {
	columns := []string{"JID", "STARTED", "FUNCTION", "TARGET", ">RETURNED", ">FAILED", "NOT RETURNED", "SLOWEST"}
	if page.Keys.Link {
		columns = append(columns, "USER")
	}
	rows := [][]cell{heading(columns...)}
	for _, j := range page.Jobs {
		returned, failed, slowest := number(j.Returned), number(j.Failed), word("-")
		switch {
		case j.Returned > 0:
			slowest = text("%s (%s)", j.Slowest, duration(j.SlowestSeconds))
		case j.Unheard:
			slowest = word("it reached no minion").in(caution)
		}
		if j.Returned == 0 && !page.Keys.SessionKeys && !page.Keys.Link {
			returned.text, failed.text = "-", "-"
		}
		if j.Failed > 0 {
			failed.tone = bad
		}
		rows = append(rows, []cell{
			word(j.JID), word(p.ago(j.Time)).in(faint), word(j.Function), word(shortTarget(j)), returned, failed, missing(j), slowest, word(orDash(j.User)),
		}[:len(columns)])
	}
	if len(page.Jobs) == 0 {
		p.Say("No job that is kept matches.")
	} else {
		p.table(rows...)
	}
	if page.Total > len(page.Jobs) {
		p.blank()
		p.Say("%d shown, of %d that match; --limit shows more.", len(page.Jobs), page.Total)
	}
	p.missingKey(page.Keys)
}

func missing(j jobs.Summary) cell {
	switch {
	case !j.MissingKnown:
		return word("unknown")
	case j.MissingTotal == 0:
		return word("0")
	case j.MissingTotal > len(j.MissingFirst):
		j.MissingFirst = append(slices.Clip(j.MissingFirst), "...")
	}
	return text("%d: %s", j.MissingTotal, strings.Join(j.MissingFirst, ", ")).in(caution)
}

// shortTarget gives the kind of target where no engine has told the target itself.
func shortTarget(j jobs.Summary) string {
	if j.Target == "" {
		return orDash(j.TargetType)
	}
	return jobs.Cut(j.Target, 30)
}

func (p *Printer) missingKey(keys jobs.Keys) {
	switch {
	case keys.Link:
	case !keys.SessionKeys:
		p.blank()
		p.Say("Only the returns of minions before protocol 3 are seen. Set %s.", needSessionKeys)
	case !keys.Identity:
		p.blank()
		p.Say("A job is seen only from its first return on. Set %s.", needIdentity)
	}
}

// Job shows who has returned a job, who failed, who was slowest and who is awaited.
func (p *Printer) Job(j jobs.Detail) {
	label := func(name string) cell { return word(name).in(faint) }
	started := text("%s, %s", clock(j.Time), p.ago(j.Time))
	switch j.TimeFrom {
	case jobs.ByPublish:
		started.text += fmt.Sprintf(", on %s with a %s target", j.Master, j.TargetType)
	case jobs.ByJID:
		started.text += ", by the master's clock; its publish was not read"
	case jobs.ByFirstReturn:
		started.text += ", at its first return; its publish was not read"
	}
	rows := [][]cell{{label("Job"), text("%s  %s", j.JID, j.Function).in(strong)}, {label("Started"), started}}
	if j.Target != "" {
		rows = append(rows, []cell{label("Target"), word(j.Target)}, []cell{label("User"), word(orDash(j.User))})
	}
	rows = append(rows, []cell{label("Minions"), tally(j)})
	if j.Returned > 0 {
		rows = append(rows, []cell{label("Slowest"), text("%s (%s)", j.Slowest, duration(j.SlowestSeconds))})
	}
	p.table(append(rows, []cell{label("Trace"), word(orDash(j.TraceID))})...)

	if len(j.Returns)+len(j.Missing) > 0 {
		p.blank()
		p.table(minionsOfJob(j)...)
	}
	if hidden := j.Returned - len(j.Returns) + j.MissingTotal - len(j.Missing); hidden > 0 {
		p.blank()
		p.Say("%s not shown, because of --limit or a filter.", plural(hidden, "minion"))
	}
	p.missingKey(j.Keys)
}

func tally(j jobs.Detail) cell {
	c := text("%d returned, %d of them failed", j.Returned, j.Failed)
	switch {
	case j.Unheard:
		return word("none: no minion listened to that master").in(bad)
	case j.Returned == 0 && !j.Keys.SessionKeys && !j.Keys.Link:
		return word("no return was read")
	case j.MissingKnown:
		c.text += fmt.Sprintf("; %d not returned", j.MissingTotal)
	default:
		c.text += "; who else was targeted is not known"
	}
	if j.Failed > 0 {
		c.tone = bad
	} else if j.MissingTotal > 0 {
		c.tone = caution
	}
	return c
}

func minionsOfJob(j jobs.Detail) [][]cell {
	rows := [][]cell{heading("MINION", "RESULT", ">TOOK", "MASTER", "NOTE")}
	for _, m := range j.Missing {
		note := ""
		if m.Present != nil && !*m.Present {
			note = "not connected"
		} else if m.Present != nil && m.Since.After(j.Time) {
			note = "connected only since the job began"
		}
		rows = append(rows, []cell{word(m.Minion), word("no return").in(caution), {text: "-", right: true}, word("-"), word(note)})
	}
	for _, r := range j.Returns {
		result := word("ok").in(good)
		var notes []string
		if !r.Success {
			result, notes = word("failed").in(bad), []string{fmt.Sprintf("retcode %d", r.Retcode)}
		}
		if r.Syndic != "" {
			notes = append(notes, "through syndic "+r.Syndic)
		}
		if r.Repeats > 0 {
			notes = append(notes, fmt.Sprintf("returned %d times", r.Repeats+1))
		}
		rows = append(rows, []cell{word(r.Minion), result, {text: duration(r.Seconds), right: true}, word(r.Master), word(strings.Join(notes, ", "))})
	}
	return rows
}
