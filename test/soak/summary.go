package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

func (o *outcome) print(replay string, took time.Duration) {
	if o.err == nil {
		fmt.Printf("ok    %s: %d faults in %v; %v, then %v after %d requests\n",
			o.name(), o.faults, took.Round(time.Second), o.first, o.last, o.last.requests)
		return
	}
	indent := func(text string) string { return "      " + strings.ReplaceAll(text, "\n", "\n      ") }
	fmt.Printf("FAIL  %s, seed %d. The faults so far:\n%s\n      What went wrong:\n%s\n      Logs: %s\n      Replay: %s\n",
		o.name(), o.seed, indent(strings.Join(o.story, "\n")), indent(o.err.Error()), o.dir, replay)
}

// summarize prints a column for each world and transport.
func summarize(out io.Writer, outcomes []*outcome) error {
	var columns []string
	groups := map[string][]*outcome{}
	for _, world := range []string{"simulated-zeromq", "simulated-tcp", "real-zeromq", "real-tcp"} {
		for _, o := range outcomes {
			if strings.HasPrefix(o.name(), world) {
				groups[world] = append(groups[world], o)
			}
		}
		if groups[world] != nil {
			columns = append(columns, world)
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n\t%s\n", strings.Join(columns, "\t"))
	total := func(column string, count func(*outcome) int) (n int) {
		for _, o := range groups[column] {
			n += count(o)
		}
		return n
	}
	row := func(name string, count func(*outcome) int) {
		fmt.Fprint(table, name)
		for _, column := range columns {
			fmt.Fprintf(table, "\t%d", total(column, count))
		}
		fmt.Fprintln(table)
	}

	row("faults", func(o *outcome) (n int) {
		for _, k := range kinds {
			n += o.counts[k.name]
		}
		return n
	})
	for _, k := range kinds {
		row("  "+k.name, func(o *outcome) int { return o.counts[k.name] })
	}
	row(ordersRefused, func(o *outcome) int { return o.counts[ordersRefused] })
	row("failovers", func(o *outcome) int { return len(o.ledger.find("", failover)) })
	row("  that no fault caused", func(o *outcome) int { return o.ledger.needlessFailovers() })
	row("planned moves", func(o *outcome) int { return len(o.ledger.find("", plannedMove)) })
	row("presence events", func(o *outcome) int { return len(o.ledger.events) })
	row("jobs", func(o *outcome) int { return len(o.ledger.jobs) })
	row("returns expected", func(o *outcome) int { return o.verdict.expected })
	row("returns received", func(o *outcome) int { return o.verdict.returned })
	fmt.Fprintf(table, "exceptions: times used (occasions)%s\n", strings.Repeat("\t", len(columns)))
	for _, e := range exceptions {
		fmt.Fprint(table, "  "+e.name)
		for _, column := range columns {
			fmt.Fprintf(table, "\t%d (%d)",
				total(column, func(o *outcome) int { return o.verdict.excused[e].times }),
				total(column, func(o *outcome) int { return len(o.verdict.excused[e].troubles) }))
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

// needlessFailovers counts those from a master that had no fault, as when the machine stalls.
func (l *ledger) needlessFailovers() (n int) {
	for _, move := range l.find("", failover) {
		if !anyOverlaps(l.find(move.subject, masterGone, masterMute), move.from.Add(-reconnecting/2), move.from) {
			n++
		}
	}
	return n
}
