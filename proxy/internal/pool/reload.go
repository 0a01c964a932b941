package pool

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/saltweir/saltweir/config"
)

// Reload applies new settings, and returns the keys of those that need a restart. If there
// is any, the pool keeps its own: its new masters were checked against, and take their ports from, those.
func (p *Pool) Reload(settings config.Pool, admission config.Admission) (needRestart []string, err error) {
	p.mu.Lock()
	defer p.unlock()
	if p.stopped {
		return nil, ErrStopped
	}
	if needRestart = p.fixedChanges(settings); len(needRestart) > 0 {
		settings = p.settings
	}
	p.admission = admission
	now := time.Now()
	p.apply(settings, now)
	p.rebalance(now)
	return needRestart, nil
}

// Settings returns those in force.
func (p *Pool) Settings() config.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settings
}

func (p *Pool) apply(settings config.Pool, now time.Time) {
	p.settings = settings
	p.requests.Allow(settings.AllowCommands)
	p.requestPort.SetNetworks(networks(settings))
	p.publishPort.SetNetworks(networks(settings))
	p.hold.SetLimits(p.queueLimits())
	p.policy.SetFailback(settings.FailbackAfter)
	p.setEntries(settings.Masters, now)
}

// fixedChanges returns the keys of the settings that differ, and that a running pool cannot change.
func (p *Pool) fixedChanges(settings config.Pool) []string {
	old := &p.settings
	changes := []Setting{
		{"listen", old.Listen, settings.Listen},
		{"publish_port", old.PublishPort, settings.PublishPort},
		{"ret_port", old.RetPort, settings.RetPort},
		{"port_offset", old.PortOffset, settings.PortOffset},
		{"transport", old.Transport, settings.Transport},
		{"policy", old.Policy, settings.Policy},
		{"place_by", old.PlaceBy, settings.PlaceBy},
		{"subscriber_ids", old.SubscriberIDs, settings.SubscriberIDs},
		{"tls", old.TLS, settings.TLS},
	}
	for _, m := range settings.Masters {
		for _, mb := range p.members {
			if mb.entry.Host == m.Host && mb.entry.RetPort == m.RetPort && old.PublishPort == settings.PublishPort {
				changes = append(changes, Setting{"masters[" + m.Host + "].publish_port", mb.entry.PublishPort, m.PublishPort})
			}
		}
	}
	return slices.Compact(Differing(fmt.Sprintf("pools[%s].", old.Name), changes))
}

// Setting is a key of the config, with its old and its new value.
type Setting struct {
	Key      string
	Old, New any
}

// Differing returns the keys of the settings that have changed, each behind prefix.
func Differing(prefix string, settings []Setting) (keys []string) {
	for _, s := range settings {
		if !reflect.DeepEqual(s.Old, s.New) {
			keys = append(keys, prefix+s.Key)
		}
	}
	return keys
}
