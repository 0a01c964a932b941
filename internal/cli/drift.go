package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/mirror"
)

// exitDiffers is diff's code for the same answer.
const exitDiffers exitCode = 1

func newDriftCommand() *cobra.Command {
	var (
		running target
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "drift",
		Short: "List what differs between masters",
		Long: `List the files, pillar sources, reactors, settings and Salt versions in which the
masters differ. It needs the link. Exits with 1 if they differ, and otherwise
with 3 if some have not been compared.`,
		Example: `  saltweir drift
  saltweir drift --json`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			drift, err := c.Drift(cmd.Context())
			if err != nil {
				return err
			}
			differs := slices.ContainsFunc(drift.Pairs, func(p mirror.Pair) bool { return p.Count > 0 })
			unknown := len(drift.Pairs) == 0 || slices.ContainsFunc(drift.Pairs, func(p mirror.Pair) bool { return !p.Compared })
			return cmp.Or(show(cmd, asJSON, drift, (*console.Printer).Drift), exitIf(differs, exitDiffers), exitIf(unknown, exitUnfinished))
		}),
	}
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
