package console

import (
	"context"

	"github.com/saltweir/saltweir/internal/observe/mirror"
)

// Drift returns how the masters differ.
func (c *Client) Drift(ctx context.Context) (mirror.Drift, error) {
	return get[mirror.Drift](ctx, c, "drift", nil)
}

// Drift shows each pair of masters once, though several pools may list it.
func (p *Printer) Drift(drift mirror.Drift) {
	if len(drift.Pairs) == 0 {
		p.Say("There are no two masters in one pool to compare.")
	}
	shown := map[[2]string]bool{}
	for _, pair := range drift.Pairs {
		a, b := pair.Masters[0], pair.Masters[1]
		if shown[pair.Masters] || shown[[2]string{b, a}] {
			continue
		}
		if len(shown) > 0 {
			p.blank()
		}
		shown[pair.Masters] = true
		switch {
		case !pair.Compared && pair.Count == 0:
			p.table([]cell{text("%s and %s have not been compared: %s.", a, b, pair.Reason).in(caution)})
		case !pair.Compared:
			p.table([]cell{text("%s and %s cannot be compared now: %s. When they last were, they differed in %s:",
				a, b, pair.Reason, plural(pair.Count, "thing")).in(caution)})
		case pair.Count == 0:
			p.Say("%s and %s serve the same.", a, b)
		default:
			p.table([]cell{text("%s and %s differ in %s:", a, b, plural(pair.Count, "thing")).in(strong)})
		}
		p.differences(pair)
	}
}

func (p *Printer) differences(pair mirror.Pair) {
	if len(pair.Differences) == 0 {
		return
	}
	rows := [][]cell{heading("KIND", "ENV", "PATH", ">FOR", "HOW")}
	for _, d := range pair.Differences {
		how := "differs"
		if d.OnlyOn != "" {
			how = "only on " + d.OnlyOn
		}
		rows = append(rows, []cell{word(d.Kind), word(orDash(d.Env)), word(d.Path), {text: p.age(d.Since), right: true}, word(how)})
	}
	p.table(rows...)
	if more := pair.Count - len(pair.Differences); more > 0 {
		p.Say("These are the oldest; %d more are not listed.", more)
	}
}
