// Package engine is saltweir's side of the protocol that it speaks with its engine on a master.
//
// saltweir dials, and asks one question at a time. A question and its answer
// are each a JSON object, after its length in four bytes, most significant
// first. Both sides ignore fields that they do not know. Any answer may be
// {"error": SENTENCE} instead, after which the engine closes the connection.
//
// An answer's texts come from a master, and ids and functions from its minions:
// they may hold anything.
package engine

// Version is the one version of the protocol.
const Version = 1

// MaxMessage bounds a question and an answer.
const MaxMessage = 16 << 20

// The types of Question. Every connection begins with AskHello.
const (
	AskHello = "hello" // answered by a Hello
	AskPoll  = "poll"  // answered by a Poll
	AskKept  = "kept"  // answered by a Kept
	AskVouch = "vouch" // answered by a Vouched
	// AskPull and AskServe are answered by {}. From then on the connection is one end of a
	// tunnel, whose bytes saltweir copies to and from the other end. Inside it the masters speak
	// TLS under a key of their own, and the one that was told to pull copies the other's state.
	AskPull  = "pull"
	AskServe = "serve"
)

// Question is what saltweir sends. An engine closes a connection that is silent for 30 s.
type Question struct {
	Type string `json:"type"`

	Versions []int `json:"versions,omitempty"` // hello: those that saltweir speaks

	// Role is set in each poll of a running saltweir, and not by doctor.
	Role *Role `json:"role,omitempty"`
	// SharedKeys is set in a poll of an engine whose last Poll had SharedKeys, while its pool has minions.
	SharedKeys *KeysOrder `json:"shared_keys,omitempty"`
	// Touched lists, in a poll, minions whose encrypted requests this master has answered since
	// the last. Salt fires no event for a change to the mine, so this says where to look.
	Touched []string `json:"touched,omitempty"`
	// After is, in a poll, the place of the last summary that saltweir has. If it is of another
	// run, the engine begins with the oldest that it holds. If it is nil, no summary is sent.
	After *Cursor `json:"after,omitempty"`

	Envelope []byte   `json:"envelope,omitempty"` // kept: the request's msgpack map, as the minion sent it
	IDs      [][]byte `json:"ids,omitempty"`      // vouch: those in which tcp minions have named themselves

	Peer string `json:"peer,omitempty"` // pull, serve: the master at the other end, as ADDRESS:RET_PORT
	// Topic is, in a pull or a serve, one of both masters' Hello.Topics. Without one the tunnel is the mirror's.
	Topic string `json:"topic,omitempty"`
}

// Role is what a master is to the saltweir that asks.
type Role struct {
	// Active is true for one master only: the one that serves the first pool which lists this
	// master, or under spread the first of those that serve. Lanes that share a key file count as
	// one pool, whose master is the one that serves the first of them that has any.
	Active bool `json:"active"`
	// Minions counts that pool's subscribers. Of a pair, the engine believes the host that has more.
	Minions int `json:"minions"`
	// Relays says that its jobs are for the minions of every master that Serves. A lane's are not.
	Relays bool `json:"relays"`
	// Serves says that a pool which is no lane places minions on it.
	Serves bool `json:"serves"`
	// Landing says that such a pool has changed masters, and that some of its minions may not be listening yet.
	Landing bool `json:"landing"`
	// Servers counts the masters that Serve, of this one and those that it is linked with. An engine
	// that hears fewer knows that a job does not reach every shard.
	Servers int `json:"servers"`
}

// Cursor is a place among an engine's summaries, which are numbered from 1 with no gaps.
type Cursor struct {
	Run string `json:"run"` // differs at each start of the engine
	Seq uint64 `json:"seq"`
}

// Hello describes an engine and its master. None of it changes while the engine runs.
type Hello struct {
	Version     int    `json:"version"`
	Run         string `json:"run"`
	Salt        string `json:"salt"` // its release, such as "3008.6"
	PublishPort int    `json:"publish_port"`
	RetPort     int    `json:"ret_port"`   // its master's own, which saltweir may reach through another
	PublicKey   string `json:"public_key"` // in PEM, as a reply to a sign-in has it
	// Mirrors lists which of keys, mine, grains, pillar and jobs this master mirrors.
	Mirrors []string `json:"mirrors"`
	// Topics lists what else it talks about with other masters. Each has tunnels of its own, and means nothing to saltweir.
	Topics []string `json:"topics"`
	// AcceptsAny says that it accepts a key that it does not know: auto_accept or open_mode is on.
	AcceptsAny bool `json:"accepts_any"`
	// SignsKey says that master_sign_pubkey is on, so minions may take a key other than the one they hold.
	SignsKey bool `json:"signs_key"`
	// MinimumAuthVersion is the oldest protocol that it accepts, and FIPS says that it refuses SHA-1.
	MinimumAuthVersion int  `json:"minimum_auth_version"`
	FIPS               bool `json:"fips"`
}

// Poll is the engine's state, and what is new since the last poll. The engine answers at once.
type Poll struct {
	Now float64 `json:"now"` // the master's clock, in Unix seconds, against which to read a Summary's Time

	Summaries []Summary `json:"summaries"`
	Cursor    Cursor    `json:"cursor"` // for the next Question.After
	Missed    int       `json:"missed"` // summaries after Question.After that the engine no longer holds
	More      bool      `json:"more"`   // it has further summaries or keys: poll again at once

	// Keys are those that this connection has not been told of, in their present state.
	Keys []Key `json:"keys"`
	// KeysComplete says that this connection has now been told of every key.
	KeysComplete bool `json:"keys_complete"`

	Sources []Source `json:"sources"`
	// RelaysWith lists the peers whose jobs and returns this master hears. It is nil if the engine relays no jobs.
	RelaysWith []string `json:"relays_with"`
	// SharedKeys is nil unless the master has share_keys.
	SharedKeys *SharedKeys `json:"shared_keys"`
	// Disputes lists up to 1,000 of DisputeCount keys that wait for `salt-run saltweir.settle`.
	Disputes     []Dispute `json:"disputes"`
	DisputeCount int       `json:"dispute_count"`
	// Problems says, in sentences, what keeps the engine from reading or writing its master's state.
	Problems []string `json:"problems"`
	// Drift is nil unless it has changed since this connection was last told. It then replaces all that was told.
	Drift *[]Drift `json:"drift"`
}

// Key is a minion's key on this master.
type Key struct {
	ID          string `json:"id"`
	State       string `json:"state"`       // "accepted", "pending", "rejected", or "" once it is gone
	Fingerprint string `json:"fingerprint"` // as report.Fingerprint's Body
}

// Source is another master, as one whose state this master copies. It is listed from the first AskPull that names it.
type Source struct {
	Peer string `json:"peer"`
	// Behind is the age, in seconds, of the latest moment as of which this master has all that the
	// peer had. It is under 2 while all is well, and grows while the tunnel is cut. It is nil if
	// this master has not caught up since its engine started.
	Behind *float64 `json:"behind"`
	// Connected says that a tunnel is open, and that the peer has proved itself in it.
	Connected bool `json:"connected"`
	// Problem is a sentence with the remedy, if the last tunnel failed for a reason that needs one.
	Problem string `json:"problem"`
}

// The causes of a Dispute.
const (
	Conflict     = "conflict"      // masters have decided differently on one id; each keeps what it has
	MassDeletion = "mass_deletion" // one master has deleted it among many; the others keep it
)

// Dispute is a key on which no master follows another. Each master that knows of it lists it.
type Dispute struct {
	ID    string `json:"id"`
	Cause string `json:"cause"`
}

// Drift is how what this master serves differs from what a peer does. Both masters list it, each from its side.
type Drift struct {
	Peer        string       `json:"peer"`
	Differences []Difference `json:"differences"` // the oldest 1,000 of Count
	Count       int          `json:"count"`
	// Compared says that the two have been compared at all. Until then nothing is known.
	Compared bool `json:"compared"`
}

// Difference is one thing on which two masters differ.
type Difference struct {
	Kind  string  `json:"kind"`  // "file", "pillar", "reactor", "setting" or "version"
	Env   string  `json:"env"`   // of a file or pillar
	Path  string  `json:"path"`  // or the name of a setting; "salt" for the version
	How   string  `json:"how"`   // "differs", "only_here" or "only_there"
	Since float64 `json:"since"` // when it was first seen, on the clock of Poll.Now
}

// The types of Summary.
const (
	JobSummary    = "job"     // this master has published a job
	ReturnSummary = "return"  // it has been sent a return
	RunSummary    = "run"     // it has started a runner or a wheel function
	RunEndSummary = "run_end" // that has returned; only JID is set
	KeySummary    = "key"     // a key has changed on it
	// Of these two, only JID is set.
	RelayedSummary = "relayed" // its engine has published a job, which it or another master has had before
	ExpiredSummary = "expired" // it has given up a job of its own that no minion is known to have got
)

// Summary is something that happened on a master. It holds no argument and no
// result. Jobs and returns that came through the mirror have none.
type Summary struct {
	Type string  `json:"type"`
	Time float64 `json:"time"`

	JID      string `json:"jid"`
	Function string `json:"fun"`
	User     string `json:"user"` // job, run; "sudo_NAME" under sudo

	Target      string   `json:"tgt"` // job: a list is joined with commas; cut to 1,000 characters
	TargetType  string   `json:"tgt_type"`
	Minions     []string `json:"minions"`     // job: those that the master expects to return
	Traceparent string   `json:"traceparent"` // job: of Salt 3008's own trace, if it has one

	ID      string `json:"id"`      // return, key: the minion
	Success bool   `json:"success"` // return
	Retcode int    `json:"retcode"`

	Act         string `json:"act"` // key: "accept", "reject" or "delete"
	Fingerprint string `json:"fingerprint"`
	Mirrored    bool   `json:"mirrored"` // key: it follows a change on another master
}

// Kept is the engine's word on a request whose minion gave up.
type Kept struct {
	// Repeat says that it is a return which the master has already, so it need not be delivered.
	// It is false for any other request, and for one that the engine cannot open.
	Repeat bool `json:"repeat"`
	// Later says that the master has fired that return's event but has not stored it yet, so it is neither
	// safe to drop nor right to deliver. An engine says so for at most a minute after the event.
	Later bool `json:"later"`
}
