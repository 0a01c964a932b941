package identity

import (
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
)

// Save returns what Restore needs besides s.Shared.
func (s *Session) Save() (own *saltcrypt.Crypticle, protocol int) { return s.own, s.protocol }

// Restore returns the Session that another process had.
func (i *Identity) Restore(shared, own *saltcrypt.Crypticle, protocol int) *Session {
	return &Session{Shared: shared, own: own, protocol: protocol, identity: i}
}

// Save returns what RestoreName needs, which holds the minion's token. It is nil for a nil Name.
func (n *Name) Save() []byte {
	if n == nil {
		return nil
	}
	return n.plain
}

// RestoreName returns the Name that another process had read from message.
func RestoreName(saved, message []byte) *Name {
	if len(saved) == 0 {
		return nil
	}
	version, _ := envelope.Parse(message).Get("version").Uint()
	return &Name{ID: envelope.Parse(saved).Get("id").Text(), plain: saved, version: version}
}
