package console

import (
	"context"
	"fmt"
	"net/url"

	"github.com/saltweir/saltweir/internal/observe/advise"
)

// Advice asks how many workers the masters need.
func (c *Client) Advice(ctx context.Context, q advise.Question) (advise.Report, error) {
	query := url.Values{}
	if q.Workers > 0 {
		query.Set("workers", fmt.Sprint(q.Workers))
	}
	if q.Window > 0 {
		query.Set("window", q.Window.String())
	}
	return get[advise.Report](ctx, c, "advice", query)
}

// Advice shows each answer, and then how it was reached.
func (p *Printer) Advice(r advise.Report) {
	measured := false
	for i, a := range r.Masters {
		if i > 0 {
			p.blank()
		}
		var rows [][]cell
		if a.Need == nil {
			p.table([]cell{word(a.Master).in(strong), text("too little data: %s.", a.Lacking)})
		} else {
			measured = true
			p.table([]cell{word(a.Master).in(strong), conclusion(r, *a.Need)})
			rows = workings(r, a)
		}
		if s := a.SignIn; s != nil {
			rows = append(rows, []cell{{}, word("after a failover"), word(duration(s.Seconds)), text("for the fleet to auth: %s x %s / %s, from %s",
				plural(s.Minions, "minion"), duration(s.ServiceSeconds), plural(r.Workers, "worker"), plural(s.Samples, "auth"))})
		} else if a.Need != nil {
			rows = append(rows, []cell{{}, word("after a failover"), word("unknown"), word("it has answered too few auths since saltweir started")})
		}
		p.table(rows...)
	}
	p.blank()
	switch {
	case !measured:
		p.Say("Ask again after the fleet's heaviest work, such as a highstate or `salt '*' saltutil.refresh_pillar`.")
	case r.WorkersAssumed:
		p.table([]cell{text("This assumes Salt's default of %d workers. If worker_threads is set, give --workers: under load the service time depends on it.", r.Workers).in(caution)})
		fallthrough
	default:
		p.Say("More workers help only while the master has idle cores and memory. A standby needs as many as the active master.")
	}
}

func conclusion(r advise.Report, need advise.Need) cell {
	has := "has"
	if r.WorkersAssumed {
		has = "is assumed to have"
	}
	if need.Workers > r.Workers {
		return text("needs more workers: set worker_threads: %d (it %s %d).", need.Workers, has, r.Workers).in(caution)
	}
	return text("has enough workers: it needs %d, and %s %d.", need.Workers, has, r.Workers).in(good)
}

func workings(r advise.Report, a advise.Advice) [][]cell {
	n := a.Need
	headroom := text("%.0f%%", 100*n.Headroom)
	if n.Headroom < 0 {
		headroom = word("none").in(bad)
	}
	return [][]cell{
		{{}, word("arrival rate"), text("%.1f/s", n.Rate), text("%s (%d for pillar, %d unanswered) in the busiest %gs since %s",
			plural(n.Arrivals, "request"), n.Pillars, n.Abandoned, r.WindowSeconds, clock(a.Since))},
		{{}, word("service time"), word(duration(n.ServiceSeconds)), text("of a worker, for each; they also waited %s in the master and %s in saltweir",
			duration(n.MasterWaitSeconds), duration(n.QueueSeconds))},
		{{}, word("busy workers"), text("%.2f", n.BusyWorkers), word("= arrival rate x service time")},
		{{}, word("workers needed"), text("%d", n.Workers), text("= busy workers / %g, rounded up; never a cut to below 3", r.TargetBusy)},
		{{}, word("headroom"), headroom, text("that load asks for %.0f%% of the time of %s", 100*(1-n.Headroom), plural(r.Workers, "worker"))},
	}
}
