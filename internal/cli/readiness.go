package cli

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/view"
)

func newReadinessCommand() *cobra.Command {
	var (
		running       target
		only          scope
		check, asJSON bool
		timeout       = 2 * time.Minute
	)
	cmd := &cobra.Command{
		Use:   "readiness",
		Short: "Say whether each standby would serve the minions",
		Long: `Say whether each standby would serve the minions, and what it lacks. Exits with 2
if one is not ready or a pool has none, and with 3 if one is still to be checked.
A minion is checked as it makes requests; --check asks about all that are connected.`,
		Example: `  saltweir readiness
  saltweir readiness --check
  saltweir readiness --master salt2.example.org`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			if check && running.admin != "" {
				return errors.New("--check needs the control socket, since the admin port is read-only; leave --admin out")
			}
			status, _, err := only.resolve(cmd.Context(), c)
			if err != nil {
				return err
			}
			var patience time.Duration
			if check {
				if _, err := send(cmd.Context(), &running, control.CheckStandbys, control.CheckRequest{Pool: only.pool}); err != nil {
					return err
				}
				patience = timeout
			}
			survey, err := c.Checked(cmd.Context(), patience)
			if err != nil {
				return err
			}
			survey.Standbys = slices.DeleteFunc(survey.Standbys, func(s readiness.Standby) bool {
				return s.Pool != cmp.Or(only.pool, s.Pool) || s.Address != cmp.Or(only.master, s.Address)
			})
			forPeople := linked(cmd, &running, view.Masters(only.pool, only.master), (*console.Printer).Readiness)
			if only.master != "" && survey.Enabled && len(survey.Standbys) == 0 {
				forPeople = func(p *console.Printer, _ readiness.Survey) {
					p.Say("%s is not a standby; `saltweir status` shows its role.", only.master)
				}
			}
			unready, unchecked := console.Unready(survey)
			for _, pool := range status.Pools {
				alone := !slices.ContainsFunc(survey.Standbys, func(s readiness.Standby) bool { return s.Pool == pool.Name })
				unready = unready || alone && survey.Enabled && only.master == ""
			}
			return cmp.Or(show(cmd, asJSON, survey, forPeople), exitIf(unready, exitTrouble), exitIf(unchecked, exitUnfinished))
		}),
	}
	only.addFlags(cmd, &running)
	cmd.Flags().BoolVar(&check, "check", false, "ask the standbys afresh, and wait for their answers")
	cmd.Flags().Var((*duration)(&timeout), "timeout", "wait this `DURATION` for --check")
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
