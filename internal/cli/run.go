package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/daemon"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/internal/settings"
)

func newRunCommand() *cobra.Command {
	var (
		file  string
		flags settings.Flags
	)
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the proxy",
		Long: `Run the proxy, for one pool described by flags or for the pools of a config file.
Flags that do not describe a pool override the file.

SIGHUP reloads the config file.
SIGTERM or SIGINT lets requests in flight finish; a second one stops at once.
Spans are exported as the standard OTEL_* environment variables say.`,
		Example: `  saltweir run --listen 192.0.2.10 --master salt1.example.org --master 192.0.2.12
  saltweir run --config /etc/saltweir/saltweir.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if file == "" && cmd.Flags().Changed("config") {
				return errors.New("--config: the file's name is empty; give the path of a YAML file")
			}
			return daemon.Run(cmd.Root().Version, file, flags, cmd.ErrOrStderr())
		},
	}

	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&file, "config", "", "read settings from this YAML `FILE`")
	addSiteFlags(cmd, &flags)
	f.StringVar(&flags.AdminWebConfig, "admin-web-config", "", "exporter-toolkit's web config `FILE`, for TLS and basic auth on the admin port")
	f.StringVar(&flags.LogLevel, "log-level", "", "lowest `LEVEL` to log: debug, info, warn or error (default info)")
	f.StringVar(&flags.LogFormat, "log-format", "", "the log's `FORMAT`: text or json (default "+config.Default().Log.Format+")")
	completeFlag(cmd, "log-level", oneOf("debug", "info", "warn", "error"))
	completeFlag(cmd, "log-format", oneOf("text", "json"))
	return cmd
}

// addSiteFlags adds the flags that say where saltweir and its masters are.
func addSiteFlags(cmd *cobra.Command, flags *settings.Flags) {
	// The flags' own defaults stay empty, which tells config that they were not given.
	defaults, pool := config.Default(), config.DefaultPool()
	f := cmd.Flags()
	f.StringVar(&flags.Listen, "listen", "", "IP address of the `HOST` on which minions are served (default "+pool.Listen.String()+")")
	f.StringArrayVar(&flags.Masters, "master", nil, "a master's `ADDR`: IP address, name or SRV name; repeat, most preferred first")
	f.StringVar(&flags.Transport, "transport", "", "Salt's transport, by `NAME`: zeromq, tcp or ws (default "+pool.Transport+")")
	completeFlag(cmd, "transport", oneOf(transports.Names()...))
	f.StringVar(&flags.PublishPort, "publish-port", "", "the publish `PORT` of saltweir and of its masters (default 4505)")
	f.StringVar(&flags.RetPort, "ret-port", "", "the request `PORT` of saltweir and of its masters (default 4506)")
	f.StringVar(&flags.Admin, "admin", "", "`HOST:PORT` for metrics and status (default "+defaults.Admin+")")
	f.StringVar(&flags.StateDir, "state-dir", "", "`DIR` for what outlives a restart (default "+defaults.StateDir+")")
	f.StringArrayVar(&flags.DNSServers, "dns-server", nil, "`HOST:PORT` of a DNS server; may be repeated (default: those of resolv.conf)")
}
