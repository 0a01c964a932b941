package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
)

func newReloadCommand() *cobra.Command {
	var (
		running target
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Apply the config file again",
		Long: `Have the running saltweir read its own config file again, as SIGHUP does. No
zeromq minion is disconnected, and a bad file changes nothing. Exits with 3 if
some change needs a restart.`,
		Example: "  saltweir reload",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := running.stateDir(); err != nil {
				return fmt.Errorf("%w; nothing was changed", err)
			}
			result, err := send(cmd.Context(), &running, control.Reload, struct{}{})
			if err != nil {
				return err
			}
			return cmp.Or(show(cmd, asJSON, result, printReloaded), exitIf(len(result.NeedRestart) > 0, exitUnfinished))
		},
	}
	addJSONFlag(cmd, &asJSON)
	running.addFlags(cmd)
	return cmd
}

func printReloaded(p *console.Printer, r control.Reloaded) {
	if len(r.Applied)+len(r.NeedRestart) == 0 {
		p.Say("Reloaded %s: nothing has changed.", r.File)
		return
	}
	p.Say("Reloaded %s.", r.File)
	if len(r.Applied) > 0 {
		p.Say("Applied: %s", strings.Join(r.Applied, ", "))
	}
	if len(r.NeedRestart) > 0 {
		p.Say("Not applied until saltweir is restarted: %s", strings.Join(r.NeedRestart, ", "))
		if !slices.Contains(r.NeedRestart, "state_dir") {
			p.Say("`saltweir upgrade` does as well, and keeps each connection that still fits its pool.")
		}
	}
}
