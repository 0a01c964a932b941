package engine

// KeysOrder tells an engine that shares keys which AES key and which serials its master may have. Only a
// saltweir that has minions gives one. With none for 30 s, a master leaves a shared key for one of its own.
// A standby does so as soon as no saltweir polls it.
type KeysOrder struct {
	// Active says that minions get this master's publishes. The others take its keys.
	Active bool `json:"active"`
	// Generation names the active master's AES key. A standby holds that key, or one that no other master has.
	Generation string `json:"generation"`
	// Epoch is the least upper half of its serials. While it is 0, a standby takes no key.
	Epoch int64 `json:"epoch"`
	// Rotate has the active master leave Generation, which a master that cannot be told of a higher epoch may hold too.
	Rotate bool `json:"rotate,omitempty"`
	// Identity is the id with which saltweir auths to each master. Its session key is not shared.
	Identity string `json:"identity,omitempty"`
}

// SharedKeys is what an engine says of its master's keys. No key can be got from it.
type SharedKeys struct {
	// Generation names its AES key. It is empty if the master cannot share keys.
	Generation string `json:"generation"`
	Epoch      int64  `json:"epoch"`
	// SessionsBehind is the age, in seconds, of the latest moment as of which it has the active master's session keys.
	SessionsBehind *float64 `json:"sessions_behind"`
	// Problem says, as a clause about the master, why it cannot share keys, or lacks the active master's.
	Problem string `json:"problem"`
}
