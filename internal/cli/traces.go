package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/internal/observe/view"
)

func newTracesCommand() *cobra.Command {
	var (
		running target
		only    scope
		q       console.TraceQuery
		asJSON  bool
	)
	views := []string{string(traces.Recent), string(traces.Slowest), string(traces.Failed)}
	var outcomes []string
	for _, outcome := range traces.Outcomes() {
		outcomes = append(outcomes, string(outcome))
	}
	cmd := &cobra.Command{
		Use:   "traces [recent|slowest|failed]",
		Short: "Show the recent, the slowest or the failed requests",
		Long: `Show minions' requests, and how long each waited in saltweir and took at its
master: the recent ones, the slowest of the last hour, or the failed ones.`,
		Example: `  saltweir traces slowest
  saltweir traces failed --minion 'db*'`,
		ValidArgs: views,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && !slices.Contains(views, args[0]) {
				return fmt.Errorf("there is no view %q; %s", args[0], console.Suggest(args[0], views))
			}
			return noArguments(cmd, args[min(len(args), 1):])
		},
		RunE: running.reading(func(cmd *cobra.Command, args []string, c *console.Client) error {
			if q.Limit < 1 {
				return errors.New("--limit: give a number from 1 up")
			}
			for _, outcome := range q.Outcomes {
				if !slices.Contains(outcomes, outcome) {
					return fmt.Errorf("--outcome: there is no outcome %q; %s", outcome, console.Suggest(outcome, outcomes))
				}
			}
			if _, _, err := only.resolve(cmd.Context(), c); err != nil {
				return err
			}
			if q.Pool, q.Master = only.pool, only.master; len(args) > 0 {
				q.View = traces.View(args[0])
			}
			q.NoRoutine = q.View == traces.Failed && len(q.Outcomes) == 0 && !asJSON
			page, err := c.Traces(cmd.Context(), q)
			if err != nil {
				return err
			}
			to := view.Requests(q.Minion, q.Master, single(q.Outcomes)).With("pool", q.Pool).With("q", q.Search).With("view", string(q.View))
			return show(cmd, asJSON, page, linked(cmd, &running, to, (*console.Printer).Traces))
		}),
	}
	running.addMinionFlag(cmd, &q.Minion, "only of the minions that match this `GLOB`")
	running.addSearchFlag(cmd, &q.Search, "the minion's id, or at the start of its address")
	cmd.Flags().StringArrayVar(&q.Outcomes, "outcome", nil, "only those with this `OUTCOME`, such as abandoned; may be repeated")
	completeFlag(cmd, "outcome", oneOf(outcomes...))
	only.addFlags(cmd, &running)
	cmd.Flags().IntVarP(&q.Limit, "limit", "n", 20, "show `N` requests")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
