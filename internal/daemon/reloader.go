package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/api/control"
	"github.com/saltweir/saltweir/internal/ha/link"
	"github.com/saltweir/saltweir/internal/observe/notify"
	"github.com/saltweir/saltweir/internal/settings"
	"github.com/saltweir/saltweir/internal/state/recorder"
	"github.com/saltweir/saltweir/proxy"
)

// reloader applies the config file to a running saltweir.
type reloader struct {
	file   string         // empty if saltweir was started by flags
	flags  settings.Flags // they still override the file
	level  slog.LevelVar
	proxy  *proxy.Proxy
	state  *recorder.Recorder
	alerts *notify.Notifier
	links  *link.Links

	mu      sync.Mutex // guards inForce, and keeps reloads in turn
	inForce config.Config
}

func (r *reloader) current() config.Config {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inForce
}

// reload is journalled and logged whatever comes of it, since a SIGHUP has nobody to answer.
func (r *reloader) reload(ctx context.Context, user string, _ struct{}) (control.Reloaded, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	result, err := r.apply()
	r.state.Reloaded(ctx, user, result.Applied, result.NeedRestart, err)
	if err != nil {
		return result, fmt.Errorf("%w; nothing was changed", err)
	}
	return result, nil
}

func (r *reloader) apply() (none control.Reloaded, err error) {
	if r.file == "" {
		return none, errors.New("saltweir was started by flags, so it has no file to reload; restart it with --config FILE")
	}
	next, err := Check(r.file, r.flags)
	if err != nil {
		return none, err
	}
	refused, err := r.proxy.Reload(next)
	if err != nil {
		return none, err
	}
	r.level.Set(next.Log.Level)
	r.alerts.Configure(next.Alerts)

	file, _ := filepath.Abs(r.file) // the file has just been found
	c := &r.inForce
	needRestart := append(changed(
		compare("admin", c.Admin, next.Admin),
		compare("admin_web_config", c.AdminWebConfig, next.AdminWebConfig),
		compare("admin_hosts", c.AdminHosts, next.AdminHosts),
		compare("state_dir", c.StateDir, next.StateDir),
		compare("log.format", c.Log.Format, next.Log.Format),
		compare("presence", c.Presence, next.Presence),
		compare("journal", c.Journal, next.Journal),
		compare("readiness", c.Readiness, next.Readiness),
		compare("identity", identitySettings(c.Identity), identitySettings(next.Identity)),
		compare("session_keys", keyFolders(c.SessionKeys), keyFolders(next.SessionKeys)),
	), refused...)
	applied := changed(
		adopt("log.level", &c.Log.Level, next.Log.Level),
		adopt("shutdown_timeout", &c.ShutdownTimeout, next.ShutdownTimeout),
		adopt("admission", &c.Admission, next.Admission),
		adopt("limits.connections", &c.Limits.Connections, next.Limits.Connections),
		adopt("limits.connections_per_address", &c.Limits.ConnectionsPerAddress, next.Limits.ConnectionsPerAddress),
		compare("alerts", alertSettings(c.Alerts), alertSettings(next.Alerts)),
	)
	c.Alerts = next.Alerts
	applied = append(applied, r.followPools(next.Pools, refused)...)
	for _, pool := range next.Pools {
		i := slices.IndexFunc(c.Pools, func(p config.Pool) bool { return p.Name == pool.Name })
		if i < 0 {
			continue
		}
		// The proxy leaves a pool wholly as it is if any of its settings needs a restart.
		prefix, updated := "pools["+pool.Name+"].", c.Pools[i]
		keys := adoptPool(prefix, &updated, pool)
		if slices.ContainsFunc(refused, func(key string) bool { return strings.HasPrefix(key, prefix) }) {
			needRestart = append(needRestart, keys...)
		} else {
			c.Pools[i], applied = updated, append(applied, keys...)
		}
	}
	for pool, named := range namedPools(*c) {
		r.state.Roster.Name(pool, named)
	}
	r.links.Configure(c.Pools)
	return control.Reloaded{File: file, Applied: applied, NeedRestart: needRestart}, nil
}

// followPools adds and removes the pools that the proxy has, and returns their keys.
func (r *reloader) followPools(next []config.Pool, refused []string) (applied []string) {
	c := &r.inForce
	did := func(pool config.Pool, others []config.Pool, what string) bool {
		key := "pools[" + pool.Name + "] (" + what + ")"
		done := !slices.ContainsFunc(others, func(p config.Pool) bool { return p.Name == pool.Name }) && !slices.Contains(refused, key)
		if done {
			applied = append(applied, key)
		}
		return done
	}
	// The proxy and the readiness checks were given the old list.
	c.Pools = slices.DeleteFunc(slices.Clone(c.Pools), func(pool config.Pool) bool { return did(pool, next, "removed") })
	for _, pool := range next {
		if did(pool, c.Pools, "added") {
			c.Pools = append(c.Pools, pool)
		}
	}
	r.state.Readiness.Configure(c.Pools)
	return applied
}

func adoptPool(prefix string, p *config.Pool, next config.Pool) []string {
	return changed(
		adopt(prefix+"masters", &p.Masters, next.Masters),
		adopt(prefix+"failback_after", &p.FailbackAfter, next.FailbackAfter),
		adopt(prefix+"max_in_flight", &p.MaxInFlight, next.MaxInFlight),
		// It only counts at the start, so there is nothing to restart for.
		adopt(prefix+"restart_replay", &p.RestartReplay, next.RestartReplay),
		adopt(prefix+"link", &p.Link, next.Link),
		adopt(prefix+"allow_commands", &p.AllowCommands, next.AllowCommands),
		adopt(prefix+"allow_networks", &p.AllowNetworks, next.AllowNetworks),
		adopt(prefix+"proxy_protocol_from", &p.ProxyProtocol, next.ProxyProtocol),
	)
}

// identitySettings, keyFolders and alertSettings leave out the origin: a line that has moved is no change.
func identitySettings(id *config.Identity) (settings config.Identity) {
	if id != nil {
		settings = *id
		settings.Origin = ""
	}
	return settings
}

func keyFolders(entries []config.SessionKeys) []config.SessionKeys {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Origin = ""
	}
	return entries
}

func alertSettings(alerts config.Alerts) config.Alerts {
	alerts.Routes = slices.Clone(alerts.Routes)
	for i := range alerts.Routes {
		alerts.Routes[i].Origin = ""
	}
	return alerts
}

// compare returns key if the values differ.
func compare[T any](key string, old, next T) string {
	if reflect.DeepEqual(old, next) {
		return ""
	}
	return key
}

// adopt is compare, and takes the new value.
func adopt[T any](key string, current *T, next T) string {
	key, *current = compare(key, *current, next), next
	return key
}

func changed(keys ...string) []string {
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}
