// Package daemon is what `saltweir run` runs: the proxy, wired to all that
// reads its reports, to signals and to systemd.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/admin"
	"github.com/saltweir/saltweir/internal/observe/notify"
	"github.com/saltweir/saltweir/internal/observe/unseal"
	"github.com/saltweir/saltweir/internal/salt/identity"
	"github.com/saltweir/saltweir/internal/settings"
)

// Run serves by a config file, or by flags alone if file is empty, until a
// signal stops it or an upgrade replaces it. It catches signals for the rest of the process's life.
func Run(version, file string, flags settings.Flags, stderr io.Writer) error {
	caught := catchSignals()
	from, err := acceptLegacy(version)
	if err != nil {
		return err
	}
	load := loadConfig
	if from != nil {
		// What can fail must do so while the old process still serves.
		load, caught.echo = Check, heirsEcho
	}
	cfg, err := load(file, flags)
	if err != nil {
		return err
	}
	s, err := newService(version, &reloader{file: file, flags: flags, inForce: cfg}, from, stderr)
	if err != nil {
		return err
	}
	if from != nil {
		// Whoever ends a new process that is slow to start means to keep the old one.
		if len(caught.stop) > 0 {
			return errors.New("it was stopped by a signal")
		}
		if err := from.Commit(); err != nil {
			return err
		}
	}
	ctx, unwatch := caught.watch(s.log)
	if err := s.run(ctx, caught); errors.Is(err, errStartAfresh) {
		return fmt.Errorf("starting afresh after a failed upgrade: %w", syscall.Exec("/proc/self/exe", os.Args, os.Environ()))
	} else if err != nil || s.successor == nil {
		return err
	}
	if s.stays {
		unwatch()
		go s.retire(context.Background())
		os.Exit(s.successor.Keep(caught.stop, caught.hangup))
	}
	s.retire(ctx)
	return nil
}

// Check reads the settings as Run would, and the files that they name for the
// admin port, the identity, alerts and session keys.
func Check(file string, flags settings.Flags) (config.Config, error) {
	cfg, err := loadConfig(file, flags)
	if err != nil {
		return cfg, err
	}
	if cfg.Identity != nil {
		if _, err := identity.Load(*cfg.Identity, cfg.StateDir); err != nil {
			return cfg, err
		}
	}
	return cfg, cmp.Or(admin.CheckWebConfig(cfg.AdminWebConfig), notify.Check(cfg.Alerts), unseal.Check(cfg))
}

func loadConfig(file string, flags settings.Flags) (config.Config, error) {
	if file == "" {
		return settings.FromFlags(flags)
	}
	cfg, err := settings.Load(file)
	if err != nil {
		return config.Config{}, err
	}
	err = settings.Override(&cfg, flags)
	return cfg, err
}
