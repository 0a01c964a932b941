package proxy

import "github.com/saltweir/saltweir/config"

// ExpectReconnects is for a caller that is about to reset the connections that
// minions had to another host. The publish port of each tcp pool refuses
// connections for a moment, as it does when the proxy closes them itself.
func (p *Proxy) ExpectReconnects() {
	p.mu.Lock()
	defer p.unlock()
	for _, pl := range p.pools {
		if pl.settings.Transport == config.TCP {
			pl.publishGate.Pause(refuseTime)
		}
	}
}
