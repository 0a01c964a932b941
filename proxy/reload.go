package proxy

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
)

// Reload applies what it can of a checked configuration, and closes no zeromq
// minion's connection. It returns the keys of the proxy's own settings that
// differ from those in force and need a restart.
func (p *Proxy) Reload(cfg config.Config) (needRestart []string, err error) {
	if cfg, err = cfg.Checked(); err != nil {
		return nil, err
	}
	<-p.started
	p.mu.Lock()
	defer p.unlock()
	if p.spawn == nil {
		return nil, errNotRunning
	}
	p.config.ShutdownTimeout, p.config.Admission = cfg.ShutdownTimeout, cfg.Admission
	p.crowd.SetLimits(cfg.Limits.Connections, cfg.Limits.ConnectionsPerAddress)
	old, limits := p.config.Limits, cfg.Limits
	needRestart = differing("", []setting{
		{"dns", p.config.DNS, cfg.DNS},
		{"health", p.config.Health, cfg.Health},
		{"limits.message_size", old.MessageSize, limits.MessageSize},
		{"limits.frames", old.Frames, limits.Frames},
		{"limits.nesting", old.Nesting, limits.Nesting},
		{"limits.handshake_time", old.HandshakeTime, limits.HandshakeTime},
		{"limits.message_time", old.MessageTime, limits.MessageTime},
		{"limits.subscriber_queue", old.SubscriberQueue, limits.SubscriberQueue},
		{"limits.buffered", old.Buffered, limits.Buffered},
	})

	now := time.Now()
	for _, settings := range cfg.Pools {
		if pl := p.pool(settings.Name); pl == nil {
			needRestart = append(needRestart, fmt.Sprintf("pools[%s] (added)", settings.Name))
		} else {
			needRestart = append(needRestart, pl.reload(settings, now)...)
		}
	}
	for _, pl := range p.pools {
		if !slices.ContainsFunc(cfg.Pools, func(settings config.Pool) bool { return settings.Name == pl.settings.Name }) {
			needRestart = append(needRestart, fmt.Sprintf("pools[%s] (removed)", pl.settings.Name))
		}
	}
	for _, m := range p.masters {
		m.applyLimits()
		m.dispatch(now)
	}
	return needRestart, nil
}

// reload leaves the pool as it is if any of its settings needs a restart: its
// new masters were checked against, and take their ports from, those settings.
func (pl *pool) reload(settings config.Pool, now time.Time) (needRestart []string) {
	old := &pl.settings
	changes := []setting{
		{"listen", old.Listen, settings.Listen},
		{"publish_port", old.PublishPort, settings.PublishPort},
		{"ret_port", old.RetPort, settings.RetPort},
		{"transport", old.Transport, settings.Transport},
		{"policy", old.Policy, settings.Policy},
		{"place_by", old.PlaceBy, settings.PlaceBy},
		{"subscriber_ids", old.SubscriberIDs, settings.SubscriberIDs},
		{"tls", old.TLS, settings.TLS},
	}
	for _, m := range settings.Masters {
		for _, mb := range pl.members {
			if mb.entry.Host == m.Host && mb.entry.RetPort == m.RetPort && old.PublishPort == settings.PublishPort {
				changes = append(changes, setting{"masters[" + m.Host + "].publish_port", mb.entry.PublishPort, m.PublishPort})
			}
		}
	}
	if needRestart = differing(fmt.Sprintf("pools[%s].", old.Name), changes); len(needRestart) > 0 {
		return slices.Compact(needRestart)
	}

	old.MaxInFlight, old.AllowCommands = settings.MaxInFlight, settings.AllowCommands
	pl.requestGate.SetNetworks(networks(settings))
	pl.publishGate.SetNetworks(networks(settings))
	pl.held.Bound(pl.queueBounds())
	pl.policy.SetFailback(settings.FailbackAfter)
	pl.setEntries(settings.Masters, now)
	pl.rebalance(now)
	pl.seat(now) // the weights, or a lane's own master, may have changed
	return nil
}

type setting struct {
	key      string
	old, new any
}

func differing(prefix string, settings []setting) (keys []string) {
	for _, s := range settings {
		if !reflect.DeepEqual(s.old, s.new) {
			keys = append(keys, prefix+s.key)
		}
	}
	return keys
}
