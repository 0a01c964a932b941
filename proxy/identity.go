package proxy

import (
	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/identity"
)

// Identity is a minion's id and keys, for [Options]. Get one from [LoadIdentity].
type Identity = identity.Identity

// LoadIdentity reads the keys that settings name. If the host's minion has pinned
// no master's key, the first one met is pinned in stateDir.
func LoadIdentity(settings config.Identity, stateDir string) (*Identity, error) {
	return identity.Load(settings, stateDir)
}
