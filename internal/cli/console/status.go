package console

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/report"
)

// Verdict says whether the fleet is safe.
type Verdict string

// The verdicts.
const (
	Safe   Verdict = "safe"
	AtRisk Verdict = "at_risk" // minions are served, but would not all be after a failure
	Down   Verdict = "down"    // a pool has no master
)

// Overview is /api/v1/status and what is needed to judge it. Its JSON form is a promise.
type Overview struct {
	Verdict  Verdict            `json:"verdict"`
	Summary  string             `json:"summary"`
	Version  string             `json:"version"`
	Findings []findings.Finding `json:"findings"`
	report.Status
	Standbys []readiness.Standby `json:"standbys"`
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
	moves, err := c.latestEvents(ctx, []string{string(journal.MasterChanged)}, 1)
	if len(moves.Events) > 0 {
		o.LastMove = &moves.Events[0]
	}
	o.Standbys = survey.Standbys
	o.Verdict, o.Summary = o.judge()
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

// judge goes by the masters themselves where it can, since findings lag them by a moment.
func (o Overview) judge() (Verdict, string) {
	var down, risks []string
	checked := true
	for _, pool := range o.Pools {
		live, fit, ready := o.spares(pool)
		switch {
		case !pool.Ready:
			down = append(down, fmt.Sprintf("pool %q has no master in service, so its %s cannot be reached", pool.Name, plural(pool.Subscribers, "minion")))
		case pool.Policy == config.Lane && len(pool.Masters) == 1: // the other lanes stand by for it
		case live == 0:
			risks = append(risks, fmt.Sprintf("pool %q has no standby", pool.Name))
		case fit == 0:
			risks = append(risks, fmt.Sprintf("no standby of pool %q is ready", pool.Name))
		default:
			checked = checked && ready > 0
		}
	}
	switch served := o.served(); {
	case len(down) > 0:
		return Down, strings.Join(down, "; ")
	case len(risks) > 0:
		return AtRisk, served + ", but " + strings.Join(risks, ", and ")
	case o.Has(findings.Critical):
		return AtRisk, served + ", but there is a critical finding"
	case len(o.Pools) > 1:
		return Safe, served + ", and none depends on a single one"
	case checked:
		return Safe, served + ", and a standby is ready"
	default:
		return Safe, served + ", and a standby is up, though not fully checked"
	}
}

// spares counts the masters that could take over: those that are live, those of
// them with nothing known against them, and those known to be ready.
func (o Overview) spares(pool report.PoolStatus) (live, fit, ready int) {
	for _, m := range pool.Masters {
		if !m.State.Live() || m.Drained || m.Draining || m.Active && pool.Policy != config.Spread {
			continue
		}
		s := o.standby(pool.Name, m.Address)
		live++
		if !unfit(s) {
			fit++
		}
		if s.Ready {
			ready++
		}
	}
	if pool.Policy == config.Spread { // each stands by for the others, and none for itself
		return max(live-1, 0), max(fit-1, 0), max(ready-1, 0)
	}
	return live, fit, ready
}

func (o Overview) served() string {
	if len(o.Pools) != 1 {
		return fmt.Sprintf("all %d pools have a master", len(o.Pools))
	}
	active := activeMasters(o.Pools[0])
	if len(active) == 1 {
		return fmt.Sprintf("%s serves %s", active[0], plural(o.Pools[0].Subscribers, "minion"))
	}
	return fmt.Sprintf("%d masters serve %s", len(active), plural(o.Pools[0].Subscribers, "minion"))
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
	label := map[Verdict]cell{Safe: word("SAFE").in("1;" + good), AtRisk: word("AT RISK").in("1;" + caution), Down: word("DOWN").in(bad)}[o.Verdict]
	rows := [][]cell{{label, word(o.Summary + ".").in(strong)}}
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
		rows = append(rows, []cell{word(f.Severity).in(severityTone(f.Severity)), {text: p.age(f.Since), right: true}, word(f.Message)})
		if remedies {
			rows = append(rows, []cell{{}, {}, word("-> " + f.Remedy).in(faint)})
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
		rows := [][]cell{heading("MASTER", "STATE", ">FOR", "ROLE", ">MINIONS", ">SENT", ">QUEUED", "REASON")}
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
				number(m.Subscribers), number(m.InFlight), number(m.Queued), word(m.Reason),
			})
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
	case unfit(s):
		return word("standby, not ready").in(bad)
	case s.Ready:
		return word("standby, ready")
	default:
		return word("standby")
	}
}
