package console

import "github.com/saltweir/saltweir/internal/cli/doctor"

// Checks shows doctor's results: those that are well first, so that the rest stay on the screen.
func (p *Printer) Checks(checks []doctor.Check, onlyProblems bool) {
	var well [][]cell
	counts := map[doctor.Result]int{}
	for _, c := range checks {
		if counts[c.Result]++; c.Result == doctor.OK && !onlyProblems {
			well = append(well, []cell{word(c.Result).in(good), word(c.Subject), word(c.Test), word(c.Message)})
		}
	}
	p.table(well...)
	for _, c := range checks {
		if c.Result == doctor.OK {
			continue
		}
		label := word("FAILED ").in(bad)
		if c.Result == doctor.Warning {
			label = word("WARNING").in(caution)
		}
		p.blank()
		p.table([]cell{label, text("%s: %s", c.Subject, c.Message)}, []cell{{}, word("-> " + c.Remedy)})
	}
	p.blank()
	p.Say("%d ok, %s, %d failed.", counts[doctor.OK], plural(counts[doctor.Warning], "warning"), counts[doctor.Failed])
}
