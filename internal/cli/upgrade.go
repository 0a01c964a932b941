package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
)

// upgradePatience covers a new process that takes all its time at each step, after another upgrade that did too.
const upgradePatience = 2 * time.Minute

func newUpgradeCommand() *cobra.Command {
	var (
		running target
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Hand over to the binary that is now installed",
		Long: `Have the running saltweir start the binary that is now at its own path, with the
same flags, and give it every connection. No minion notices. If the new process
fails, the old one serves on and this exits with 1. Exits with 3 if the two
releases are too far apart for a handover, so that it takes a restart.`,
		Example: "  saltweir upgrade",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := running.stateDir()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), upgradePatience)
			defer cancel()
			result, err := control.Upgrade.Send(ctx, dir, struct{}{})
			if errors.As(err, new(control.NeedsRestart)) {
				console.NewPrinter(cmd.ErrOrStderr()).Say("saltweir: %s", err.Error())
				return exitUnfinished
			} else if err != nil {
				return err
			}
			return show(cmd, asJSON, result, printUpgraded)
		},
	}
	addJSONFlag(cmd, &asJSON)
	running.addFlags(cmd)
	return cmd
}

func printUpgraded(p *console.Printer, u control.Upgraded) {
	p.Say("Upgraded from %s to %s. Process %d runs %s, and minions waited %.0f ms.", u.From, u.To, u.PID, u.Binary, u.PausedSeconds*1000)
	if u.Relayed > 0 {
		p.Say("The old process stays to relay its TLS sessions (%d), until they end.", u.Relayed)
	}
}
