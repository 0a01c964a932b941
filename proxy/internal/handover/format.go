// Package handover is the form in which one proxy writes down all that another needs to go on.
//
// The form is a promise to every later release, and to earlier ones after a
// downgrade. It is msgpack, with the names in the tags below. A field that is absent
// is zero, and one that is unknown is ignored. So add a field only if its zero is
// harmless, and never rename one or change what it means; otherwise raise Format.
//
// A master is named by the address of its request port. A number that refers to
// an item of a list counts from 1, so that 0 is none.
package handover

import (
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/health"
)

// Format is the version of the form.
const Format = 1

// State is the whole.
type State struct {
	Format  int       `msgpack:"format"`
	Ports   []Port    `msgpack:"ports"`
	Spool   Spool     `msgpack:"spool"`
	Masters []*Master `msgpack:"masters"`
	Pools   []*Pool   `msgpack:"pools"`
	Blobs   [][]byte  `msgpack:"blobs"`
}

// Bytes is the last so many bytes of one of the Blobs. A publish that waits for
// thousands of minions is thus written once, however far each has read it.
type Bytes [2]int // the blob, and the size

// Port is a listening port.
type Port struct {
	Address    netip.AddrPort `msgpack:"address"`
	Descriptor int            `msgpack:"descriptor,omitempty"` // none while it refuses connections
	Pause      time.Duration  `msgpack:"pause,omitempty"`      // for which it is still to do that
}

// Socket is an established connection. For a TLS session it is a socket with that session's plain text.
type Socket struct {
	Descriptor int     `msgpack:"descriptor"`
	Greeted    bool    `msgpack:"greeted,omitempty"`
	Codec      []byte  `msgpack:"codec,omitempty"`  // see transport.Codec
	Unread     []byte  `msgpack:"unread,omitempty"` // the start of a message
	Unwritten  []Bytes `msgpack:"unwritten,omitempty"`
}

// Peer is a minion's connection.
type Peer struct {
	Socket   Socket         `msgpack:"socket"`
	Address  netip.AddrPort `msgpack:"address"`
	Local    netip.AddrPort `msgpack:"local"` // zero behind a balancer
	MinionID string         `msgpack:"id,omitempty"`
	Proven   bool           `msgpack:"proven,omitempty"` // it has spoken Salt's protocol
}

// Spool is the requests that are kept, and the copies of those that may have to be.
type Spool struct {
	Folder  string `msgpack:"folder"`
	Serial  uint64 `msgpack:"serial"` // the last that was given out
	Entries []Kept `msgpack:"entries"`
}

// Kept is one of those.
type Kept struct {
	Serial    uint64         `msgpack:"serial"`
	Pool      string         `msgpack:"pool"`
	Master    string         `msgpack:"master"`
	Other     string         `msgpack:"other,omitempty"`
	MinionID  string         `msgpack:"id,omitempty"`
	Peer      netip.AddrPort `msgpack:"peer"`
	Received  time.Time      `msgpack:"received"`
	Body      Bytes          `msgpack:"body"`
	Pinned    bool           `msgpack:"pinned,omitempty"`
	Copy      bool           `msgpack:"copy,omitempty"`
	Due       time.Time      `msgpack:"due,omitempty"` // when a copy is kept
	Sends     int            `msgpack:"sends,omitempty"`
	Unable    []string       `msgpack:"unable,omitempty"`
	Postponed int            `msgpack:"postponed,omitempty"`
	NotBefore time.Time      `msgpack:"not_before,omitempty"`
	OnDisk    bool           `msgpack:"on_disk,omitempty"`
}

// Master is one master, however many pools use it.
type Master struct {
	Request   netip.AddrPort `msgpack:"request"`
	Publish   netip.AddrPort `msgpack:"publish"`
	Transport string         `msgpack:"transport"`
	TLS       bool           `msgpack:"tls,omitempty"`

	Verdict       Verdict         `msgpack:"verdict"`
	Monitor       health.Snapshot `msgpack:"monitor"`
	Probe         *Socket         `msgpack:"probe,omitempty"`
	ProbeAnswered bool            `msgpack:"probe_answered,omitempty"`
	Subscription  *Socket         `msgpack:"subscription,omitempty"`
	BadLoadFound  time.Time       `msgpack:"bad_load_found,omitempty"`
	AuthWorkers   AuthWorkers     `msgpack:"auth_workers"`
	KeyMark       []byte          `msgpack:"key_mark"`
	OldKeyMark    []byte          `msgpack:"old_key_mark"`
	LastPublish   time.Time       `msgpack:"last_publish,omitempty"`
	Identity      *Identity       `msgpack:"identity,omitempty"`

	Limit    Limit                `msgpack:"limit"`
	Serial   uint64               `msgpack:"serial"`    // the last id that a request was sent with
	LastSent map[string]time.Time `msgpack:"last_sent"` // by pool
	Links    []Link               `msgpack:"links"`
	Calls    []Call               `msgpack:"calls"` // those in flight in the order sent, and then those that wait, oldest first
}

// Verdict is a master's state as its pools know it.
type Verdict struct {
	State         string    `msgpack:"state"`
	Reason        string    `msgpack:"reason"`
	Fault         string    `msgpack:"fault,omitempty"`
	PublisherOnly bool      `msgpack:"publisher_only,omitempty"`
	Misconfigured bool      `msgpack:"misconfigured,omitempty"`
	Since         time.Time `msgpack:"since"`
	LiveSince     time.Time `msgpack:"live_since,omitempty"`
	LastSeen      time.Time `msgpack:"last_seen,omitempty"`
	LastFault     string    `msgpack:"last_fault,omitempty"`
	Falls         int       `msgpack:"falls,omitempty"`
	Restarts      int       `msgpack:"restarts,omitempty"`
	PublishPort   *int      `msgpack:"publish_port,omitempty"`
}

// AuthWorkers is what echoes have shown of a master's workers for auths.
type AuthWorkers struct {
	Unanswered int       `msgpack:"unanswered,omitempty"`
	LastSent   time.Time `msgpack:"last_sent,omitempty"`
	RunStart   time.Time `msgpack:"run_start,omitempty"`
	RunEnd     time.Time `msgpack:"run_end,omitempty"`
	Stopped    bool      `msgpack:"stopped,omitempty"`
}

// Identity is what saltweir's own sign-ins have learnt. A key is written as a master sends it.
type Identity struct {
	ID         string `msgpack:"id"`
	State      string `msgpack:"state"`
	Detail     string `msgpack:"detail,omitempty"`
	DeepProbe  string `msgpack:"deep_probe,omitempty"`
	Pending    bool   `msgpack:"pending,omitempty"`
	Protocol   int    `msgpack:"protocol,omitempty"`
	Key        string `msgpack:"key,omitempty"`
	SessionKey string `msgpack:"session_key,omitempty"`
	FormerKey  string `msgpack:"former_key,omitempty"`
	MisfitKey  string `msgpack:"misfit_key,omitempty"` // that a publish last did not fit
}

// Limit is what admission has learnt of a master's capacity.
type Limit struct {
	Total          float64       `msgpack:"total"`
	SignIns        float64       `msgpack:"sign_ins"`
	ShortestEcho   time.Duration `msgpack:"shortest_echo,omitempty"`
	ShortestSignIn time.Duration `msgpack:"shortest_sign_in,omitempty"`
}

// Link is a connection for requests.
type Link struct {
	Socket   Socket        `msgpack:"socket"`
	Born     time.Time     `msgpack:"born"`
	Distance time.Duration `msgpack:"distance"`
	ID       uint64        `msgpack:"id,omitempty"` // of its one request, unless it is shared
}

// Call is a request. It is a minion's if it has a Pool, a kept one if it has Kept, and otherwise saltweir's own.
type Call struct {
	Body     Bytes     `msgpack:"body"`
	Received time.Time `msgpack:"received"`
	Master   string    `msgpack:"master,omitempty"`
	Sends    int       `msgpack:"sends,omitempty"`
	Sent     time.Time `msgpack:"sent,omitempty"`

	ID        uint64 `msgpack:"id,omitempty"`   // under which it is in flight
	Link      int    `msgpack:"link,omitempty"` // none if that has just ended
	Overtaken bool   `msgpack:"overtaken,omitempty"`
	Late      bool   `msgpack:"late,omitempty"` // nobody waits for it, and it has been reported

	Kept    uint64         `msgpack:"kept,omitempty"` // the serial of its entry, or of its copy
	Pool    string         `msgpack:"pool,omitempty"`
	Client  int            `msgpack:"client,omitempty"` // none if that has closed
	Peer    netip.AddrPort `msgpack:"peer"`
	Route   []byte         `msgpack:"route,omitempty"`
	Settled bool           `msgpack:"settled,omitempty"`
}
