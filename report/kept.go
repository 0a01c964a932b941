package report

import (
	"net/netip"
	"time"
)

// KeptOutcome is what happened to a request whose minion gave up on it.
type KeptOutcome string

// A request is reported as KeptStored when it is taken in, and once more when it leaves. KeptUnwritable can come between.
const (
	KeptStored        KeptOutcome = "kept"           // taken into the store
	KeptUnwritable    KeptOutcome = "unwritable"     // the state folder could not take it, so it is kept in memory only
	KeptDelivered     KeptOutcome = "delivered"      // its master has answered it
	KeptRepeat        KeptOutcome = "repeat"         // not delivered, since the engine says that its master has that return already
	KeptRefused       KeptOutcome = "refused"        // its master answered "bad load", or with an error
	KeptTooOld        KeptOutcome = "too_old"        // dropped at admission.keep_age
	KeptNoRoom        KeptOutcome = "no_room"        // dropped at admission.keep_size
	KeptUnknownMinion KeptOutcome = "unknown_minion" // not kept, since no master is known to have accepted its minion
)

// KeptRequest is a step in the life of a request whose minion gave up on it.
type KeptRequest struct {
	Time     time.Time
	Pool     string
	Master   string
	MinionID string // a claim; empty before protocol 3
	Peer     netip.AddrPort
	Bytes    int
	Age      time.Duration // since it was received
	Outcome  KeptOutcome
}

// TransferCut says that a minion seemed to be in the middle of a file transfer when its master was
// lost, and that saltweir tried to make the transfer fail rather than be spliced from two masters.
type TransferCut struct {
	Time     time.Time
	Pool     string
	Master   string // that was lost
	MinionID string // a claim; empty before protocol 3
	Peer     netip.AddrPort
	Upload   bool // from the minion, as in cp.push
}

func (*KeptRequest) event() {}
func (*TransferCut) event() {}
