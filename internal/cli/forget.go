package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/settings"
)

func newForgetCommand() *cobra.Command {
	var (
		running   target
		absentFor string
		asJSON    bool
	)
	cmd := &cobra.Command{
		Use:   "forget ID|GLOB...",
		Short: "Remove absent minions from the roster",
		Long: `Remove absent minions from the running saltweir's roster. A present minion is
kept, and no key is touched. Without --absent-for, it is an error to forget nobody.`,
		Example: `  saltweir forget db7 'old-web*'
  saltweir forget '*' --absent-for 7d`,
		ValidArgsFunction: running.completeMinions(string(roster.Absent)),
		RunE: func(cmd *cobra.Command, globs []string) (err error) {
			if len(globs) == 0 {
				return errors.New("name a minion or a glob; see `saltweir forget --help`")
			}
			request := control.ForgetRequest{Globs: globs}
			if cmd.Flags().Changed("absent-for") {
				if request.AbsentFor, err = settings.ParseDuration(absentFor); err != nil {
					return fmt.Errorf("--absent-for: %w", err)
				}
			}
			result, err := send(cmd.Context(), &running, control.Forget, request)
			if err != nil {
				return err
			}
			if err := show(cmd, asJSON, result, printForgotten); err != nil || len(result.Forgotten) > 0 || request.AbsentFor > 0 {
				return err
			}
			if len(result.Present) > 0 {
				return errors.New("every minion that matches is present; stop it, and wait until it is lost")
			}
			return errors.New("no minion in the roster matches; `saltweir minions` lists them")
		},
	}
	cmd.Flags().StringVar(&absentFor, "absent-for", "", "only those not heard from for this `DURATION`")
	addJSONFlag(cmd, &asJSON)
	running.addFlags(cmd)
	return cmd
}

func printForgotten(p *console.Printer, result roster.Forgotten) {
	for _, id := range result.Forgotten {
		p.Say("forgot %s", id)
	}
	if len(result.Present) > 0 {
		p.Say("present, and so kept: %d", len(result.Present))
	}
}
