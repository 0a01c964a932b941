package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/internal/observe/view"
)

func newJobCommand() *cobra.Command {
	var (
		running target
		q       console.JobFilter
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "job JID",
		Short: "Show who has returned a job, who failed, and who was slowest",
		Long: `Show one job: the minions that have not returned it, where its target lets that be
known, then those on which it failed, then the rest, slowest first.

Jobs are encrypted, so this needs the link, or identity or session_keys in the config file.`,
		Example:           "  saltweir job 20260105031207123456",
		ValidArgsFunction: once(running.completeJobs(func(j jobs.Summary) string { return j.JID })),
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("give a job id; `%s jobs` lists them", cmd.Root().Name())
			}
			return noArguments(cmd, args[1:])
		},
		RunE: running.reading(func(cmd *cobra.Command, args []string, c *console.Client) error {
			if q.Limit < 1 {
				return errors.New("--limit: give a number from 1 up")
			}
			job, err := c.Job(cmd.Context(), args[0], q)
			if err != nil {
				return err
			}
			return show(cmd, asJSON, job, linked(cmd, &running, view.Job(job.JID).With("q", q.Search), (*console.Printer).Job))
		}),
	}
	cmd.Flags().BoolVar(&q.Failed, "failed", false, "only the minions on which it failed, or that have not returned")
	running.addSearchFlag(cmd, &q.Search, "the minion's id")
	cmd.Flags().IntVarP(&q.Limit, "limit", "n", 50, "show `N` minions that have returned, and as many that have not")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
