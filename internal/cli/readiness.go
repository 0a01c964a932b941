package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/observe/readiness"
)

func newReadinessCommand() *cobra.Command {
	var (
		running target
		only    scope
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "readiness",
		Short: "Say whether each standby would serve the minions",
		Long: `Say whether each standby would serve the minions, and what it lacks. Exits with 2
if one is not ready or a pool has none, and with 3 if one is still to be checked.`,
		Example: `  saltweir readiness
  saltweir readiness --master salt2.example.org`,
		Args: noArguments,
		RunE: running.reading(func(cmd *cobra.Command, _ []string, c *console.Client) error {
			status, _, err := only.resolve(cmd.Context(), c)
			if err != nil {
				return err
			}
			survey, err := c.Readiness(cmd.Context())
			if err != nil {
				return err
			}
			survey.Standbys = slices.DeleteFunc(survey.Standbys, func(s readiness.Standby) bool {
				return s.Pool != cmp.Or(only.pool, s.Pool) || s.Address != cmp.Or(only.master, s.Address)
			})
			forPeople := (*console.Printer).Readiness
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
	addJSONFlag(cmd, &asJSON)
	running.addReadFlags(cmd)
	return cmd
}
