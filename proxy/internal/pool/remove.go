package pool

import (
	"context"
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/report"
)

// IsSelf reports whether dialling an address would reach one of the pool's ports. It takes no lock.
func (p *Pool) IsSelf(a netip.AddrPort) bool {
	requests := p.requestPort.Address
	return config.Pool{Listen: requests.Addr(), RetPort: requests.Port(), PublishPort: p.publishPort.Address.Port()}.IsSelf(a)
}

// Remove ends a pool that a reload no longer lists. It closes its minions' connections, and lets go of its masters.
func (p *Pool) Remove() {
	p.Shut()
	p.Stop()
	p.disconnect()
	p.mu.Lock()
	// Its orders are remembered across restarts, and would apply again if a pool of this name came back.
	if len(p.orders.Drained) > 0 || p.orders.Switched != "" {
		p.orders = report.Orders{}
		p.reportOrders(report.Maintenance{}, time.Now())
	}
	for _, e := range p.entries {
		e.stop()
	}
	for _, mb := range p.members {
		p.services.Masters.Detach(mb.Master, p.Name)
	}
	p.mu.Unlock()

	// A peer that was in its handshake is known only once it is through.
	tasks := p.services.Tasks
	tasks.Go(func(ctx context.Context) {
		for deadline := time.Now().Add(2 * p.services.Limits.HandshakeTime); time.Now().Before(deadline) && task.Sleep(ctx, sweepTime/10); {
			tasks.Gate.Do(p.disconnect)
		}
		for _, stop := range p.stops {
			stop()
		}
	})
}

func (p *Pool) disconnect() {
	p.subscribers.Lock()
	peers := p.subscribers.Peers()
	p.subscribers.Unlock()
	for _, peer := range append(peers, p.requests.Peers()...) {
		_ = peer.Close()
	}
}
