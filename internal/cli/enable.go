package cli

import (
	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/report"
)

func newEnableCommand() *cobra.Command {
	o := &order{command: control.Enable}
	return o.verb(&cobra.Command{
		Use:   "enable MASTER",
		Short: "Put a drained master back in service",
		Long: `Put a drained master back in service in every pool that lists it, and end any
switch of those pools. In a failover pool it becomes a standby: the minions
move to it only by failback_after, a switch or a failure.`,
		Example: "  saltweir enable salt1.example.org",
	}, func(cmd *cobra.Command, c *console.Client, _ report.Status, places []console.Place) error {
		result, err := o.give(cmd, places, func(string) bool { return false })
		if err != nil {
			return err
		}
		if result.Status, err = c.Status(cmd.Context()); err != nil {
			return err
		}
		result.Done = true
		return show(cmd, o.asJSON, result, func(p *console.Printer, result outcome) { p.Enabled(result.Status, result.places) })
	})
}
