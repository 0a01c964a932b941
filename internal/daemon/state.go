package daemon

import (
	"log/slog"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/mirror"
	"github.com/saltweir/saltweir/internal/observe/readiness"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/internal/salt/transports"
	"github.com/saltweir/saltweir/internal/state/recorder"
)

func namedPools(cfg config.Config) map[string]bool {
	named := map[string]bool{}
	for _, pool := range cfg.Pools {
		traits := transports.Named(pool.Transport)
		named[pool.Name] = traits.ClearIDs && pool.SubscriberIDs || traits.PerMinion && (cfg.Identity != nil || pool.Link != nil)
	}
	return named
}

func stateOptions(cfg config.Config, link *mirror.Tracker, log *slog.Logger) recorder.Options {
	return recorder.Options{
		Dir:         cfg.StateDir,
		DirOptional: cfg.StateDir == config.Default().StateDir,
		Roster: roster.Options{
			Grace: cfg.Presence.Grace, StartupGrace: cfg.Presence.StartupGrace,
			ForgetAfter: cfg.Presence.ForgetAfter, MaxMinions: cfg.Presence.MaxMinions, Named: namedPools(cfg),
		},
		Journal: journal.Options{MaxEvents: cfg.Journal.MaxEvents, MaxAge: cfg.Journal.MaxAge},
		Readiness: readiness.Options{
			Enabled: cfg.Readiness.Enabled, Rate: cfg.Readiness.Rate, Interval: cfg.Readiness.Interval, Pools: cfg.Pools, Link: link,
		},
		Log: log,
	}
}
