package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/demo"
)

func newDemoCommand() *cobra.Command {
	var (
		pause time.Duration
		once  bool
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a failover, with simulated masters and minions",
		Long: `Run saltweir between two simulated masters and 300 simulated minions, on free
ports of 127.0.0.1. The demo prints the status page's address, then kills and
revives the active master until Ctrl-C. It needs no Salt and leaves nothing behind.`,
		Example: "  saltweir demo\n  saltweir demo --once --pause 2s",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if pause < 0 {
				return fmt.Errorf("--pause is %s; give a time such as 20s", pause)
			}
			ctx, stop := demo.UntilStopped(cmd.Context())
			defer stop()
			if err := runDemo(ctx, cmd.OutOrStdout(), pause, once); err != nil && !errors.Is(err, context.Cause(ctx)) {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "\nThe demo has stopped, and its files are removed.")
			return nil
		},
	}
	cmd.Flags().DurationVar(&pause, "pause", 20*time.Second, "`TIME` before each kill and each revival")
	cmd.Flags().BoolVar(&once, "once", false, "stop after one failover")
	return cmd
}

func runDemo(ctx context.Context, out io.Writer, pause time.Duration, once bool) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	const minions = 300
	groups := []demo.Group{{Name: "sim-web", Size: minions - 100}, {Name: "sim-db", Size: 40}, {Name: "sim-cache", Size: 60}}
	fmt.Fprintf(out, "SIMULATED: a real saltweir, but its 2 masters and %d minions are not real Salt.\n", minions)
	fmt.Fprintln(out, "For real Salt, run `make demo-salt`. Ctrl-C stops everything.")
	return demo.Simulate(ctx, binary, groups, func(ctx context.Context, s *demo.Simulation) error {
		fmt.Fprintf(out, "\n  Open the status page:    http://%s/\n", s.Admin)
		fmt.Fprintf(out, "  Or in another terminal:  %s status --state-dir %s\n\n", os.Args[0], s.StateDir)
		story := demo.Story{Cast: s, Minions: minions, Admin: s.Admin, Pause: pause, Out: out}
		for {
			if err := story.Failover(ctx); err != nil {
				return err
			}
			fmt.Fprintf(out, "\nMinions that had to reconnect: %d of %d.\n", s.Disconnects(), minions)
			if once {
				return nil
			}
			fmt.Fprintf(out, "Once more, the other way round. The page is still at http://%s/\n\n", s.Admin)
		}
	})
}
