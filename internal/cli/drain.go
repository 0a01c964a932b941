package cli

import (
	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
)

func newDrainCommand() *cobra.Command {
	o := &order{command: control.Drain}
	cmd := &cobra.Command{
		Use:   "drain MASTER",
		Short: "Take a master out of service",
		Long: `Take a master out of service in every pool that lists it, by a planned move, and
wait until it is idle and the jobs that it published have ended. Before it moves,
it gives running jobs half of --timeout to end. With a link, it then waits until
the next master has caught up, and fails without moving if it does not. The
master stays out until it is enabled, across restarts too, unless it leaves DNS
or the config. Only this saltweir is affected. Exits with 3 if the master is not
idle in time, if a job still runs, or if saltweir has lost sight of its jobs.`,
		Example: `  saltweir drain salt1.example.org
  saltweir drain 192.0.2.12 --timeout 10m`,
	}
	o.addMoveFlags(cmd, "move at once, even if it is the last master, no standby is ready, or jobs cannot be seen")
	return o.verb(cmd, func(cmd *cobra.Command, c *console.Client, _ report.Status, places []console.Place) error {
		return o.move(cmd, c, places, console.DrainOf(places), func(result outcome) string {
			switch {
			case o.only.pool != "" && result.Unseen == "":
				return "is drained and idle in that pool."
			case o.only.pool != "":
				return "is drained and idle in that pool. saltweir cannot see all its jobs, since " + result.Unseen + "."
			case result.Unseen == "":
				return "is drained and idle, none of its jobs is running, and it may be stopped."
			case result.Unseen == jobs.NoLink:
				return "is drained and idle. saltweir cannot see its jobs, since " + result.Unseen + "; it may be stopped once they have ended."
			default:
				return "is drained and idle, but saltweir cannot see all its jobs, since " + result.Unseen + ". Make sure that they have ended before you stop it."
			}
		})
	})
}
