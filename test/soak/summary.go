package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/saltweir/saltweir/test/store"
)

func (o *outcome) describe(replay string, took time.Duration) string {
	if o.err == nil {
		return fmt.Sprintf("ok    %s: %d faults in %v; %v, then %v after %d requests\n",
			o.name(), o.faults, took.Round(time.Second), o.first, o.last, o.last.requests)
	}
	indent := func(text string) string { return "      " + strings.ReplaceAll(text, "\n", "\n      ") }
	return fmt.Sprintf("FAIL  %s, seed %d (%s, identity: %t, failback: %t). The faults so far:\n%s\n      What went wrong:\n%s\n      Logs: %s\n      Replay: %s\n",
		o.name(), o.seed, o.policy, o.identity, o.failback, indent(strings.Join(o.story, "\n")), indent(o.err.Error()), o.dir, replay)
}

// tally is a rig's share of the summary. All have the same rows.
type tally struct {
	Rig, Column, Replay string
	Failed              bool
	Rows                []row
}

type row struct {
	Name             string
	Count, Occasions int
	Of               int // the whole that Count is a share of
}

func (r row) figures() string {
	text := fmt.Sprint(r.Count)
	if r.Count > 0 && r.Of > 0 {
		text += fmt.Sprintf(" = %.2f%%", 100*float64(r.Count)/float64(r.Of))
	}
	if r.Occasions > 0 {
		text += fmt.Sprintf(" (%d)", r.Occasions)
	}
	return text
}

func (o *outcome) tally(replay string) tally {
	t := tally{Rig: o.name(), Column: o.column(), Replay: replay, Failed: o.err != nil}
	add := func(name string, n int) { t.Rows = append(t.Rows, row{Name: name, Count: n}) }
	add("faults", 0)
	for _, k := range allKinds {
		add("  "+k.name, o.counts[k.name])
		t.Rows[0].Count += o.counts[k.name]
	}
	add(ordersRefused, o.counts[ordersRefused])
	add("failovers", len(o.ledger.find("", failover)))
	add("  that a busy machine caused", o.verdict.starved)
	add("planned moves", len(o.ledger.find("", plannedMove)))
	add(keysChanged, o.counts[keysChanged])
	for _, kind := range store.Kinds {
		add(compared+kind, o.counts[compared+kind])
	}
	add("presence events", len(o.ledger.events))
	add("jobs", len(o.ledger.jobs))
	add("returns expected", o.verdict.expected)
	add("returns received", o.verdict.returned)
	heading := len(t.Rows)
	t.Rows = append(t.Rows, row{Name: "returns excused (on how many occasions)", Of: o.verdict.expected})
	for _, e := range exceptions {
		used := o.verdict.excused[e]
		if e.covers == nil {
			add(e.name, used.times)
			continue
		}
		t.Rows = append(t.Rows, row{"  " + e.name, used.times, len(used.troubles), o.verdict.expected})
		t.Rows[heading].Count += used.times
	}
	return t
}

// summarize prints a column for each world and transport.
func summarize(out io.Writer, tallies []tally) error {
	if len(tallies) == 0 {
		return nil
	}
	var columns []string
	for _, t := range tallies {
		if !slices.Contains(columns, t.Column) {
			columns = append(columns, t.Column)
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n\t%s\n", strings.Join(columns, "\t"))
	for i, first := range tallies[0].Rows {
		fmt.Fprint(table, first.Name)
		for _, column := range columns {
			var sum row
			for _, t := range tallies {
				if t.Column == column {
					sum.Count += t.Rows[i].Count
					sum.Occasions += t.Rows[i].Occasions
					sum.Of += t.Rows[i].Of
				}
			}
			fmt.Fprint(table, "\t", sum.figures())
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}
