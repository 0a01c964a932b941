package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/view"
)

func newJobsCommand() *cobra.Command {
	var (
		running target
		only    scope
		q       console.JobQuery
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "jobs [FUNCTION...]",
		Short: "List the latest jobs, with their returns and failures",
		Long: `List the latest jobs, newest first: how many minions have returned each, how many
failed, and which was slowest. A FUNCTION may be a glob.

Jobs are encrypted, so this needs a link, or else identity or session_keys, in the
config file.`,
		Example: `  saltweir jobs 'state.*' --failed
  saltweir jobs --minion db1`,
		ValidArgsFunction: running.completeJobs(func(j jobs.Summary) string { return j.Function }),
		RunE: running.reading(func(cmd *cobra.Command, functions []string, c *console.Client) error {
			if q.Limit < 1 {
				return errors.New("--limit: give a number from 1 up")
			}
			if slices.Contains(functions, "") {
				return fmt.Errorf("a function is empty; see `%s --help`", cmd.CommandPath())
			}
			if _, _, err := only.resolve(cmd.Context(), c); err != nil {
				return err
			}
			q.Functions, q.Pool = functions, only.pool
			q.Polls = q.Polls || slices.Contains(functions, "saltutil.find_job")
			page, err := c.Jobs(cmd.Context(), q)
			if err != nil {
				return err
			}
			if page.Total == 0 && len(functions) == 1 && q.Search == "" && !asJSON { // as for a jid
				q.Functions, q.Search = nil, functions[0]
				if near, err := c.Jobs(cmd.Context(), q); err == nil && near.Total > 0 {
					page = near
					saySearched(cmd, "function", q.Search)
				}
			}
			to := view.Jobs(cmp.Or(q.Search, single(functions))).With("minion", q.Minion).With("pool", q.Pool)
			if q.Failed {
				to = to.With("failed", "true")
			}
			return show(cmd, asJSON, page, linked(cmd, &running, to, (*console.Printer).Jobs))
		}),
	}
	cmd.Flags().BoolVar(&q.Failed, "failed", false, "only those that failed on some minion")
	running.addMinionFlag(cmd, &q.Minion, "only those that the minion of this `ID` has returned")
	cmd.Flags().BoolVar(&q.Polls, "polls", false, "also the saltutil.find_job with which the salt command waits")
	cmd.Flags().StringVar(&q.Search, "search", "", "only those with this `TEXT`, in any letter case, in the jid, function, target or user")
	only.addPoolFlag(cmd, &running)
	cmd.Flags().IntVarP(&q.Limit, "limit", "n", 20, "show `N` jobs")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
