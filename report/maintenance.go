package report

import "time"

// Orders are an operator's standing orders for one pool.
type Orders struct {
	Drained  []string // masters that are given no minions, sorted
	Switched string   // the master that was switched to; no failback leaves it
}

// Maintenance says that a pool's Orders have changed: by drain, enable or
// switch, or because a master that they named was lost or has left the config.
type Maintenance struct {
	Time   time.Time
	Pool   string
	Action string // "drain", "enable" or "switch"; empty if no operator acted
	Master string // that Action names
	Forced bool
	Orders Orders // as they now stand
}

func (*Maintenance) event() {}
