package proxy

import (
	"context"
	"fmt"
	"slices"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/pool"
	"github.com/saltweir/saltweir/report"
)

// Drain takes a master out of a pool's service, by a planned move. Unless
// forced, it refuses if that leaves no master, or only ones that are not ready.
func (p *Proxy) Drain(poolName, master string, force bool) error {
	return p.order(poolName, func(pl *pool.Pool) error { return pl.Drain(master, force) })
}

// Enable undoes Drain, and ends any Switch of the pool. It moves no minion by
// itself, unless the pool's policy then wants that.
func (p *Proxy) Enable(poolName, master string) error {
	return p.order(poolName, func(pl *pool.Pool) error { return pl.Enable(master) })
}

// Switch moves a failover pool to a master, by a planned move, and keeps it
// there until that master is lost or drained. Unless forced, it refuses one
// that is not ready.
func (p *Proxy) Switch(poolName, master string, force bool) error {
	return p.order(poolName, func(pl *pool.Pool) error { return pl.Switch(master, force) })
}

// order returns once the change has been reported, so that its caller can have it stored.
func (p *Proxy) order(poolName string, change func(*pool.Pool) error) error {
	<-p.started
	p.services.Tasks.Gate.Enter()
	defer p.services.Tasks.Gate.Leave()
	defer p.services.Reporter.Flush()
	pl, err := p.pool(poolName)
	if err != nil {
		return err
	}
	return change(pl)
}

func (p *Proxy) pool(name string) (*pool.Pool, error) {
	for _, pl := range p.pools() {
		if pl.Name == name {
			return pl, nil
		}
	}
	return nil, fmt.Errorf("there is no pool %q", name)
}

// SetFitness says how well a master would serve a pool's minions, which
// decides among standbys at the next move. It may be called before Run.
func (p *Proxy) SetFitness(pool, master string, f report.Fitness) {
	if pl, err := p.pool(pool); err == nil {
		pl.SetFitness(master, f)
	}
}

// SetMirror says how far a master of a pool has copied the others' state. A failover prefers
// one that has caught up, a failback needs one, and a move that follows DNS or the
// config waits some minutes for one that is catching up. It may be called before Run.
func (p *Proxy) SetMirror(pool, master string, m report.Mirror) {
	if pl, err := p.pool(pool); err == nil {
		pl.SetMirror(master, m)
	}
}

// Ask sends a sign-in to one master of a pool, and returns the readable part
// of the reply. It gives way to minions' requests, sends at most once and
// never after ctx has ended, and reports no request.
func (p *Proxy) Ask(ctx context.Context, pool, master string, signIn []byte) (report.Answer, error) {
	pl, err := p.pool(pool)
	if err != nil {
		return report.Answer{}, err
	}
	m, err := pl.Master(master)
	if err != nil {
		return report.Answer{}, err
	}
	return m.Ask(ctx, signIn)
}

// ExpectReconnects is for a caller that is about to reset the connections that
// minions had to another host. The publish port of each tcp pool refuses
// connections for a moment, as it does when the proxy closes them itself.
func (p *Proxy) ExpectReconnects() {
	for _, pl := range p.pools() {
		p.services.Tasks.Gate.Do(pl.ExpectReconnects)
	}
}

// Reload applies what it can of a checked configuration, and closes no zeromq minion's
// connection, unless its pool is no longer listed. It returns the keys of the proxy's own settings that
// differ from those in force and need a restart.
func (p *Proxy) Reload(cfg config.Config) (needRestart []string, err error) {
	if cfg, err = cfg.Checked(); err != nil {
		return nil, err
	}
	<-p.started
	p.services.Tasks.Gate.Enter()
	defer p.services.Tasks.Gate.Leave()
	defer p.services.Reporter.Flush()
	p.mu.Lock()
	defer p.mu.Unlock()
	old, limits := p.config.Limits, cfg.Limits
	needRestart = pool.Differing("", []pool.Setting{
		{Key: "dns", Old: p.config.DNS, New: cfg.DNS},
		{Key: "health", Old: p.config.Health, New: cfg.Health},
		{Key: "limits.message_size", Old: old.MessageSize, New: limits.MessageSize},
		{Key: "limits.frames", Old: old.Frames, New: limits.Frames},
		{Key: "limits.nesting", Old: old.Nesting, New: limits.Nesting},
		{Key: "limits.handshake_time", Old: old.HandshakeTime, New: limits.HandshakeTime},
		{Key: "limits.message_time", Old: old.MessageTime, New: limits.MessageTime},
		{Key: "limits.subscriber_queue", Old: old.SubscriberQueue, New: limits.SubscriberQueue},
		{Key: "limits.buffered", Old: old.Buffered, New: limits.Buffered},
	})
	stuck, err := p.changePools(cfg)
	if err != nil {
		return nil, err
	}
	needRestart = append(needRestart, stuck...)
	for _, pl := range p.pools() {
		settings := pl.Settings()
		if i := slices.IndexFunc(cfg.Pools, named(pl.Name)); i >= 0 {
			settings = cfg.Pools[i]
		}
		keys, err := pl.Reload(settings, cfg.Admission)
		if err != nil {
			return nil, err
		}
		needRestart = append(needRestart, keys...)
	}
	p.config.ShutdownTimeout = cfg.ShutdownTimeout
	p.services.Spool.SetLimits(spoolLimits(cfg))
	p.services.Limiter.SetLimits(limits.Connections, limits.ConnectionsPerAddress)
	return needRestart, nil
}
