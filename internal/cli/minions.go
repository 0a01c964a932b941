package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/observe/view"
)

func newMinionsCommand() *cobra.Command {
	var (
		running         target
		only            scope
		state, search   string
		idsOnly, asJSON bool
	)
	states := []string{string(roster.Present), string(roster.Absent), string(roster.Unknown)}
	cmd := &cobra.Command{
		Use:   "minions [GLOB...]",
		Short: "List minions, and whether they are connected",
		Example: `  saltweir minions 'web*'
  saltweir minions --search 192.0.2.
  saltweir minions --state absent --ids
  saltweir minions --master salt1.example.org`,
		ValidArgsFunction: running.completeMinions(""),
		RunE: running.reading(func(cmd *cobra.Command, globs []string, c *console.Client) error {
			if cmd.Flags().Changed("state") && !slices.Contains(states, state) {
				return fmt.Errorf("--state: there is no state %q; %s", state, console.Suggest(state, states))
			}
			if slices.Contains(globs, "") {
				return fmt.Errorf("a glob is empty; see `%s --help`", cmd.CommandPath())
			}
			if _, _, err := only.resolve(cmd.Context(), c); err != nil {
				return err
			}
			q := console.MinionQuery{Globs: globs, Search: search, State: state, Pool: only.pool, Master: only.master}
			page, err := c.Minions(cmd.Context(), q)
			if err != nil {
				return err
			}
			if idsOnly {
				return show(cmd, asJSON, page, (*console.Printer).IDs)
			}
			// A script must get only what its glob matches. A person is better served by what is near.
			if len(page.Minions) == 0 && len(globs) == 1 && search == "" && !asJSON {
				q.Globs, q.Search = nil, globs[0]
				if near, err := c.Minions(cmd.Context(), q); err == nil && len(near.Minions) > 0 {
					page = near
					saySearched(cmd, "id", q.Search)
				}
			}
			return show(cmd, asJSON, page, linked(cmd, &running, view.Minions(cmp.Or(search, single(globs)), only.pool, only.master, state), (*console.Printer).Minions))
		}),
	}
	cmd.Flags().StringVar(&state, "state", "", "only those in this `STATE`: present, absent or unknown")
	completeFlag(cmd, "state", oneOf(states...))
	running.addSearchFlag(cmd, &search, "the id, or at the start of the address")
	only.addFlags(cmd, &running)
	cmd.Flags().BoolVar(&idsOnly, "ids", false, "print only ids, one a line")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
