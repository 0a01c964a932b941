package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

func newStatusCommand() *cobra.Command {
	var (
		running        target
		strict, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether the fleet is safe, and what is wrong",
		Long: `Say whether the fleet is safe, what is wrong and what to do about it, and show
each master. Exits with 2 if a pool serves nobody or a finding is critical.`,
		Example: `  saltweir status
  saltweir status --admin 192.0.2.10:4580 --json`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			o, err := c.Overview(cmd.Context())
			if err != nil {
				return err
			}
			trouble := o.Word == findings.Down || o.Has(findings.Critical) || strict && (o.Word != findings.Safe || o.Has(findings.Warning))
			return cmp.Or(show(cmd, asJSON, o, (*console.Printer).Status), exitIf(trouble, exitTrouble))
		}),
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 2 for a warning, or a fleet at risk, too")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
