package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/saltweir/saltweir/internal/admin"
	"github.com/saltweir/saltweir/internal/advise"
	"github.com/saltweir/saltweir/internal/config"
	"github.com/saltweir/saltweir/internal/findings"
	"github.com/saltweir/saltweir/internal/identity"
	"github.com/saltweir/saltweir/internal/offenders"
	"github.com/saltweir/saltweir/internal/report"
	"github.com/saltweir/saltweir/internal/traces"
	"github.com/saltweir/saltweir/proxy"
	"github.com/saltweir/saltweir/telemetry"
)

func newRunCommand() *cobra.Command {
	var (
		file  string
		flags config.Flags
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
			caught := catchSignals()
			if file == "" && cmd.Flags().Changed("config") {
				return errors.New("--config: the file's name is empty; give the path of a YAML file")
			}
			cfg, err := loadConfig(file, flags)
			if err != nil {
				return err
			}
			return run(&reloader{file: file, flags: flags, inForce: cfg}, caught, cmd.ErrOrStderr())
		},
	}

	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&file, "config", "", "read settings from this YAML `FILE`")
	addSiteFlags(cmd, &flags)
	f.StringVar(&flags.AdminWebConfig, "admin-web-config", "", "exporter-toolkit's web config `FILE`, for TLS and basic auth on the admin port")
	f.StringVar(&flags.LogLevel, "log-level", "", "lowest `LEVEL` to log: debug, info, warn or error (default info)")
	f.StringVar(&flags.LogFormat, "log-format", "", "the log's `FORMAT`: text or json (default "+config.Default().Log.Format+")")
	return cmd
}

// addSiteFlags adds the flags that say where saltweir and its masters are.
func addSiteFlags(cmd *cobra.Command, flags *config.Flags) {
	// The flags' own defaults stay empty, which tells config that they were not given.
	defaults, pool := config.Default(), config.DefaultPool()
	f := cmd.Flags()
	f.StringVar(&flags.Listen, "listen", "", "IP address of the `HOST` on which minions are served (default "+pool.Listen.String()+")")
	f.StringArrayVar(&flags.Masters, "master", nil, "a master's `ADDR`: IP address, name or SRV name; repeat, most preferred first")
	f.StringVar(&flags.Transport, "transport", "", "Salt's transport, by `NAME`: zeromq or tcp (default "+pool.Transport+")")
	f.StringVar(&flags.Admin, "admin", "", "`HOST:PORT` for metrics and status (default "+defaults.Admin+")")
	f.StringVar(&flags.StateDir, "state-dir", "", "`DIR` for what outlives a restart (default "+defaults.StateDir+")")
	f.StringArrayVar(&flags.DNSServers, "dns-server", nil, "`HOST:PORT` of a DNS server; may be repeated (default: those of resolv.conf)")
}

func loadConfig(file string, flags config.Flags) (config.Config, error) {
	if file == "" {
		return config.FromFlags(flags)
	}
	cfg, err := config.Load(file)
	if err != nil {
		return config.Config{}, err
	}
	err = cfg.Override(flags)
	return cfg, err
}

// run does all that can fail before it starts anything, so that a start-up
// error is the only line on stderr.
func run(settings *reloader, caught signals, stderr io.Writer) error {
	cfg := settings.current()
	settings.level.Set(cfg.Log.Level)
	var p *proxy.Proxy
	var self *identity.Identity
	if cfg.Identity != nil {
		var err error
		if self, err = identity.Load(*cfg.Identity, cfg.StateDir); err != nil {
			return err
		}
	}
	status := func() report.Status { return p.Status() }
	tel, err := telemetry.New(telemetry.Options{
		Version:   buildVersion(),
		LogOutput: stderr,
		LogLevel:  &settings.level,
		LogJSON:   cfg.Log.Format == "json",
		Status:    status,
	})
	if err != nil {
		return err
	}
	log, tracker, ring, meter := tel.Logger(), offenders.New(), traces.New(), advise.NewMeter()

	// The admin port comes first: no minion should connect to a process that is about to fail.
	adminPort, err := admin.Listen(cfg.Admin, cfg.AdminOrigin)
	if err != nil {
		return err
	}
	if err := adminPort.Secure(cfg.AdminWebConfig, cfg.AdminHosts); err != nil {
		return errors.Join(err, adminPort.Close())
	}
	state, err := openState(cfg, log)
	if err != nil {
		return errors.Join(err, adminPort.Close())
	}
	problems := findings.New(state.Roster)
	if err = errors.Join(tel.Register(state.Metrics()), tel.Register(problems.Metrics())); err == nil {
		p, err = proxy.New(cfg, proxy.Options{
			Report: report.Tee(tel.Report, tracker.Report, state.Report, problems.Report, ring.Report, meter.Report),
			Memory: state.Memory(), Identity: self,
		})
	}
	if err != nil {
		return errors.Join(err, adminPort.Close(), state.Close())
	}
	state.Readiness.Restore(p)
	settings.proxy, settings.state = p, state
	sources := admin.Sources{
		Version: buildVersion(), Status: status, Metrics: tel.Metrics(), Offenders: tracker.Top,
		Findings: problems.Current, Minions: state.Roster.List, Events: state.Journal.Read, Readiness: state.Readiness.Survey,
		Traces: ring.List, History: ring.History,
		Advice: func(q advise.Question) advise.Report { return meter.Advise(q, status()) },
	}
	serveControl := listenControl(cfg.StateDir, admin.API(sources), p, state, settings)

	log.Info("saltweir is running", "version", buildVersion(), "admin", adminPort.Addr().String())
	for _, pool := range cfg.Pools {
		log.Info("pool is listening", "pool", pool.Name, "listen", pool.Listen.String(),
			"publish_port", pool.PublishPort, "ret_port", pool.RetPort, "transport", pool.Transport, "policy", pool.Policy)
	}

	// These stop in reverse order, and all after the proxy: the admin port shows
	// it draining, its last spans go out, and a second signal works to the end.
	// Minions need none of them, so their failure never stops the proxy.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	defer background(log, func(ctx context.Context) error { caught.serve(ctx, stop, log); return nil })()
	defer background(log, tel.Run)()
	defer background(log, func(ctx context.Context) error { return adminPort.Run(ctx, sources, log) })()
	defer func() {
		if err := state.Close(); err != nil {
			log.Error("the next start will remember less", "error", err.Error())
		}
	}()

	// These stop at the signal, since what a stopping proxy does to its minions
	// and masters is no news about them.
	facts := func() findings.Facts {
		survey := state.Readiness.Survey()
		return findings.Facts{
			Status: status(), Standbys: survey.Standbys, Refused: survey.Refused, State: state.Trouble(),
			Offenders: tracker.Top, SpansDropped: tel.SpansDropped(),
		}
	}
	defer backgroundUntil(ctx, log, state.Run)()
	defer backgroundUntil(ctx, log, func(ctx context.Context) error { return state.Readiness.Run(ctx, p, state.Roster.Members) })()
	defer backgroundUntil(ctx, log, func(ctx context.Context) error { return problems.Run(ctx, facts, state.Journal.Add, log) })()
	defer backgroundUntil(ctx, log, func(ctx context.Context) error { return ring.Run(ctx, status) })()
	defer backgroundUntil(ctx, log, serveControl)()
	defer backgroundUntil(ctx, log, func(ctx context.Context) error {
		caught.serveHangups(ctx, func() { _, _ = settings.reload(ctx, "SIGHUP") }) // it logs its own outcome
		return nil
	})()
	manager := serviceManager{status: status, ticks: func() uint64 { return status().Ticks }, patience: verdictPatience, log: log}
	defer backgroundUntil(ctx, log, manager.run)()

	if err := p.Run(ctx); err != nil {
		return err
	}
	log.Info("saltweir has stopped")
	return nil
}
