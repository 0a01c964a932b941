// Package findings says what is wrong: each problem is a value with a code, a
// severity, a sentence and a remedy, and is gone when the problem is.
package findings

import (
	"fmt"
	"strings"
	"time"

	"github.com/saltweir/saltweir/internal/observe/view"
)

// Finding is one problem. Its JSON form is served in /api/v1/status, so its
// field names are a promise; the wording of its sentences is not.
type Finding struct {
	Code     Code      `json:"code"`
	Severity Severity  `json:"severity"`
	Message  string    `json:"message"`
	Remedy   string    `json:"remedy"`
	Since    time.Time `json:"since"`
	Pool     string    `json:"pool,omitempty"`
	Master   string    `json:"master,omitempty"`
	Subject  string    `json:"subject,omitempty"` // the name, file, address or id that it is about
	Minions  []string  `json:"minions,omitempty"` // the first maxMinions of those concerned
	Count    int       `json:"count,omitempty"`   // of minions concerned
	// View is the part of the page that explains it.
	View view.Address `json:"view,omitempty"`
	// Planned says that it comes only of an operator's draining a master, and so should page nobody.
	Planned bool `json:"planned,omitempty"`

	hidden bool // it has not ended, but another finding says it, or it cannot be checked now
}

// Severity is how soon someone should act.
type Severity string

// The severities.
const (
	Critical Severity = "critical" // minions are cut off, or would be by a failover
	Warning  Severity = "warning"
	Info     Severity = "info"
)

// Code names a kind of problem, for good.
type Code string

// The codes of findings. Each comment says when the finding holds, for docs/reference.md.
const (
	NoLiveMaster         Code = "no_live_master"          // a pool has no master that can serve its minions
	WrongPublishPort     Code = "wrong_publish_port"      // a master tells minions another publish port than the pool's
	ActiveWrongKey       Code = "active_wrong_key"        // the active master's key is not the one that minions were last seen to use, or most of them are seen to refuse it
	StandbyWrongKey      Code = "standby_wrong_key"       // minions would refuse a standby's key
	StandbyRejects       Code = "standby_rejects_minions" // a standby rejects minions, which would exit
	NoStandby            Code = "no_standby"              // a pool has only one usable master, unless it is a lane of one
	StandbyNotReady      Code = "standby_not_ready"       // a standby has not accepted some minions
	MasterDown           Code = "master_down"             // a master is down
	MasterFlapping       Code = "master_flapping"         // a master has gone down three times in ten minutes
	MasterDegraded       Code = "master_degraded"         // some of a master's workers never answer
	StaleDNS             Code = "stale_dns"               // a master's name does not resolve
	JobUnheard           Code = "job_unheard"             // in the last ten minutes a job was published on a master with no minions, and was not relayed in time
	IDWithTwoKeys        Code = "id_with_two_keys"        // a second key was rejected under one id in the last hour, and no new key was accepted since
	IDAtTwoAddresses     Code = "id_at_two_addresses"     // one id has been subscribed to a pool from two addresses for 90 s
	KeysRejected         Code = "keys_rejected"           // a key was rejected in the last hour, and not accepted since
	KeysPending          Code = "keys_pending"            // a key was left pending in the last two minutes, and not accepted since
	NoisyPeer            Code = "noisy_peer"              // a peer holds over 100 connections, or in five minutes opened 3,000 or sent 30,000 requests, for each minion at its address; or was refused over 100 times
	DescriptorsLow       Code = "descriptors_low"         // 80% of the possible connections are open, or they ran out in the last five minutes
	CertificateExpiring  Code = "certificate_expiring"    // a TLS certificate ends within 14 days
	StateNotSaved        Code = "state_not_saved"         // the state folder cannot be written
	StateSetAside        Code = "state_set_aside"         // a damaged state file lies in the state folder
	RosterFull           Code = "roster_full"             // a minion found the roster full in the last five minutes
	SpansDropped         Code = "spans_dropped"           // spans were dropped in the last five minutes
	StandbyUnchecked     Code = "standby_unchecked"       // nothing is known against a standby, but some minions are unchecked
	MasterDrained        Code = "master_drained"          // an operator has drained a master
	NotOnPreferredMaster Code = "not_on_preferred_master" // a pool is not on its first master

	IdentityRefused         Code = "identity_refused"          // a master holds the key of `identity` pending, or rejects it
	IdentityDistrustsMaster Code = "identity_distrusts_master" // a master's key or signature is not the one that `identity` pins
	DeepProbeFailing        Code = "deep_probe_failing"        // a master's file server keeps failing the deep probe
	SessionKeysUnusable     Code = "session_keys_unusable"     // a `session_keys` folder cannot be read, or its keys are missing or stale for most requests
	AlertRouteFailing       Code = "alert_route_failing"       // a route of alerts has failed for a minute

	MinionsVanished     Code = "minions_vanished"      // a pool has a master and expects minions, but none is connected
	ManyMinionsLost     Code = "many_minions_lost"     // a large share of the expected minions is not connected: over a fifth and at least 3, or half and at least 2
	MinionsRefused      Code = "minions_refused"       // the active master refuses minions that a move has brought to it, or a large share of the fleet
	MinionsShutOut      Code = "minions_shut_out"      // in the last minute a limit of saltweir's, or `allow_networks`, turned minions away
	ActiveBadLoad       Code = "active_bad_load"       // the active master refuses the requests of minions that have just authed
	MasterBadLoad       Code = "master_bad_load"       // a master that is not active refuses the requests of minions that have just authed
	AuthWorkersStalled  Code = "auth_workers_stalled"  // a master answers requests, but no auth
	SlowRequests        Code = "slow_requests"         // every worker of a master may be busy with a slow request
	KeptRequestsDropped Code = "kept_requests_dropped" // a kept request was refused, grew too old or found no room in the last hour
	StateRewritten      Code = "state_rewritten"       // the state was deleted, and written anew from memory, in the last hour
	TransfersCut        Code = "transfers_cut"         // a master was lost in the middle of a file transfer in the last hour

	LinkDown          Code = "link_down"           // the link to a live master has been down for 15 s
	MirrorFailing     Code = "mirror_failing"      // for 15 s an engine has been unable to read or write its master's state, or to copy from a linked master
	StandbyBehind     Code = "standby_behind"      // a linked standby has not been caught up for 30 s
	MirrorKindsDiffer Code = "mirror_kinds_differ" // linked masters mirror different kinds of state
	KeysNotShared     Code = "keys_not_shared"     // for 15 s a linked master has been unable to share keys, in a pool where any is set to
	KeyConflict       Code = "key_conflict"        // masters have decided differently on one id's key
	MassDeletion      Code = "mass_deletion"       // one master has deleted many keys at once, and the others keep them
	MastersDrifted    Code = "masters_drifted"     // two masters have differed in a file, pillar source, reactor, setting or Salt version for `link.drift_after`
)

// Failover is news and not a problem, so it is in no list of findings, nor among Codes.
// Only the function given to Watcher.Tell sees it.
const Failover Code = "failover"

// Codes lists every Code, most urgent first.
func Codes() []Code {
	return []Code{
		NoLiveMaster, ActiveBadLoad, ActiveWrongKey, MinionsVanished, MinionsShutOut, MinionsRefused, ManyMinionsLost,
		WrongPublishPort, StandbyWrongKey, StandbyRejects,
		SlowRequests, KeptRequestsDropped, TransfersCut, AuthWorkersStalled, MasterBadLoad,
		NoStandby, MassDeletion, KeyConflict, LinkDown, MirrorFailing, StandbyBehind, MirrorKindsDiffer, StandbyNotReady, KeysNotShared, MastersDrifted,
		MasterDown, MasterFlapping, MasterDegraded, DeepProbeFailing, StaleDNS, JobUnheard,
		AlertRouteFailing, IdentityDistrustsMaster, IdentityRefused, SessionKeysUnusable,
		IDWithTwoKeys, IDAtTwoAddresses, KeysRejected, KeysPending, NoisyPeer, DescriptorsLow,
		CertificateExpiring, StateNotSaved, StateSetAside, StateRewritten, RosterFull, SpansDropped,
		MasterDrained, StandbyUnchecked, NotOnPreferredMaster,
	}
}

// Severity returns the severity of every finding with this code.
func (c Code) Severity() Severity {
	switch c {
	case NoLiveMaster, ActiveBadLoad, ActiveWrongKey, MinionsVanished, MinionsShutOut, MinionsRefused, ManyMinionsLost,
		WrongPublishPort, StandbyWrongKey, StandbyRejects:
		return Critical
	case MasterDrained, StandbyUnchecked, NotOnPreferredMaster:
		return Info
	default:
		return Warning
	}
}

// identity is what makes two findings the same problem.
type identity struct {
	code                  Code
	pool, master, subject string
}

func (f Finding) identity() identity { return identity{f.Code, f.Pool, f.Master, f.Subject} }

const (
	maxMinions = 20
	maxNamed   = 3 // in a sentence
)

// about notes the minions that f concerns.
func (f Finding) about(ids []string) Finding {
	f.Minions, f.Count = ids[:min(len(ids), maxMinions)], len(ids)
	return f
}

// some lists the first few items for a sentence.
func some(items []string) string {
	if len(items) <= maxNamed {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:maxNamed], ", "), len(items)-maxNamed)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
