package cli

import (
	"cmp"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/daemon"
	"github.com/saltweir/saltweir/internal/settings"
	"github.com/saltweir/saltweir/telemetry"
)

// checked is check's JSON, so its field names are a promise.
type checked struct {
	File  string `json:"file"`
	Valid bool   `json:"valid"`
	Error string `json:"error,omitempty"`
	// Warnings are about this shell's OTEL_* variables, which never stop run.
	Warnings []string `json:"warnings,omitempty"`
}

func newCheckCommand() *cobra.Command {
	var (
		file   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a config file",
		Long: `Validate a config file as run and reload would. It needs no running saltweir and
contacts nothing; doctor does that. Exits with 1 if the file is bad. It also warns
of each bad OTEL_* variable in its environment, which would not stop run.`,
		Example: "  saltweir check /etc/saltweir/saltweir.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			if file == "" && len(args) > 0 {
				file, args = args[0], args[1:]
			}
			if file == "" {
				return fmt.Errorf("name a config file; see `%s --help`", cmd.CommandPath())
			}
			if err := noArguments(cmd, args); err != nil {
				return err
			}
			cfg, err := daemon.Check(file, settings.Flags{})
			result := checked{File: file, Valid: err == nil}
			for _, fault := range telemetry.CheckVariables() {
				result.Warnings = append(result.Warnings, fault.Error())
			}
			if err != nil {
				if result.Error = err.Error(); !asJSON {
					return err
				}
			}
			return cmp.Or(show(cmd, asJSON, result, func(p *console.Printer, _ checked) {
				p.Say("%s is valid.", file)
				for _, pool := range cfg.Pools {
					p.Say("Pool %q: %s, %s, on %s ports %d and %d, for %s.", pool.Name, pool.Policy, pool.Transport,
						pool.Listen, pool.PublishPort, pool.RetPort, strings.Join(masterNames(pool), ", "))
				}
				for _, route := range cfg.Alerts.Routes {
					p.Say("Alert route %q: %s, from severity %s. `saltweir alert test` tries it.", route.Name, route.Type, route.MinSeverity)
				}
				for _, warning := range result.Warnings {
					p.Say("Warning: %s.", warning)
				}
			}), err)
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "the `FILE`, as other verbs take it")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func masterNames(pool config.Pool) (names []string) {
	for _, m := range pool.Masters {
		if m.RetPort == pool.RetPort {
			names = append(names, m.Host)
		} else {
			names = append(names, net.JoinHostPort(m.Host, fmt.Sprint(m.RetPort)))
		}
	}
	return names
}
