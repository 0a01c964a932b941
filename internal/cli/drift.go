package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/view"
)

// exitDiffers is diff's code for the same answer.
const exitDiffers exitCode = 1

func newDriftCommand() *cobra.Command {
	var (
		running target
		only    scope
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "drift",
		Short: "List what differs between masters",
		Long: `List the files, pillar sources, reactors, settings and Salt versions in which the
masters differ. It needs the link. Exits with 1 if they differ, and otherwise
with 3 if some have not been compared.`,
		Example: `  saltweir drift
  saltweir drift --master salt2.example.org --json`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			status, _, err := only.resolve(cmd.Context(), c)
			if err != nil {
				return err
			}
			drift, err := c.Drift(cmd.Context())
			if err != nil {
				return err
			}
			drift = console.DriftOf(drift, status, only.place())
			forPeople := linked(cmd, &running, view.Masters(only.pool, only.master), (*console.Printer).Drift)
			differs := slices.ContainsFunc(drift.Pairs, func(p mirror.Pair) bool { return p.Count > 0 })
			unknown := len(drift.Pairs) == 0 || slices.ContainsFunc(drift.Pairs, func(p mirror.Pair) bool { return !p.Compared })
			return cmp.Or(show(cmd, asJSON, drift, forPeople), exitIf(differs, exitDiffers), exitIf(unknown, exitUnfinished))
		}),
	}
	only.addFlags(cmd, &running)
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
