package control

import (
	"time"

	"github.com/saltweir/saltweir/internal/roster"
)

// Forget removes absent minions from the roster.
const Forget Command[ForgetRequest, roster.Forgotten] = "forget"

// ForgetRequest selects the minions to forget.
type ForgetRequest struct {
	Globs     []string      `json:"globs"`
	AbsentFor time.Duration `json:"absent_for_ns,omitempty"`
}
