package pool

import "github.com/saltweir/saltweir/proxy/internal/publish/shared"

// Shared returns the publish side, unless each minion has a connection to its master of its own.
func (p *Pool) Shared() (*shared.Publisher, bool) {
	side, ok := p.publisher.(*shared.Publisher)
	return side, ok
}
