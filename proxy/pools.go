package proxy

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/pool"
)

// pools returns those that serve. A reload swaps the list whole.
func (p *Proxy) pools() []*pool.Pool {
	if list := p.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (p *Proxy) isSelf(a netip.AddrPort) bool {
	return slices.ContainsFunc(p.pools(), func(pl *pool.Pool) bool { return pl.IsSelf(a) })
}

func named(name string) func(config.Pool) bool {
	return func(settings config.Pool) bool { return settings.Name == name }
}

// changePools adds and removes pools, or else changes nothing. One that cannot run beside
// those that are there, as when a pool is renamed, needs a restart, and then none is removed.
func (p *Proxy) changePools(cfg config.Config) (needRestart []string, err error) {
	running, beside := p.pools(), cfg
	var removed []*pool.Pool
	beside.Pools = nil
	for _, pl := range running {
		if beside.Pools = append(beside.Pools, pl.Settings()); !slices.ContainsFunc(cfg.Pools, named(pl.Name)) {
			removed, needRestart = append(removed, pl), append(needRestart, fmt.Sprintf("pools[%s] (removed)", pl.Name))
		}
	}
	for _, settings := range cfg.Pools {
		if !slices.ContainsFunc(beside.Pools, named(settings.Name)) {
			beside.Pools, needRestart = append(beside.Pools, settings), append(needRestart, fmt.Sprintf("pools[%s] (added)", settings.Name))
		}
	}
	if _, err := beside.Checked(); len(needRestart) == 0 || err != nil && len(beside.Pools) > len(running) {
		return needRestart, nil
	}

	var next, added []*pool.Pool
	for _, settings := range cfg.Pools {
		pl, err := p.pool(settings.Name)
		if err != nil {
			if pl, err = pool.New(settings, cfg.Admission, newTransport(settings, p.config.Limits), p.services, nil); err != nil {
				for _, pl := range added {
					pl.Shut()
				}
				return nil, fmt.Errorf("%s: pool %q %w", settings.Origin, settings.Name, err)
			}
			added = append(added, pl)
		}
		next = append(next, pl)
	}
	p.list.Store(&next)
	for _, pl := range added {
		pl.Start()
	}
	for _, pl := range removed {
		pl.Remove()
	}
	return nil, nil
}
