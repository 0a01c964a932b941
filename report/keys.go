package report

// SharedKeys says whether a master could take a pool's minions with no new auth.
type SharedKeys string

// The states of a master's shared keys.
const (
	KeysOff     SharedKeys = "off"     // no master of its pool has share_keys, or the pool has no minions
	KeysHeld    SharedKeys = "held"    // it is active, or holds the active master's keys
	KeysJoining SharedKeys = "joining" // it is expected to hold them in a moment, so a planned move waits
	KeysMissing SharedKeys = "missing" // minions would auth again
)
