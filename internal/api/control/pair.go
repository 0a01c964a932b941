package control

import (
	"os"
	"path/filepath"

	"github.com/saltweir/saltweir/internal/state/store"
)

// ExpectReconnects says that minions' connections are about to be reset.
const ExpectReconnects Command[struct{}, struct{}] = "expect-reconnects"

// Passive says that the other host holds the shared address. It lapses unless it is repeated.
// Only the follower of an older release sends it, which runs on after an upgrade until it is restarted.
const Passive Command[PassiveRequest, struct{}] = "passive"

// PassiveRequest names the pools in which the other host has minions.
type PassiveRequest struct {
	Pools []string `json:"pools"`
}

// Died reports whether the last saltweir in dir has ended without stopping, which would have removed its socket.
func Died(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, socketName))
	return err == nil && !store.InUse(dir)
}
