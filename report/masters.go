package report

import (
	"net/netip"
	"time"
)

// A master is named, in every event, by the address of its request port:
// "192.0.2.12:4506".

// State is a master's health.
type State string

// The states of a master.
const (
	Unknown  State = "unknown" // no verdict yet
	Up       State = "up"
	Degraded State = "degraded" // it serves, but some of its workers never answer
	Down     State = "down"
)

// Live reports whether a master in this state may be sent traffic.
func (s State) Live() bool { return s == Up || s == Degraded }

// Health is a change in a master's state, once for each pool that lists it.
type Health struct {
	Time     time.Time
	Pool     string
	Master   string
	State    State
	Previous State
	Reason   string
}

// Move is a change of master. Under failover the whole pool moves from From to
// To. Under lane, requests do. Under spread, To is empty when From's minions
// are shared out among the others, and From is empty when To takes its share.
// The first choice after a start is no move.
type Move struct {
	Time    time.Time
	Since   time.Time // From's last sign of life, or when a planned move was decided
	Pool    string
	From    string
	To      string
	Planned bool // nothing failed: a failback, an operator's order, or a change in DNS or the config
	Reason  string
}

// Serving says which master a failover or lane pool uses: at first, and
// whenever that changes. Master is empty while none is live. A spread pool
// reports only the change between having some live master ("*") and none.
type Serving struct {
	Time   time.Time
	Pool   string
	Master string
}

// Rekey says that a master's minions must auth again: it has restarted, or
// has rotated its AES key. Its next publish is paced.
type Rekey struct {
	Time   time.Time
	Pool   string
	Master string
	Reason string
}

// WrongPublishPort says that a master tells minions to subscribe on another
// port than the pool's, or (with Problem empty) that this has ended.
type WrongPublishPort struct {
	Time    time.Time
	Pool    string
	Master  string
	Problem string // a sentence with the remedy
}

// Lookup is one resolution of a master's name. Literal addresses have none.
type Lookup struct {
	Start     time.Time
	Duration  time.Duration
	Pool      string
	Name      string
	Addresses []netip.AddrPort // in use after it; the port is 0 unless it came from SRV
	TTL       time.Duration    // until the next lookup
	Changed   bool             // Addresses differ from those before
	Error     string           // if set, Addresses are the last good answer, or none
}

func (*Health) event()           {}
func (*Move) event()             {}
func (*Serving) event()          {}
func (*Rekey) event()            {}
func (*WrongPublishPort) event() {}
func (*Lookup) event()           {}

// Fitness is how well a standby would serve a pool's minions. The proxy is
// told it, and prefers the fitter master when it must move.
type Fitness int

// The grades of Fitness, best first.
const (
	Fit       Fitness = iota - 1 // it accepts every known minion
	Unchecked                    // nothing is known against it
	Unfit                        // some minions would be left out
	WrongKey                     // minions would refuse its key: never chosen automatically, and left if another can serve
)

// Mirror is how far a master has copied the state of the others. The proxy is
// told it. It prefers a master that has caught up, and a planned move waits for one.
type Mirror int

// The grades of Mirror.
const (
	MirrorOff        Mirror = iota // nothing is mirrored, or nothing is known
	MirrorCurrent                  // it has caught up
	MirrorWasCurrent               // it had when the serving master could last be read: as good in a failover, but no failback goes to it
	MirrorCatchingUp               // it is copying, and worth waiting for
	MirrorCold                     // it is not copying, or not all that it should
)

// Memory is what the proxy is told of its last run.
type Memory struct {
	Serving   map[string]string           // by pool: the Master of its last Serving that named one
	Addresses map[string][]netip.AddrPort // by name: the Addresses of its last good Lookup
	Orders    map[string]Orders           // by pool: those of its last Maintenance
	Present   []string                    // the ids, as Text writes them, of the minions that were present
	DownSince map[string]time.Time        // by master: when it went down, if its last Health said so
	Accepted  map[string]Acceptance       // by id, as Text writes it
}

// Acceptance is where a minion was last served.
type Acceptance struct {
	Pool, Master string
	Address      netip.Addr
	Version      int // of Salt's protocol
}
