package settings

import (
	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
)

func (r *reader) checkLinkKey(p *config.Pool) error {
	if p.Link == nil || r.peek {
		return nil
	}
	if _, err := engine.ReadKeyFile(p.Link.KeyFile); err != nil {
		return r.given[&p.Link.KeyFile].errorf("%w", err)
	}
	return nil
}
