package control

import (
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/roster"
)

// Forget removes absent minions from the roster.
const Forget Command[ForgetRequest, roster.Forgotten] = "forget"

// ForgetRequest selects the minions to forget.
type ForgetRequest struct {
	Globs     []string      `json:"globs"`
	AbsentFor time.Duration `json:"absent_for_ns,omitempty"`
}

// The orders for one master in one pool.
const (
	Drain  Command[OrderRequest, OrderReply] = "drain"
	Enable Command[OrderRequest, OrderReply] = "enable"
	Switch Command[OrderRequest, OrderReply] = "switch"
)

// OrderRequest names a master by its address, as the status has it.
type OrderRequest struct {
	Pool   string `json:"pool"`
	Master string `json:"master"`
	Force  bool   `json:"force,omitempty"`
}

// OrderReply says that an order stands. The move that it causes may be still to come.
type OrderReply struct {
	NotSaved string `json:"not_saved,omitempty"` // why it would not outlast a restart
}

// CheckStandbys has the standbys asked afresh about each minion.
const CheckStandbys Command[CheckRequest, struct{}] = "check-standbys"

// CheckRequest names a pool, or none for all.
type CheckRequest struct {
	Pool string `json:"pool,omitempty"`
}

// Reload applies the config file again.
const Reload Command[struct{}, Reloaded] = "reload"

// Reloaded lists the keys that had changed. It is also what `saltweir reload`
// prints as JSON, so its field names are a promise.
type Reloaded struct {
	File        string   `json:"file"`
	Applied     []string `json:"applied"`
	NeedRestart []string `json:"need_restart"`
}

// Settings returns the config that is in force.
const Settings Command[struct{}, config.Config] = "settings"
