package handover

import (
	"net/netip"
	"time"
)

// Pool is one pool, with its minions.
type Pool struct {
	Name        string     `msgpack:"name"`
	Transport   string     `msgpack:"transport"`
	TLS         bool       `msgpack:"tls,omitempty"`
	Listen      netip.Addr `msgpack:"listen"`
	RetPort     uint16     `msgpack:"ret_port"`
	PublishPort uint16     `msgpack:"publish_port"`

	Members    []Member             `msgpack:"members"`
	Serving    []string             `msgpack:"serving"`
	Served     []string             `msgpack:"served"`             // the last Serving that was not empty
	Reported   string               `msgpack:"reported,omitempty"` // as serving
	Since      time.Time            `msgpack:"since,omitempty"`
	Planned    time.Time            `msgpack:"planned,omitempty"`
	Drained    []string             `msgpack:"drained,omitempty"`
	Switched   string               `msgpack:"switched,omitempty"`
	Left       map[string]Departure `msgpack:"left,omitempty"` // by fault
	SharedKeys bool                 `msgpack:"shared_keys,omitempty"`
	Listening  bool                 `msgpack:"listening,omitempty"`

	Clients []Client `msgpack:"clients"`
	Held    []Call   `msgpack:"held,omitempty"`
	Lost    []Call   `msgpack:"lost,omitempty"` // with their master, and not yet answered
	Holders []Holder `msgpack:"holders"`

	Subscribers []Subscriber         `msgpack:"subscribers"`
	Hub         Hub                  `msgpack:"hub"`
	Ahead       []string             `msgpack:"ahead,omitempty"` // masters whose minions are to be signed in ahead
	StaleUntil  time.Time            `msgpack:"stale_until,omitempty"`
	HeldUntil   time.Time            `msgpack:"held_until,omitempty"`
	Seen        map[string]uint64    `msgpack:"seen,omitempty"` // by master, the digest of its last publish
	SeenAt      map[string]time.Time `msgpack:"seen_at,omitempty"`
	Replay      *Replay              `msgpack:"replay,omitempty"`
	Tallies     []Tally              `msgpack:"tallies,omitempty"`
	Sessions    Sessions             `msgpack:"sessions"`
}

// Member is a master as one pool has it.
type Member struct {
	Address     netip.AddrPort `msgpack:"address"`
	Host        string         `msgpack:"host"` // this and the next three are its line in the config
	RetPort     uint16         `msgpack:"ret_port"`
	PublishPort uint16         `msgpack:"publish_port"`
	Weight      int            `msgpack:"weight"`
	SRV         *SRV           `msgpack:"srv,omitempty"`
	Unlisted    time.Time      `msgpack:"unlisted,omitempty"`
	Grace       time.Time      `msgpack:"grace,omitempty"`
	First       bool           `msgpack:"first,omitempty"`
	Fitness     int            `msgpack:"fitness,omitempty"`
	Mirror      int            `msgpack:"mirror,omitempty"`
}

// SRV is what a name's records say of one address.
type SRV struct {
	Priority int `msgpack:"priority"`
	Weight   int `msgpack:"weight"`
}

// Departure is a pool's last move away from a fault.
type Departure struct {
	From string    `msgpack:"from"`
	At   time.Time `msgpack:"at"`
}

// Client is a minion's request connection.
type Client struct {
	Peer        Peer     `msgpack:"peer"`
	Pinned      string   `msgpack:"pinned,omitempty"`
	PinnedFalls int      `msgpack:"pinned_falls,omitempty"`
	Reader      string   `msgpack:"reader,omitempty"`
	Transfer    Transfer `msgpack:"transfer"`
	Awaited     *Resend  `msgpack:"awaited,omitempty"`
}

// Transfer is a connection's file transfer.
type Transfer struct {
	Master  string    `msgpack:"master,omitempty"`
	At      time.Time `msgpack:"at,omitempty"`
	Mixed   bool      `msgpack:"mixed,omitempty"`
	Chunks  int       `msgpack:"chunks,omitempty"`
	Failing int       `msgpack:"failing,omitempty"`
	Request int       `msgpack:"request,omitempty"`
	Ended   time.Time `msgpack:"ended,omitempty"`
}

// Resend is the request that a minion was last told to send again.
type Resend struct {
	Kept     uint64    `msgpack:"kept,omitempty"`
	MinionID string    `msgpack:"id,omitempty"`
	Size     int       `msgpack:"size"`
	Told     time.Time `msgpack:"told"`
	Unsure   bool      `msgpack:"unsure,omitempty"`
}

// Holder says whose keys a minion has held. Its times are Unix nanoseconds.
type Holder struct {
	MinionID string     `msgpack:"id,omitempty"`
	Address  netip.Addr `msgpack:"address"`
	SignedIn int64      `msgpack:"signed_in,omitempty"`
	Tenures  []Tenure   `msgpack:"tenures"` // the latest first
	// Channels are what its connections share: one for most requests, and then one for each file transfer. None has a Peer.
	Channels []Client `msgpack:"channels,omitempty"`
}

// Tenure is one of those keys.
type Tenure struct {
	Master string `msgpack:"master"`
	Since  int64  `msgpack:"since"`
}

// Subscriber is a minion's publish connection.
type Subscriber struct {
	Peer   Peer      `msgpack:"peer"`
	Joined bool      `msgpack:"joined,omitempty"` // it has got as far as to subscribe
	ID     string    `msgpack:"id,omitempty"`
	Master string    `msgpack:"master,omitempty"`
	Feed   *Feed     `msgpack:"feed,omitempty"`
	Late   *Absentee `msgpack:"late,omitempty"` // it is yet to be caught up
	Relay  *Relay    `msgpack:"relay,omitempty"`
}

// Feed is a subscriber's place in the Hub.
type Feed struct {
	Topics   []string `msgpack:"topics,omitempty"`
	Last     uint64   `msgpack:"last,omitempty"` // the serial of the newest publish that it was given
	Former   string   `msgpack:"former,omitempty"`
	Deferred bool     `msgpack:"deferred,omitempty"`
	StaleKey bool     `msgpack:"stale_key,omitempty"`
	Held     []int    `msgpack:"held,omitempty"` // of the Hub's Publishes
}

// Hub is a pool's recent and paced publishes.
type Hub struct {
	Serial    uint64            `msgpack:"serial"`
	Publishes []Publish         `msgpack:"publishes,omitempty"`
	Sources   map[string]Source `msgpack:"sources,omitempty"` // by master
}

// Publish is one message.
type Publish struct {
	Serial   uint64    `msgpack:"serial"`
	Topic    Bytes     `msgpack:"topic"`
	Wire     Bytes     `msgpack:"wire"`
	Received time.Time `msgpack:"received,omitempty"`
	Ahead    bool      `msgpack:"ahead,omitempty"`
}

// Source is one master's side of a Hub.
type Source struct {
	Recent      []int       `msgpack:"recent,omitempty"` // of the Hub's Publishes
	LastPublish time.Time   `msgpack:"last_publish,omitempty"`
	GraceEnd    time.Time   `msgpack:"grace_end,omitempty"`
	Leases      []time.Time `msgpack:"leases,omitempty"`
	Window      int         `msgpack:"window,omitempty"`
}

// Replay is the minions that are still awaited after a restart.
type Replay struct {
	Until   time.Time            `msgpack:"until"`
	Standby bool                 `msgpack:"standby,omitempty"` // the other host of a pair still has them
	Awaited map[string]Absentee  `msgpack:"awaited"`           // by id
	Serving map[string]time.Time `msgpack:"serving"`           // by master
}

// Absentee is one of those.
type Absentee struct {
	SignedIn   bool      `msgpack:"signed_in,omitempty"`
	Started    bool      `msgpack:"started,omitempty"`
	Subscribed time.Time `msgpack:"subscribed,omitempty"`
	Worked     time.Time `msgpack:"worked,omitempty"`

	Owed map[string]time.Time `msgpack:"owed,omitempty"` // by master
}

// Tally counts the copies of a publish that is yet to be reported.
type Tally struct {
	Master      string        `msgpack:"master"`
	Wire        Bytes         `msgpack:"wire"`
	Received    time.Time     `msgpack:"received"`
	Took        time.Duration `msgpack:"took,omitempty"`
	Subscribers int           `msgpack:"subscribers,omitempty"`
	Paced       int           `msgpack:"paced,omitempty"`
}

// Relay is a subscriber's own connection to its master, and its session.
type Relay struct {
	Frame    []byte     `msgpack:"frame"`          // in which the minion gave its id
	Name     []byte     `msgpack:"name,omitempty"` // what that holds, if it has been read
	Ticket   []byte     `msgpack:"ticket,omitempty"`
	Upstream *Upstream  `msgpack:"upstream,omitempty"`
	Standbys []Upstream `msgpack:"standbys,omitempty"`

	State       string        `msgpack:"state"`
	Closing     bool          `msgpack:"closing,omitempty"`
	Key         string        `msgpack:"key,omitempty"`
	Joined      time.Time     `msgpack:"joined"`
	Broke       time.Time     `msgpack:"broke,omitempty"`
	Falls       int           `msgpack:"falls,omitempty"`
	Restarts    int           `msgpack:"restarts,omitempty"`
	Unconfirmed bool          `msgpack:"unconfirmed,omitempty"`
	AnnounceAt  time.Time     `msgpack:"announce_at,omitempty"`
	Backoff     time.Duration `msgpack:"backoff,omitempty"`
	Suspect     bool          `msgpack:"suspect,omitempty"`
}

// Upstream is one minion's connection to one master.
type Upstream struct {
	Master   string        `msgpack:"master"`
	Socket   *Socket       `msgpack:"socket,omitempty"` // none if it is not made yet, or has ended
	Restarts int           `msgpack:"restarts,omitempty"`
	Doubted  bool          `msgpack:"doubted,omitempty"`
	Given    []byte        `msgpack:"given,omitempty"`
	AskAt    time.Time     `msgpack:"ask_at,omitempty"`
	Backoff  time.Duration `msgpack:"backoff,omitempty"`
	Recent   []Publish     `msgpack:"recent,omitempty"`
	GraceEnd time.Time     `msgpack:"grace_end,omitempty"`
}

// Sessions is what a pool's relays have in common.
type Sessions struct {
	CloseAt   time.Time  `msgpack:"close_at,omitempty"`
	Elsewhere time.Time  `msgpack:"elsewhere,omitempty"` // when saltweir started, if an earlier one may have had minions accepted under another key
	Arrivals  []Arrivals `msgpack:"arrivals,omitempty"`
}

// Arrivals is the sign-ins that have lately come from one address.
type Arrivals struct {
	Address     netip.Addr     `msgpack:"address"`
	Run         Run            `msgpack:"run"`
	Expected    []string       `msgpack:"expected,omitempty"`
	Runs        map[string]Run `msgpack:"runs"` // by id
	LastSignIn  time.Time      `msgpack:"last_sign_in"`
	StaleUntil  time.Time      `msgpack:"stale_until,omitempty"`
	Held        bool           `msgpack:"held,omitempty"`
	Uncountable bool           `msgpack:"uncountable,omitempty"`
}

// Run is a master between two restarts.
type Run struct {
	Master   string `msgpack:"master"`
	Restarts int    `msgpack:"restarts,omitempty"`
}
