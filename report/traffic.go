package report

import (
	"net/netip"
	"time"
)

// Kind is what a request is, as far as that can be told without a key.
type Kind string

// The kinds of request.
const (
	KindSignIn    Kind = "auth"
	KindPing      Kind = "ping"
	KindEncrypted Kind = "encrypted" // may be a request for a pillar that got none
	KindPillar    Kind = "pillar"    // one whose reply has a pillar's shape, or that a key shows to ask for one
	KindClear     Kind = "clear"     // any other clear command
)

// Outcome is how a request ended.
type Outcome string

// A sign-in ends as Accepted, Pending, Rejected, Full, Error or Abandoned.
// Any other request ends as OK, BadLoad, MasterLost, Error or Abandoned.
const (
	OK         Outcome = "ok"          // the master answered
	BadLoad    Outcome = "bad_load"    // the master could not decrypt it, as after a key rotation; the minion auths and resends
	MasterLost Outcome = "master_lost" // its master went away, and saltweir answered "bad load"
	Error      Outcome = "error"       // the master answered with an error, or saltweir refused it
	Abandoned  Outcome = "abandoned"   // the minion left, or the request grew too old, before any reply
	Accepted   Outcome = "accepted"    // of an auth: the master accepts the minion's key
	Pending    Outcome = "pending"     // of an auth: the key waits for `salt-key -a`
	Rejected   Outcome = "rejected"    // of an auth: the master turned the key down
	Full       Outcome = "full"        // of an auth: the master has reached `max_minions`
)

// Request is one request of a minion, sign-ins included, reported when it ends.
type Request struct {
	Pool      string
	Transport string
	Master    string // the last master it was given to; empty if there was none
	Peer      netip.AddrPort
	MinionID  string // a claim; empty in encrypted requests before protocol 3
	Version   int    // Salt's protocol version; 0 if the envelope has none
	Kind      Kind
	Command   string // of a clear request, or of one that a key has opened
	Outcome   Outcome
	Detail    string // why, for Error and Abandoned, in saltweir's own words
	Verified  bool   // the master accepted the sign-in or gave an encrypted reply, so it knows MinionID

	Received     time.Time
	QueueTime    time.Duration // from Received until it was last sent, or until it ended unsent
	MasterTime   time.Duration // from its last sending until it ended
	Sends        int           // how often it was sent to a master; 0 if no master saw it
	RequestBytes int
	ReplyBytes   int

	Traceparent string // from a clear or an opened load, not validated
	Fingerprint Fingerprint
	Job         *Job   // of a return that a key has opened, or that Place is in
	Place       *Place // if it is known to be made for a job
}

// Fingerprint identifies the public key in a sign-in; it is empty otherwise.
// Salt 3008 changed what `salt-key -f` hashes, and a proxy cannot tell which
// release its operator runs, so both forms are kept.
type Fingerprint struct {
	Body string // SHA-256 of the PEM's inner lines: `salt-key -f` up to 3007, and `key.finger` on a minion
	PEM  string // SHA-256 of the whole PEM: `salt-key -f` on 3008
}

// Admitted follows the Request of a sign-in that a master accepted. It is for
// checking standbys, and is the one event that carries a payload: nothing may
// export or store SignIn.
type Admitted struct {
	Time      time.Time
	Pool      string
	Master    string
	MinionID  string
	SignIn    []byte // the sign-in's envelope, which can be sent to another master as it is
	MasterKey MasterKey
}

// MasterKey is what an accepted sign-in shows of a master's identity.
type MasterKey struct {
	Fingerprint Fingerprint // of the master's public key
	Signed      bool        // the reply signs that key (master_sign_pubkey)
}

// Answer is the readable part of a master's reply to a sign-in.
type Answer struct {
	Outcome     Outcome
	MasterKey   MasterKey // if accepted
	PublishPort int       // if accepted
	// Digests (hex SHA-256) of the bytes that the master signed and of its
	// signature; empty if the reply is not signed. Salt's signatures are
	// deterministic, so two masters sign the same bytes alike only with one key.
	SignedDigest, SignatureDigest string
}

// PublishOutcome is what became of a publish.
type PublishOutcome string

// The outcomes of a publish.
const (
	Delivered PublishOutcome = "delivered"  // it was handed to the master's subscribers
	NoMinions PublishOutcome = "no_minions" // no minion listens to that master, so its operator sees only silence
	Replayed  PublishOutcome = "replayed"   // sent just before its master took over, and delivered at the change
	Kept      PublishOutcome = "kept"       // sent just after saltweir started, and kept for the minions that have yet to return
)

// Publish is one message from a master's publish port.
type Publish struct {
	Pool        string
	Transport   string
	Master      string
	Received    time.Time
	Duration    time.Duration // to hand it to every subscriber's queue
	Bytes       int
	Subscribers int // how many it was handed to, Paced included
	Paced       int // how many of them get it only as the master signs minions in
	Outcome     PublishOutcome
	Deserted    bool   // its pool has no subscriber on any master, as on the passive host of a pair
	Relayed     bool   // it found no minion, and its master's engine hands it to the masters that have them
	Job         *Job   // if a key has opened it
	Place       *Place // set with Job
}

// Port names one of a pool's two ports.
type Port string

// The two ports.
const (
	RequestPort Port = "request"
	PublishPort Port = "publish"
)

// Connection says that a peer's connection was accepted or has ended.
type Connection struct {
	Pool  string
	Port  Port
	Peer  netip.AddrPort
	Local netip.AddrPort // that Peer dialled; zero if it came through a balancer
	Open  bool
}

// Subscription says that a peer has subscribed to publishes, has been moved
// to another master (Open again, with the same Serial), or has left.
type Subscription struct {
	Time      time.Time
	Pool      string
	Transport string
	Serial    uint64 // unique in the process
	Peer      netip.AddrPort
	MinionID  string // a claim; empty on tcp, and with subscriber_ids off
	Master    string // empty while there has been no live master
	Open      bool
}

// Cause is why saltweir refused a peer or a message. A limit's cause is its
// key under `limits` or `admission` in the config.
type Cause string

// The causes of a refusal.
const (
	CauseMessageSize     Cause = "message_size"            // a message is over `limits.message_size`; a minion's connection is closed, and a master's message is skipped
	CauseFrames          Cause = "frames"                  // a message is over `limits.frames`; its connection is closed
	CauseNesting         Cause = "nesting"                 // a message is over `limits.nesting`; its connection is closed
	CauseHandshakeTime   Cause = "handshake_time"          // a handshake took over `limits.handshake_time`; its connection is closed
	CauseMessageTime     Cause = "message_time"            // a message took over `limits.message_time`; its connection is closed
	CauseConnections     Cause = "connections"             // `limits.connections` is reached; the new connection is closed
	CausePerAddress      Cause = "connections_per_address" // `limits.connections_per_address` is reached; the new connection is closed
	CauseSubscriberQueue Cause = "subscriber_queue"        // more than `limits.subscriber_queue` waits for one minion; its connection is closed
	CauseBuffered        Cause = "buffered"                // `limits.buffered` is used up; the message is dropped
	CauseQueueLength     Cause = "queue_length"            // `admission.queue_length` is reached; the request gets no answer
	CauseQueueSize       Cause = "queue_size"              // `admission.queue_size` is reached; the request gets no answer
	CauseDescriptors     Cause = "descriptors"             // the process is nearly out of file descriptors; newcomers are refused
	CauseCommand         Cause = "command"                 // a clear command is not in `allow_commands`; it is answered with an error
	CauseEnvelope        Cause = "envelope"                // a master could read the envelope differently from saltweir; its connection is closed
	CauseNetwork         Cause = "network"                 // the peer is outside `allow_networks`
	CauseMalformed       Cause = "malformed"               // the peer does not speak Salt's protocol
	CauseTransport       Cause = "transport"               // the peer speaks another of Salt's transports
	CauseTLS             Cause = "tls"                     // the TLS handshake failed
)

// Causes lists every Cause.
var Causes = []Cause{
	CauseMessageSize, CauseFrames, CauseNesting, CauseHandshakeTime, CauseMessageTime,
	CauseConnections, CausePerAddress, CauseSubscriberQueue, CauseBuffered, CauseQueueLength,
	CauseQueueSize, CauseDescriptors, CauseCommand, CauseEnvelope, CauseNetwork, CauseMalformed,
	CauseTransport, CauseTLS,
}

// Refusal says that saltweir turned a peer or one of its messages away. A
// hostile peer can cause any number of them.
type Refusal struct {
	Pool     string
	Port     Port
	Peer     netip.AddrPort // zero if the connection could not even be accepted
	MinionID string
	Cause    Cause
	Detail   string // what was met, and what to change; a peer's text in it is already escaped
}

// Violation is an error that a peer is to blame for. It becomes a Refusal.
type Violation struct {
	Cause  Cause
	Detail string
}

func (v *Violation) Error() string { return v.Detail }

func (*Request) event()      {}
func (*Admitted) event()     {}
func (*Publish) event()      {}
func (*Connection) event()   {}
func (*Subscription) event() {}
func (*Refusal) event()      {}
