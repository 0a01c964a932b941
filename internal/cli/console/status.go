package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/masters"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
)

// Overview is /api/v1/status, with the standbys and the last move. Its JSON form is a promise.
type Overview struct {
	findings.Verdict
	Version  string             `json:"version"`
	Findings []findings.Finding `json:"findings"`
	report.Status
	Standbys []readiness.Standby `json:"standbys"`
	Link     mirror.Survey       `json:"link"`
	LastMove *journal.Entry      `json:"last_move"`
}

// Status returns the state of the pools.
func (c *Client) Status(ctx context.Context) (report.Status, error) {
	return get[report.Status](ctx, c, "status", nil)
}

// Overview asks for all that `status` shows.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	o, err := get[Overview](ctx, c, "status", nil)
	if err != nil {
		return o, err
	}
	survey, err := c.Readiness(ctx)
	if err != nil {
		return o, err
	}
	if o.Link, err = c.Link(ctx); err != nil {
		return o, err
	}
	moves, err := c.latestEvents(ctx, EventQuery{Types: []string{string(journal.MasterChanged)}, Limit: 1})
	if len(moves.Events) > 0 {
		o.LastMove = &moves.Events[0]
	}
	o.Standbys = survey.Standbys
	if o.Word == "" { // an older saltweir, which an upgrade has left running
		o.Verdict = findings.Evidence{Status: o.Status, Findings: o.Findings, Standbys: o.Standbys}.Verdict()
	}
	return o, err
}

// Has reports whether any finding is of that severity.
func (o Overview) Has(severity findings.Severity) bool {
	return slices.ContainsFunc(o.Findings, func(f findings.Finding) bool { return f.Severity == severity })
}

// standby returns the zero value for a master that is not checked as one.
func (o Overview) standby(pool, address string) readiness.Standby {
	i := slices.IndexFunc(o.Standbys, func(s readiness.Standby) bool { return s.Pool == pool && s.Address == address })
	if i < 0 {
		return readiness.Standby{}
	}
	return o.Standbys[i]
}

func activeMasters(pool report.PoolStatus) (addresses []string) {
	for _, m := range pool.Masters {
		if m.Active {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// Status shows the verdict first, then why, then the detail.
func (p *Printer) Status(o Overview) {
	p.verdict(o)
	if len(o.Findings) > 0 {
		p.blank()
		p.findings(o.Findings, true)
	}
	p.pools(o)
}

func (p *Printer) verdict(o Overview) {
	label := map[findings.Word]cell{findings.Safe: word("SAFE"), findings.AtRisk: word("AT RISK"), findings.Down: word("DOWN")}[o.Word].
		in(cmp.Or(map[findings.Severity]tone{findings.Critical: bad, findings.Warning: "1;" + caution}[o.Tone], "1;"+good))
	rows := [][]cell{{label, word(inLocalTime(o.Summary) + ".").in(strong)}}
	if o.Pair != nil && len(o.Pair.Addresses) > 0 {
		rows = append(rows, []cell{{}, pairLine(o.Pair)})
	}
	if move := o.LastMove; move != nil {
		what := "Last failover"
		if move.Planned {
			what = "Last planned move"
		}
		rows = append(rows, []cell{{}, text("%s, %s: %s.", what, p.ago(move.Time), move.Message)})
	}
	p.table(rows...)
}

func severityTone(s findings.Severity) tone {
	return map[findings.Severity]tone{findings.Critical: bad, findings.Warning: caution, findings.Info: faint}[s]
}

func (p *Printer) findings(found []findings.Finding, remedies bool) {
	var rows [][]cell
	for _, f := range found {
		rows = append(rows, []cell{word(f.Severity).in(severityTone(f.Severity)), {text: p.age(f.Since), right: true}, word(inLocalTime(f.Message))})
		if remedies {
			rows = append(rows, []cell{{}, {}, word("-> " + f.Remedy).in(faint)})
			if link := f.View.On(p.Page); link != "" && f.View != "" {
				rows = append(rows, []cell{{}, {}, word(link).in(faint)})
			}
		}
	}
	p.table(rows...)
}

func stateCell(s report.State) cell {
	return word(s).in(map[report.State]tone{report.Up: good, report.Degraded: caution, report.Down: bad}[s])
}

func (p *Printer) pools(o Overview) {
	for _, pool := range o.Pools {
		about := fmt.Sprintf("%s, %s, on %s ports %d and %d", pool.Policy, pool.Transport, pool.Listen, pool.PublishPort, pool.RetPort)
		if pool.HeldRequests > 0 {
			about += "; " + plural(pool.HeldRequests, "request") + " held"
		}
		if pool.Moving {
			about += "; about to move"
		}
		if active := masters.Active(pool); pool.AnyMaster {
			about += "; run jobs on any live master"
		} else if len(active) > 0 && pool.Policy != config.Spread {
			about += "; run jobs on " + active[0]
		}
		rows := [][]cell{heading("MASTER", "STATE", ">FOR", "ROLE", ">MINIONS", ">SENT", ">QUEUED", ">KEPT", "REASON")}
		for _, m := range pool.Masters {
			name, state := m.Address, stateCell(m.State)
			if !strings.Contains(m.Address, m.Name) {
				name += " " + m.Name
			}
			if m.Drained && !m.State.Live() {
				state.tone = faint
			}
			rows = append(rows, []cell{
				word(name), state, {text: p.age(m.Since), right: true}, o.role(pool, m),
				number(m.Subscribers), number(m.InFlight), number(m.Queued), number(m.Kept), word(m.Reason),
			})
		}
		if mirror.HasLink(pool) {
			const column = 4 // after the role
			rows[0] = slices.Insert(rows[0], column, heading("LINK")...)
			for i, m := range pool.Masters {
				link, _ := o.Link.Master(pool.Name, m.Address)
				rows[i+1] = slices.Insert(rows[i+1], column, linkCell(link))
			}
		}
		p.blank()
		p.table([]cell{word("pool " + pool.Name).in(strong), word(about)})
		p.table(rows...)
	}
}

func (o Overview) role(pool report.PoolStatus, m report.MasterStatus) cell {
	s := o.standby(pool.Name, m.Address)
	switch {
	case m.Drained && m.Idle:
		return word("drained").in(caution)
	case m.Drained:
		return word("draining").in(caution)
	case m.Active && m.Fallback:
		return word("fallback").in(caution)
	case m.Active && m.Switched:
		return word("active, switched").in(strong)
	case m.Active:
		return word("active").in(strong)
	case m.Draining && m.Idle:
		return word("removed").in(faint)
	case m.Draining:
		return word("leaving").in(caution)
	case !m.State.Live():
		return word("-")
	case s.Unfit():
		return word("standby, not ready").in(bad)
	case s.Ready:
		return word("standby, ready")
	default:
		return word("standby")
	}
}
