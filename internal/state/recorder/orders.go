package recorder

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/report"
)

// orderer is the user whose order the proxy is carrying out. The proxy knows
// no users, yet only its report can put an order before the move that it causes.
type orderer struct {
	turn sync.Mutex // held for the length of an order
	user atomic.Value
}

// Order calls give, which gives the proxy one order, in a user's name. It
// returns once the order is in the journal and the state file.
func (r *Recorder) Order(ctx context.Context, user string, give func() error) error {
	r.orderer.turn.Lock()
	r.orderer.user.Store(user)
	err := give()
	r.orderer.turn.Unlock()
	if err == nil {
		r.flush(ctx)
	}
	return err
}

func (r *Recorder) noteOrders(e *report.Maintenance) {
	entry := journal.Entry{Time: e.Time, Type: journal.Type("operator." + e.Action), Pool: e.Pool, Master: e.Master, Forced: e.Forced}
	if e.Action == "" {
		entry.Type = journal.OperatorLapsed
		entry.Message = fmt.Sprintf("an order in pool %q has ended, because its master was lost or is no longer listed", e.Pool)
	} else {
		entry.User, _ = r.orderer.user.Load().(string)
		did := map[string]string{"drain": "drained", "enable": "enabled", "switch": "switched to"}[e.Action]
		entry.Message = fmt.Sprintf("%s %s master %s in pool %q", entry.User, did, e.Master, e.Pool)
	}
	if e.Forced {
		entry.Message += ", by force"
	}
	r.Journal.Add(entry)
}

// Reloaded records a reload of the config, or why it was refused. It returns
// once that is in the journal.
func (r *Recorder) Reloaded(ctx context.Context, user string, applied, needRestart []string, refusal error) {
	entry := journal.Entry{Type: journal.OperatorReload, User: user, Message: user + " reloaded the config: "}
	if len(applied) > 0 {
		entry.Message += "applied " + strings.Join(applied, ", ")
	} else {
		entry.Message += "nothing was applied"
	}
	switch {
	case refusal != nil:
		entry.Severity, entry.Reason = refused, refusal.Error()
		entry.Message = fmt.Sprintf("%s could not reload the config, and nothing was changed: %s", user, entry.Reason)
	case len(needRestart) > 0:
		entry.Severity, entry.Reason = incomplete, "a restart is needed for "+strings.Join(needRestart, ", ")
		entry.Message += "; " + entry.Reason
	}
	r.Journal.Add(entry)
	r.flush(ctx)
}

// The severities of a reload.
const (
	refused    = "error"
	incomplete = "warning"
)
