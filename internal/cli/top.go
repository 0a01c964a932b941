package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
)

func newTopCommand() *cobra.Command {
	var (
		running target
		only    scope
	)
	opts := console.TopOptions{Interval: time.Second}
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch masters, traffic and events live",
		Long: `Watch masters, traffic and events live, until q or Ctrl-C. In a pipe, or with
--count or --json, one picture follows another. The verdict and the traffic are
always those of the whole saltweir.`,
		Example: `  saltweir top
  saltweir top --count 1 --json`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			if opts.Interval < 100*time.Millisecond {
				return errors.New("--interval: give at least 100ms")
			}
			if opts.Count < 0 {
				return errors.New("--count: give a number from 1 up")
			}
			if _, _, err := only.resolve(cmd.Context(), c); err != nil {
				return err
			}
			opts.Only = only.place()
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			return c.Top(ctx, cmd.OutOrStdout(), opts)
		}),
	}
	only.addFlags(cmd, &running)
	cmd.Flags().Var((*duration)(&opts.Interval), "interval", "the `DURATION` between pictures")
	cmd.Flags().IntVar(&opts.Count, "count", 0, "stop after `N` pictures")
	addJSONFlag(cmd, &opts.JSON)
	running.addReadFlags(cmd)
	return cmd
}
