package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/cli/console"
	"github.com/saltweir/saltweir/internal/cli/setup"
	"github.com/saltweir/saltweir/internal/observe/notify"
	"github.com/saltweir/saltweir/internal/settings"
)

func newAlertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "alert",
		Short:   "Try the routes of alerts",
		Long:    "Try the routes by which the config file has saltweir send alerts.",
		Example: "  saltweir alert test",
		Args:    refuseUnknownVerb,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newAlertTestCommand())
	return cmd
}

// tried is the JSON of alert test, so its field names are a promise.
type tried struct {
	Trials []notify.Trial `json:"trials"`
}

func newAlertTestCommand() *cobra.Command {
	var (
		file, route, severity string
		asJSON                bool
	)
	severities := []string{"critical", "warning", "info"}
	cmd := &cobra.Command{
		Use:   "test",
		Short: "Send a test alert by each route",
		Long: `Send the alert SaltweirTest by each route of a config file, and say what happened.
It is a real alert, and may page someone. It needs no running saltweir. Exits
with 2 if a receiver did not take it.`,
		Example: "  saltweir alert test\n  saltweir alert test --config saltweir.yaml --route pager --severity critical",
		Args:    noArguments,
		PreRunE: refuseEmptyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("severity") && !slices.Contains(severities, severity) {
				return fmt.Errorf("--severity: %q is not known; use critical, warning or info", severity)
			}
			cfg, err := settings.Peek(file)
			if err != nil {
				return err
			}
			alerts, names := cfg.Alerts, routeNames(cfg.Alerts)
			if len(names) == 0 {
				return fmt.Errorf("%s has no route for alerts; add one, as in alerts: {routes: [{type: alertmanager, url: URL}]}", file)
			}
			if cmd.Flags().Changed("route") {
				i := slices.Index(names, route)
				if i < 0 {
					return fmt.Errorf("--route: %s has no route %q; its routes are %s", file, route, strings.Join(names, ", "))
				}
				alerts.Routes = alerts.Routes[i : i+1]
			}
			trials := notify.Try(cmd.Context(), alerts, severity)
			failed := slices.ContainsFunc(trials, func(t notify.Trial) bool { return !t.Delivered })
			return cmp.Or(show(cmd, asJSON, tried{trials}, printTried), exitIf(failed, exitTrouble))
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&file, "config", setup.PackagedConfig, "take the routes from this YAML `FILE`")
	f.StringVar(&route, "route", "", "try only the route of this `NAME`")
	f.StringVar(&severity, "severity", "", "the alert's `SEVERITY`: critical, warning or info (default: the route's min_severity)")
	completeFlag(cmd, "route", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		cfg, _ := settings.Peek(file) // a bad file has no routes to offer
		return routeNames(cfg.Alerts), cobra.ShellCompDirectiveNoFileComp
	})
	completeFlag(cmd, "severity", oneOf(severities...))
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func routeNames(alerts config.Alerts) (names []string) {
	for _, route := range alerts.Routes {
		names = append(names, route.Name)
	}
	return names
}

func printTried(p *console.Printer, result tried) {
	for _, t := range result.Trials {
		switch {
		case !t.Delivered:
			p.Say("Route %q: NOT delivered to %s: %s.", t.Route, t.Receiver, t.Error)
		case t.Type == config.Alertmanager:
			p.Say("Route %q: delivered to %s, which passes it on after its group_wait.", t.Route, t.Receiver)
		default:
			p.Say("Route %q: delivered to %s.", t.Route, t.Receiver)
		}
	}
}
