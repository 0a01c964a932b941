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

// The codes of findings.
const (
	NoLiveMaster         Code = "no_live_master"
	WrongPublishPort     Code = "wrong_publish_port"
	ActiveWrongKey       Code = "active_wrong_key"
	StandbyWrongKey      Code = "standby_wrong_key"
	StandbyRejects       Code = "standby_rejects_minions"
	NoStandby            Code = "no_standby"
	StandbyNotReady      Code = "standby_not_ready"
	MasterDown           Code = "master_down"
	MasterFlapping       Code = "master_flapping"
	MasterDegraded       Code = "master_degraded"
	StaleDNS             Code = "stale_dns"
	JobUnheard           Code = "job_unheard"
	IDWithTwoKeys        Code = "id_with_two_keys"
	IDAtTwoAddresses     Code = "id_at_two_addresses"
	KeysRejected         Code = "keys_rejected"
	KeysPending          Code = "keys_pending"
	NoisyPeer            Code = "noisy_peer"
	DescriptorsLow       Code = "descriptors_low"
	CertificateExpiring  Code = "certificate_expiring"
	StateNotSaved        Code = "state_not_saved"
	StateSetAside        Code = "state_set_aside"
	RosterFull           Code = "roster_full"
	SpansDropped         Code = "spans_dropped"
	StandbyUnchecked     Code = "standby_unchecked"
	MasterDrained        Code = "master_drained"
	NotOnPreferredMaster Code = "not_on_preferred_master"

	IdentityRefused         Code = "identity_refused"
	IdentityDistrustsMaster Code = "identity_distrusts_master"
	DeepProbeFailing        Code = "deep_probe_failing"
	SessionKeysUnusable     Code = "session_keys_unusable"
	AlertRouteFailing       Code = "alert_route_failing"

	MinionsVanished     Code = "minions_vanished"
	ManyMinionsLost     Code = "many_minions_lost"
	MinionsRefused      Code = "minions_refused"
	MinionsShutOut      Code = "minions_shut_out"
	ActiveBadLoad       Code = "active_bad_load"
	MasterBadLoad       Code = "master_bad_load"
	AuthWorkersStalled  Code = "auth_workers_stalled"
	SlowRequests        Code = "slow_requests"
	KeptRequestsDropped Code = "kept_requests_dropped"
	StateRewritten      Code = "state_rewritten"
	TransfersCut        Code = "transfers_cut"

	LinkDown          Code = "link_down"
	MirrorFailing     Code = "mirror_failing"
	StandbyBehind     Code = "standby_behind"
	MirrorKindsDiffer Code = "mirror_kinds_differ"
	KeysNotShared     Code = "keys_not_shared"
	KeyConflict       Code = "key_conflict"
	MassDeletion      Code = "mass_deletion"
	MastersDrifted    Code = "masters_drifted"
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
