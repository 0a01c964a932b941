// Package transport says what one of Salt's transports must supply: its traits
// and its framing. Connections, probes, routing and reports are written once, above it.
package transport

import (
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/transports"
)

// Traits are the ways in which transports differ, with those that only the proxy needs.
type Traits struct {
	transports.Traits
	// Multiplexed says that requests of many minions can share a connection to a
	// master. Otherwise a connection stays with the worker that accepted it.
	Multiplexed bool
	// RoutesByCommand says that the command given to Request, whatever the envelope says, picks a master's pool of workers.
	RoutesByCommand bool
	// GivesUpSilently says that a minion which stops waiting for a reply leaves its connection open.
	GivesUpSilently bool
	// NeverGivesUp says that a minion waits for a reply for as long as its connection is open.
	NeverGivesUp bool
	// DialsEachRequest says that a minion's connection carries one request.
	DialsEachRequest bool
	// LogsEachClose says that a master may log an error whenever a connection to its request port closes.
	LogsEachClose bool
	// Knock is a message at which a worker hangs up without a word in its log; nil if there is none.
	Knock []byte
	// Farewell is for each subscriber when saltweir stops; nil if there is none.
	Farewell []byte
	// RefuseTime is how long the publish port must refuse connections after closing a subscriber's.
	RefuseTime time.Duration
	// ReconnectTime is how long a request whose master was lost is left
	// unanswered, for its minion to find the next one first.
	ReconnectTime time.Duration
	// StartTime is how long a master must be sent nothing once its request port has stopped refusing connections.
	StartTime time.Duration
	// Rival is a transport whose masters hang up on this one's greeting without a word; nil if there is none.
	Rival Transport
	// FirstByte starts all that a peer of this transport says.
	FirstByte byte
}

// Role is saltweir's side of a connection.
type Role uint8

// The roles: two towards minions, and two towards masters.
const (
	RequestServer Role = iota
	PublishServer
	RequestClient
	PublishClient
)

// Transport frames Salt's messages. It does no I/O.
type Transport interface {
	Traits() Traits
	// Open returns the Codec of a new connection, and the bytes that open its handshake.
	// Those are nil if it has none, and empty if the peer speaks first.
	Open(role Role) (codec Codec, greeting []byte)
	// Request returns what goes before the envelope of a message to a master. A
	// multiplexed reply carries the same id. command is empty unless the load is clear.
	Request(id uint64, command string, size int) []byte
	// Reply returns what goes before the envelope of a reply to a minion.
	Reply(route []byte, size int) []byte
	// Ping returns a message that is answered by a Pong with this id.
	Ping(id uint64) []byte
	// Envelope returns the msgpack in a message of a publish connection.
	Envelope(wire []byte) []byte
	// Broadcast frames an envelope as a publish: for subscribers that take all, and for those that filter.
	Broadcast(envelope []byte) (plain, filtered []byte)
}

// Codec reads one connection.
type Codec interface {
	netio.Framer
	// Decode reads what Scan has completed. answer is for the peer, at once.
	Decode(wire []byte) (f Frame, answer []byte, err error)
	// ID returns what a Message would have for an ID, from its first bytes. ok is false during the handshake.
	ID(start []byte) (id uint64, ok bool)
	// Save returns what the Codec knew when the current message began, in a form that every later release must Restore.
	Save() []byte
	// Restore has a new Codec go on from a Save. It is then shown that message from its start.
	Restore(saved []byte) error
}

// Kind is what a Frame means.
type Kind uint8

// The kinds of Frame, with the fields that each has.
const (
	Nothing   Kind = iota
	Greeted        // Body: the id that a subscriber claims; Pongs, TakesAll
	Message        // Wire, Body; Route of a request or topic of a publish; ID of a multiplexed reply
	Pong           // ID
	Subscribe      // Body: the topic
	Cancel         // likewise
	Oversized      // ID: a master's message broke the limit of Err, and was skipped
)

// Frame is one thing that a peer has said. Its bytes are the receiver's to keep.
type Frame struct {
	Kind              Kind
	Pongs             bool // the peer is sure to answer a Ping
	TakesAll          bool // a subscriber names no topic, and is to get every publish
	ID                uint64
	Wire, Route, Body []byte
	Err               error
}
