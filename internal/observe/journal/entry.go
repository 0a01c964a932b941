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
	Omitted        int    `json:"omitted,omitempty"` // refused sign-ins before this one that came too fast to record, or summaries that were missed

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
	Started         Type = "saltweir.started"
	MasterChanged   Type = "master.changed"
	MasterHealth    Type = "master.health"
	MasterRekeyed   Type = "master.rekeyed"
	DNSChanged      Type = "dns.changed"
	DNSFailed       Type = "dns.failed"
	MinionNew       Type = "minion.new"
	MinionLost      Type = "minion.lost"
	MinionForgotten Type = "minion.forgotten"
	AuthPending     Type = "auth.pending"
	AuthRejected    Type = "auth.rejected"
	AuthFull        Type = "auth.full"
	FindingRaised   Type = "finding.raised"
	FindingCleared  Type = "finding.cleared"
	OperatorForget  Type = "operator.forget"
	OperatorDrain   Type = "operator.drain"
	OperatorEnable  Type = "operator.enable"
	OperatorSwitch  Type = "operator.switch"
	OperatorLapsed  Type = "operator.lapsed"
	OperatorReload  Type = "operator.reload"
	OperatorUpgrade Type = "operator.upgrade"
	AuditJob        Type = "audit.job"
	AuditRun        Type = "audit.run"
	AuditKey        Type = "audit.key"
	AuditGap        Type = "audit.gap"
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
