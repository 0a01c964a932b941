package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/cli/doctor"
	"github.com/saltweir/saltweir/internal/daemon"
	"github.com/saltweir/saltweir/internal/settings"
	"github.com/saltweir/saltweir/telemetry"
)

// diagnosis is doctor's JSON, so its field names are a promise.
type diagnosis struct {
	OK      bool           `json:"ok"`
	Running bool           `json:"running"`
	Checks  []doctor.Check `json:"checks"`
}

func newDoctorCommand() *cobra.Command {
	var (
		file             string
		flags            settings.Flags
		problems, asJSON bool
	)
	opts := doctor.Options{Timeout: 3 * time.Second, Collector: telemetry.CheckCollector}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Test masters, DNS, ports and limits, and name each remedy",
		Long: `Test DNS, both ports of each master, its transport, its workers and its link,
the listening ports, the descriptor limit and the collector. It tests the
settings of --config, or of flags as run takes them, or else those of the running
saltweir. It changes nothing. Exits with 2 if a test fails.`,
		Example: `  saltweir doctor
  saltweir doctor --master salt1.example.org --master salt2.example.org
  saltweir doctor --config saltweir.yaml --master-config /etc/salt/master`,
		Args:    noArguments,
		PreRunE: refuseEmptyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Timeout <= 0 {
				return errors.New("--timeout: give more than 0")
			}
			unreached, err := findPatient(cmd.Context(), file, flags, &opts)
			if err != nil {
				return err
			}
			d := diagnosis{Running: opts.Running != nil, Checks: append(unreached, doctor.Run(cmd.Context(), opts)...)}
			d.OK = !slices.ContainsFunc(d.Checks, func(c doctor.Check) bool { return c.Result == doctor.Failed })
			all := d.Checks
			if problems {
				d.Checks = slices.DeleteFunc(slices.Clone(all), func(c doctor.Check) bool { return c.Result == doctor.OK })
			}
			return cmp.Or(show(cmd, asJSON, d, func(p *console.Printer, _ diagnosis) { p.Checks(all, problems) }), exitIf(!d.OK, exitTrouble))
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&file, "config", "", "test the settings of this YAML `FILE`")
	f.StringArrayVar(&opts.MasterConfigs, "master-config", nil, "look in a master's config `FILE` for what a proxy breaks; may be repeated")
	f.Var((*duration)(&opts.Timeout), "timeout", "wait this `DURATION` for each answer")
	f.BoolVar(&problems, "problems", false, "only warnings and failures")
	addJSONFlag(cmd, &asJSON)
	addSiteFlags(cmd, &flags)
	return cmd
}

// findPatient fills in the config to test, and the saltweir that runs by it.
// It returns a warning if there may be one that it could not ask.
func findPatient(ctx context.Context, file string, flags settings.Flags, opts *doctor.Options) (unreached []doctor.Check, err error) {
	described := file != "" || flags.Listen+flags.Transport+flags.PublishPort+flags.RetPort != "" || len(flags.Masters) > 0
	running := target{dir: flags.StateDir}
	if described {
		if opts.Config, err = daemon.Check(file, flags); err != nil {
			return nil, err
		}
		running.dir = opts.Config.StateDir
	}
	c, err := running.client()
	if err != nil {
		return nil, err
	}
	status, err := c.Status(ctx)
	if err == nil {
		opts.Running = &status
	} else if !errors.Is(err, control.ErrNobody) || !described && flags.StateDir != "" {
		unreached = []doctor.Check{{
			Test: "saltweir", Subject: "control socket", Result: doctor.Warning, Cause: "unreached", Message: err.Error(),
			Remedy: "Until it can be asked, its own ports count as another process's, and its pools are tested only by --config.",
		}}
	}
	switch {
	case described, err != nil && len(opts.MasterConfigs) > 0: // the latter as on a master's host
		return unreached, nil
	case err != nil:
		return nil, fmt.Errorf("%w; or say what to test with --master", err)
	}
	if opts.Config, err = send(ctx, &running, control.Settings, struct{}{}); err != nil {
		return nil, err
	}
	return nil, settings.Override(&opts.Config, flags)
}
