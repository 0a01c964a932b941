package cli

import (
	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/report"
)

func newDrainCommand() *cobra.Command {
	o := &order{command: control.Drain}
	cmd := &cobra.Command{
		Use:   "drain MASTER",
		Short: "Take a master out of service",
		Long: `Take a master out of service in every pool that lists it, by a planned move, and
wait until it is idle. It stays out until it is enabled, across restarts too,
unless it leaves DNS or the config. Only this saltweir is affected. Exits with 3
if the master is not idle in time.`,
		Example: `  saltweir drain salt1.example.org
  saltweir drain 192.0.2.12 --timeout 10m`,
	}
	o.addMoveFlags(cmd, "even if it is the last master, or no standby is ready")
	return o.verb(cmd, func(cmd *cobra.Command, c *console.Client, _ report.Status, places []console.Place) error {
		finished := "is drained and idle, and may be stopped."
		if o.only.pool != "" {
			finished = "is drained and idle in that pool."
		}
		return o.move(cmd, c, places, console.DrainOf(places), finished)
	})
}
