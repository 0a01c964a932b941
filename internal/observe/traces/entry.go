package traces

import (
	"net/netip"
	"time"

	"github.com/saltweir/saltweir/report"
)

// entry is what is shown of a request. It does not point to the report, which
// is three times its size and would be kept alive.
type entry struct {
	*labels
	seq                             uint64 // in the order of ending
	minion                          string
	address                         netip.Addr
	received                        int64 // in Unix nanoseconds
	queueTime, masterTime           time.Duration
	sends, requestBytes, replyBytes int
}

// labels are what many requests have in common, so they share them.
type labels struct {
	pool, transport, master string
	kind                    report.Kind
	outcome                 report.Outcome
	command, detail         string
	job                     *report.Job
}

// recentLabels are the last that were made, the newest first. Sign-ins, pillars
// and returns come mixed, so one would not do.
type recentLabels [8]*labels

func (recent *recentLabels) of(r *report.Request) *labels {
	for _, l := range recent {
		if l != nil && l.fit(r) {
			return l
		}
	}
	copy(recent[1:], recent[:])
	recent[0] = &labels{r.Pool, r.Transport, r.Master, r.Kind, r.Outcome, r.Command, r.Detail, r.Job}
	return recent[0]
}

func (l *labels) fit(r *report.Request) bool {
	return l.pool == r.Pool && l.transport == r.Transport && l.master == r.Master && l.kind == r.Kind &&
		l.outcome == r.Outcome && l.command == r.Command && l.detail == r.Detail && l.job == r.Job
}

func (e *entry) set(seq uint64, l *labels, r *report.Request) {
	e.labels, e.seq, e.minion, e.address = l, seq, r.MinionID, r.Peer.Addr()
	e.received, e.queueTime, e.masterTime = r.Received.UnixNano(), r.QueueTime, r.MasterTime
	e.sends, e.requestBytes, e.replyBytes = r.Sends, r.RequestBytes, r.ReplyBytes
}

func (e *entry) duration() time.Duration { return e.queueTime + e.masterTime }
func (e *entry) ended() time.Time        { return time.Unix(0, e.received+int64(e.duration())) }
func (l *labels) failed() bool           { return l.outcome != report.OK && l.outcome != report.Accepted }
