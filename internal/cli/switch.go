package cli

import (
	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/report"
)

func newSwitchCommand() *cobra.Command {
	o := &order{command: control.Switch}
	cmd := &cobra.Command{
		Use:   "switch MASTER",
		Short: "Move the minions to another master",
		Long: `Move every failover pool that lists a master to it, by a planned move, and wait
until the old master is idle. No failback leaves it, across restarts too, until
it is lost or drained or a master is enabled. Only this saltweir is affected.
With a link, it first waits until that master has caught up, and fails without
moving if it does not. Exits with 3 if the old master is not idle in time.`,
		Example: "  saltweir switch salt2.example.org",
	}
	o.addMoveFlags(cmd, "even if it is not ready, or has not caught up")
	return o.verb(cmd, func(cmd *cobra.Command, c *console.Client, before report.Status, places []console.Place) error {
		places = placesWith(config.Failover, before, places)
		return o.move(cmd, c, places, console.SwitchTo(places, before), func(outcome) string { return "is active, and the others are idle." })
	})
}
