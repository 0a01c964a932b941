package cli

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
)

func newActiveCommand() *cobra.Command {
	var (
		running               target
		only                  scope
		hostOnly, all, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "active",
		Short: "Print the address of the master on which to run jobs",
		Long: `Print the address of the active master, and nothing else. Of several lanes, or
under spread, it is the first that is active. If there is none, it says why on
stderr and exits with 2. Pools that are on different masters need --pool or --all.`,
		Example: `  ssh "$(saltweir active --host)" "salt '*' test.ping"
  saltweir active --pool eu`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			status, _, err := only.resolve(cmd.Context(), c)
			if err != nil {
				return err
			}
			active, err := console.ActiveOf(status, all)
			if err != nil && !errors.Is(err, console.ErrNoneActive) {
				return err
			}
			if err := show(cmd, asJSON, active, func(_ *console.Printer, active console.Active) {
				for _, address := range active.Chosen {
					if parsed, err := netip.ParseAddrPort(address); err == nil && hostOnly {
						address = parsed.Addr().String()
					}
					fmt.Fprintln(cmd.OutOrStdout(), console.Text(address))
				}
			}); err != nil {
				return err
			}
			stderr := console.NewPrinter(cmd.ErrOrStderr())
			if err != nil {
				stderr.Say("saltweir: %v", err)
			} else if active.Caution != "" {
				stderr.Say("saltweir: %s", active.Caution)
			}
			return exitIf(err != nil, exitTrouble)
		}),
	}
	only.addPoolFlag(cmd, &running)
	cmd.Flags().BoolVar(&hostOnly, "host", false, "leave the port out, as ssh wants it")
	cmd.Flags().BoolVar(&all, "all", false, "print every active master, one a line")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
