package report

import "time"

// Status is the proxy's state at one moment. Its JSON form is served at
// /api/v1/status, so its field names are a promise.
type Status struct {
	Pools []PoolStatus `json:"pools"`
	// Connections counts the peers of all pools, against ConnectionLimit: the
	// lower of limits.connections and what the descriptor limit leaves.
	Connections     int   `json:"connections"`
	ConnectionLimit int   `json:"connection_limit"`
	BufferedBytes   int64 `json:"buffered_bytes"`
	// KeptRequests counts the requests whose minion gave up, and which are kept for their master.
	KeptRequests int   `json:"kept_requests"`
	KeptBytes    int64 `json:"kept_bytes"`
	// Ticks counts the rounds of the proxy's loop, for a watchdog.
	Ticks uint64 `json:"-"`
}

// Ready reports whether every pool has a master to serve its minions.
func (s Status) Ready() bool {
	for _, pool := range s.Pools {
		if !pool.Ready {
			return false
		}
	}
	return len(s.Pools) > 0
}

// PoolStatus is the state of one pool.
type PoolStatus struct {
	Name               string         `json:"name"`
	Listen             string         `json:"listen"`
	PublishPort        int            `json:"publish_port"`
	RetPort            int            `json:"ret_port"`
	PortOffset         int            `json:"port_offset,omitempty"` // added to both where the pool listens
	Transport          string         `json:"transport"`
	Policy             string         `json:"policy"`
	Ready              bool           `json:"ready"`
	Moving             bool           `json:"moving"` // a planned move waits for a quiet moment
	RequestConnections int            `json:"request_connections"`
	Subscribers        int            `json:"subscribers"`
	PacedSubscribers   int            `json:"paced_subscribers"` // waiting for their turn at a publish
	HeldRequests       int            `json:"held_requests"`     // waiting for any master to be live
	Masters            []MasterStatus `json:"masters"`           // most preferred first
	Names              []NameStatus   `json:"names"`
	Certificates       []Certificate  `json:"certificates,omitempty"`
	// AnyMaster says that a job reaches the pool's minions from each of its live masters, through the link.
	AnyMaster bool `json:"any_master"`
	// LinkGroup is the link's key file if the pool is a lane. The masters of all lanes that share it mirror each other.
	LinkGroup string `json:"-"`
}

// MasterStatus is the state of one master, as one pool sees it.
type MasterStatus struct {
	Address  string    `json:"address"`
	Name     string    `json:"name"` // as the config has it
	State    State     `json:"state"`
	Active   bool      `json:"active"` // new requests go to it
	Reason   string    `json:"reason"`
	Since    time.Time `json:"since"`
	Draining bool      `json:"draining"` // it has left DNS or the config, and is dropped once idle
	Drained  bool      `json:"drained"`  // an operator has taken it out of service
	Switched bool      `json:"switched"` // an operator has switched the pool to it
	// Fallback says that the pool is a lane, and this is not its own master: it may answer requests, but its jobs do not pass.
	Fallback bool `json:"fallback,omitempty"`
	// Idle says that it has no minions, and has been sent no request for a few seconds.
	Idle        bool `json:"idle"`
	Subscribers int  `json:"subscribers"`
	// StandbySubscribers are the tcp minions whose id it has taken ahead of a move, as a standby that shares the keys.
	StandbySubscribers int `json:"standby_subscribers,omitempty"`
	InFlight           int `json:"in_flight"`
	Queued             int `json:"queued"`
	Limit              int `json:"limit"`
	Kept               int `json:"kept"` // requests whose minion gave up, under this master's key
	// Link is LinkUp, LinkDown or LinkOff.
	Link string `json:"link"`
	// SharedKeysReason says why SharedKeys is KeysJoining or KeysMissing, as a clause about the master.
	SharedKeys       SharedKeys `json:"shared_keys,omitempty"`
	SharedKeysReason string     `json:"shared_keys_reason,omitempty"`
	// Fault is a code for Reason, where the cause is one that has a remedy of its own.
	Fault Fault `json:"fault,omitempty"`
	// SlowMinions names who sent the oldest unanswered requests, while Fault is FaultSlowRequests.
	// It is a pointer so that a MasterStatus can be compared.
	SlowMinions *[]string `json:"slow_minions,omitempty"`
	// WrongPublishPort is the sentence of the WrongPublishPort event, while it holds.
	WrongPublishPort string `json:"wrong_publish_port,omitempty"`
	// Identity is nil unless saltweir has one.
	Identity *IdentityStatus `json:"identity,omitempty"`
}

// The states of the link to a master's engine.
const (
	LinkUp   = "up"
	LinkDown = "down"
	LinkOff  = "off" // its pool has no link
)

// Fault is a way in which a master fails minions although its ports answer.
type Fault string

// The faults of a master.
const (
	// FaultAuthWorkers says that sign-ins get no answer while other requests do. The master is down.
	FaultAuthWorkers Fault = "auth_workers"
	// FaultBadLoad says that it refuses the requests of minions that have just authenticated, as it does when
	// its clock is off and request_server_ttl is set. It is down or, if no other master can serve, degraded.
	FaultBadLoad Fault = "bad_load"
	// FaultSlowRequests says that no worker has answered for a long time, but that all of them may be
	// busy with requests that saltweir sent. The master is still live.
	FaultSlowRequests Fault = "slow_requests"
)

// IdentityState is how saltweir's last sign-in to a master ended.
type IdentityState string

// The states of an identity. In all but IdentityAccepted, that master is served as if there were no key.
const (
	IdentityUnknown    IdentityState = "unknown" // the master is down, or has not answered
	IdentityAccepted   IdentityState = "accepted"
	IdentityRefused    IdentityState = "refused"    // the master holds the key pending, rejects it, or answers with an error
	IdentityDistrusted IdentityState = "distrusted" // a minion would not believe this master
)

// IdentityStatus is how saltweir's identity stands with one master.
type IdentityStatus struct {
	ID    string        `json:"id"`
	State IdentityState `json:"state"`
	// Detail says why it is refused or distrusted, as a clause about the master: "it holds the key pending".
	Detail string `json:"detail,omitempty"`
	// DeepProbe says, in the same way, why the deep probe keeps failing.
	DeepProbe string `json:"deep_probe,omitempty"`
}

// NameStatus is the state of a master's name in DNS.
type NameStatus struct {
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
	Error     string   `json:"error,omitempty"` // of the last lookup; Addresses are then the last good answer
}

// Certificate is a TLS certificate in use.
type Certificate struct {
	File     string    `json:"file"`
	NotAfter time.Time `json:"not_after"`
}
