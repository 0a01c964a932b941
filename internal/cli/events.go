package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/view"
)

func newEventsCommand() *cobra.Command {
	var (
		running target
		only    scope
		q       console.EventQuery
		after   uint64
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Show the journal",
		Long: `Show the journal's latest events, oldest first. With --follow, go on to show each
new one, across saltweir's restarts. JSON is one event a line.`,
		Example: `  saltweir events --type 'master.*' --type 'operator.*'
  saltweir events --type 'audit.*'
  saltweir events --follow --json`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			if q.Limit < 0 {
				return errors.New("--limit: give a number from 0 up")
			}
			for _, glob := range q.Types {
				if err := console.CheckEventType(glob); err != nil {
					return fmt.Errorf("--type: %w", err)
				}
			}
			if cmd.Flags().Changed("after") {
				q.After = &after
			}
			// The journal outlasts a master, so an address need not be a present one's.
			if _, err := netip.ParseAddrPort(only.master); err != nil && only != (scope{}) {
				if _, _, err := only.resolve(cmd.Context(), c); err != nil {
					return err
				}
			}
			q.Only = only.place()
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			p := console.NewPrinter(cmd.OutOrStdout())
			err := c.Events(ctx, q, func(e journal.Entry) error {
				if asJSON {
					return p.JSONLine(e)
				}
				p.Event(e)
				return nil
			}, func(err error) {
				console.NewPrinter(cmd.ErrOrStderr()).Say("saltweir: lost touch, and still trying: %v", err)
			})
			// In a pipe, each line is an event.
			if err == nil && p.Terminal() && !asJSON && !q.Follow {
				p.Page = running.page(ctx)
				p.Link(view.Events(strings.Join(q.Types, ","), q.Minion).With("master", only.master).With("pool", only.pool))
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&q.Follow, "follow", "f", false, "wait for further events")
	cmd.Flags().StringArrayVar(&q.Types, "type", nil, "only the types that match this `GLOB`; may be repeated")
	completeFlag(cmd, "type", oneOf(console.EventTypes()...))
	running.addMinionFlag(cmd, &q.Minion, "only of the minions that match this `GLOB`")
	only.addFlags(cmd, &running)
	cmd.Flags().IntVarP(&q.Limit, "limit", "n", 50, "show the latest `N` events, at most 10000")
	cmd.Flags().Uint64Var(&after, "after", 0, "show instead every event after this `SEQ`; 0 is the whole journal")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("limit", "after")
	return cmd
}
