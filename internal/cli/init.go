package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/cli/doctor"
	"github.com/saltweir/saltweir/internal/cli/setup"
	"github.com/saltweir/saltweir/internal/settings"
	"github.com/saltweir/saltweir/telemetry"
)

// initiation is what init has been told.
type initiation struct {
	file                   string
	flags                  settings.Flags
	timeout                time.Duration
	force, noLink, noCheck bool
}

func newInitCommand() *cobra.Command {
	in := initiation{timeout: 3 * time.Second}
	cmd := &cobra.Command{
		Use:   "init [MASTER...]",
		Short: "Test your masters, and write a config and a link key",
		Long: `Ask for the masters, test them as doctor does, write the config and the link key,
and print what to put on each master. Given the masters, it asks nothing. It never
replaces a link key, and keeps a copy of a config that it is told to replace.
Exits with 2, and writes nothing, if a test fails.`,
		Example: `  sudo saltweir init
  sudo saltweir init --master salt1.example.org --master salt2.example.org`,
		PreRunE: refuseEmptyFlags,
		RunE: func(cmd *cobra.Command, args []string) error {
			if in.timeout <= 0 {
				return errors.New("--timeout: give more than 0")
			}
			given := slices.Concat(in.flags.Masters, args)
			if slices.ContainsFunc(given, func(s string) bool { return len(setup.Split(s)) == 0 }) {
				return errors.New("a master is empty; give its address or its name")
			}
			in.flags.Masters = setup.Split(strings.Join(given, " "))
			return in.run(cmd)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&in.file, "config", setup.PackagedConfig, "write this YAML `FILE`, and link.key beside it")
	addSiteFlags(cmd, &in.flags)
	f.BoolVar(&in.noLink, "no-link", false, "leave the link out, so that nothing is needed on the masters")
	f.BoolVar(&in.noCheck, "no-check", false, "do not test the masters")
	f.BoolVar(&in.force, "force", false, "replace a config that is there")
	f.Var((*duration)(&in.timeout), "timeout", "wait this `DURATION` for each answer of a master")
	return cmd
}

func (in initiation) run(cmd *cobra.Command) error {
	p, dialogue := console.NewPrinter(cmd.OutOrStdout()), setup.NewDialogue(cmd.InOrStdin(), cmd.ErrOrStderr())
	asking := len(in.flags.Masters) == 0
	files, err := setup.Survey(in.file, !in.noLink)
	if err != nil {
		return err
	}
	if files.Precious && !in.force && (!asking || !dialogue.Confirm(files.Config+" exists. Replace it, and keep a copy?")) {
		return fmt.Errorf("%s exists, and is left as it is; edit it, or give --force to replace it and keep a copy", files.Config)
	}
	if in.flags.StateDir != "" { // in the file, it would be relative to the file
		if in.flags.StateDir, err = filepath.Abs(in.flags.StateDir); err != nil {
			return err
		}
	}
	if asking {
		if in.flags, err = dialogue.Masters(in.flags); err != nil {
			return err
		}
	}
	if !in.noCheck {
		checks, err := in.examine(cmd.Context())
		if err != nil {
			return err
		}
		p.Checks(checks, false)
		failed := slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Result == doctor.Failed })
		if failed && (!asking || !dialogue.Confirm("Write the config all the same?")) {
			p.Say("Nothing was written. Mend what failed and run this again, or give --no-check.")
			return exitTrouble
		}
	}
	cfg, err := settings.FromFlags(in.flags)
	if err != nil {
		return err
	}
	if err := files.Write(cfg, p.Say); err != nil {
		return err
	}
	if masters := cfg.Pools[0].Masters; len(masters) == 1 {
		p.Say("Unless %s stands for several masters, there is no standby. Add one to the config when you have it.", masters[0].Host)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), files.Next(cfg))
	return err
}

// examine tests the masters, which have no link yet. If no transport was given, it takes the one that they speak.
func (in *initiation) examine(ctx context.Context) ([]doctor.Check, error) {
	opts := doctor.Options{Timeout: in.timeout, Collector: telemetry.CheckCollector}
	if _, err := findPatient(ctx, "", in.flags, &opts); err != nil {
		return nil, err
	}
	checks := doctor.Run(ctx, opts)
	other := slices.IndexFunc(checks, func(c doctor.Check) bool { return c.Speaks != "" })
	if in.flags.Transport == "" && other >= 0 &&
		!slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Test == "transport" && c.Result == doctor.OK }) {
		in.flags.Transport = checks[other].Speaks
		return in.examine(ctx)
	}
	return checks, nil
}
