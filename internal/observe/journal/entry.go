package journal

import (
	"strings"
	"time"
)

// Entry is one event. Its JSON form is served and stored, so its field names
// are a promise. A peer's text in it has been through report.Text.
type Entry struct {
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`
	Type    Type      `json:"type"`
	Message string    `json:"message"` // the event as a sentence; its wording may change
	Pool    string    `json:"pool,omitempty"`
	Master  string    `json:"master,omitempty"`

	ID             string `json:"id,omitempty"`
	Address        string `json:"address,omitempty"`
	Fingerprint    string `json:"fingerprint,omitempty"`
	FingerprintPEM string `json:"fingerprint_pem,omitempty"`
	Omitted        int    `json:"omitted,omitempty"` // refused auths before this one that came too fast to record, or summaries that were missed

	From     string `json:"from,omitempty"`
	To       string `json:"to,omitempty"`
	Planned  bool   `json:"planned,omitempty"`
	State    string `json:"state,omitempty"`
	Previous string `json:"previous,omitempty"`
	Reason   string `json:"reason,omitempty"`

	Name      string   `json:"name,omitempty"`
	Addresses []string `json:"addresses,omitempty"`

	Code     string `json:"code,omitempty"`
	Severity string `json:"severity,omitempty"`
	User     string `json:"user,omitempty"`
	Forced   bool   `json:"forced,omitempty"`

	JID        string `json:"jid,omitempty"`
	Function   string `json:"function,omitempty"`
	Target     string `json:"target,omitempty"`
	TargetType string `json:"target_type,omitempty"`
	Minions    int    `json:"minions,omitempty"` // how many the master expects to return
}

// Type says what an Entry is about.
type Type string

// The types of Entry.
const (
	Started         Type = "saltweir.started" // saltweir has started
	MasterChanged   Type = "master.changed"   // a pool moved `from` one master `to` another; also `planned` and `reason`
	MasterHealth    Type = "master.health"    // a master's `state` changed from `previous`, for a `reason`
	MasterRekeyed   Type = "master.rekeyed"   // a master restarted, or rotated its AES key
	DNSChanged      Type = "dns.changed"      // a master's `name` has other `addresses`
	DNSFailed       Type = "dns.failed"       // a master's `name` did not resolve, for a `reason`
	MinionNew       Type = "minion.new"       // the minion `id` has become present
	MinionLost      Type = "minion.lost"      // the minion `id` has been away for longer than the grace
	MinionForgotten Type = "minion.forgotten" // the minion `id` has left the roster, for a `reason`
	AuthPending     Type = "auth.pending"     // a master left the key of `id` pending; also `address`, `fingerprint` and `fingerprint_pem`
	AuthRejected    Type = "auth.rejected"    // a master rejected the key of `id`; the same fields
	AuthFull        Type = "auth.full"        // a master has reached `max_minions`; the same fields
	FindingRaised   Type = "finding.raised"   // the finding `code` has begun, with its `severity`
	FindingCleared  Type = "finding.cleared"  // the finding `code` has ended
	OperatorForget  Type = "operator.forget"  // a `user` ran `saltweir forget`
	OperatorDrain   Type = "operator.drain"   // a `user` drained a master, perhaps `forced`
	OperatorEnable  Type = "operator.enable"  // a `user` enabled a master
	OperatorSwitch  Type = "operator.switch"  // a `user` switched a pool to a master, perhaps `forced`
	OperatorLapsed  Type = "operator.lapsed"  // a drain or a switch ended by itself
	OperatorReload  Type = "operator.reload"  // a `user` reloaded the config; `reason` and `severity` if it was refused or needs a restart
	OperatorUpgrade Type = "operator.upgrade" // a `user` upgraded saltweir `from` one release `to` another; `reason` and `severity` if that failed
	AuditJob        Type = "audit.job"        // a `user` ran a `function` on a `target`; also `jid`, `target_type`, and how many `minions` are expected
	AuditRun        Type = "audit.run"        // a `user` ran a runner or wheel `function`, with a `jid`
	AuditKey        Type = "audit.key"        // the key of `id` has the new `state` `accepted`, `rejected` or `deleted`
	AuditGap        Type = "audit.gap"        // audit events may be missing, because an engine `restarted` or summaries were `missed`
)

// Types lists every Type.
func Types() []Type {
	return []Type{
		Started, MasterChanged, MasterHealth, MasterRekeyed, DNSChanged, DNSFailed, MinionNew, MinionLost, MinionForgotten,
		AuthPending, AuthRejected, AuthFull, FindingRaised, FindingCleared, OperatorForget,
		OperatorDrain, OperatorEnable, OperatorSwitch, OperatorLapsed, OperatorReload, OperatorUpgrade, AuditJob, AuditRun, AuditKey, AuditGap,
	}
}

// class is a set of types that share a quota, so that no flood of one kind can
// push out another.
type class int

const (
	decisions class = iota // changes of master, and what operators did
	conditions
	presence
	signIns
	findings
	jobs
	runs // a monitor that calls a runner every few seconds must not push jobs out
	keys
	classes
)

func (t Type) class() class {
	subject, _, _ := strings.Cut(string(t), ".")
	switch {
	case t == MasterChanged, subject == "operator":
		return decisions
	case subject == "minion":
		return presence
	case subject == "auth":
		return signIns
	case subject == "finding":
		return findings
	case t == AuditJob:
		return jobs
	case t == AuditRun:
		return runs
	case t == AuditKey:
		return keys
	default:
		return conditions
	}
}
