package cli

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/advise"
)

func newAdviseCommand() *cobra.Command {
	var (
		running target
		only    scope
		asJSON  bool
	)
	q := advise.Question{Window: 10 * time.Second}
	cmd := &cobra.Command{
		Use:   "advise",
		Short: "Say how many worker_threads a master needs",
		Long: `Say how many worker_threads each master needs for the busiest time that saltweir
has seen, with the formula and its inputs, and how long the fleet would take to
auth after a failover. Exits with 3 if there is too little data.`,
		Example: `  saltweir advise --workers 8
  saltweir advise --workers 8 --window 1m --master salt1.example.org`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			if cmd.Flags().Changed("workers") && (q.Workers < 1 || q.Workers > 10_000) {
				return errors.New("--workers: give the master's worker_threads, from 1 to 10000")
			}
			if q.Window < time.Second || q.Window > time.Hour {
				return errors.New("--window: give from 1s to 1h")
			}
			status, _, err := only.resolve(cmd.Context(), c)
			if err != nil {
				return err
			}
			r, err := c.Advice(cmd.Context(), q)
			if err != nil {
				return err
			}
			r.Masters = slices.DeleteFunc(r.Masters, func(a advise.Advice) bool {
				return a.Master != cmp.Or(only.master, a.Master) || !slices.Contains(console.MasterNames(status), a.Master)
			})
			measured := slices.ContainsFunc(r.Masters, func(a advise.Advice) bool { return a.Need != nil })
			return cmp.Or(show(cmd, asJSON, r, (*console.Printer).Advice), exitIf(!measured, exitUnfinished))
		}),
	}
	cmd.Flags().IntVar(&q.Workers, "workers", 0, "the masters have `N` worker_threads now (default Salt's, 5)")
	cmd.Flags().Var((*duration)(&q.Window), "window", "a burst should be served within this `DURATION`")
	only.addFlags(cmd, &running)
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
