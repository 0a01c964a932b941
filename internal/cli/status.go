package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/findings"
	"github.com/saltweir/saltweir/internal/observe/view"
)

func newStatusCommand() *cobra.Command {
	var (
		running        target
		only           scope
		strict, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether the fleet is safe, and what is wrong",
		Long: `Say whether the fleet is safe, what is wrong and what to do about it, and show
each master. Exits with 2 if a pool serves nobody or a finding is critical.
--pool and --master narrow the lists, but not the verdict or the exit code.`,
		Example: `  saltweir status
  saltweir status --admin 192.0.2.10:4580 --json`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			if _, _, err := only.resolve(cmd.Context(), c); err != nil {
				return err
			}
			o, err := c.Overview(cmd.Context())
			if err != nil {
				return err
			}
			trouble := o.Word == findings.Down || o.Has(findings.Critical) || strict && (o.Word != findings.Safe || o.Has(findings.Warning))
			forPeople := linked(cmd, &running, view.Overview(""), (*console.Printer).Status)
			return cmp.Or(show(cmd, asJSON, o.Only(only.place()), forPeople), exitIf(trouble, exitTrouble))
		}),
	}
	only.addFlags(cmd, &running)
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 2 for a warning, or a fleet at risk, too")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
