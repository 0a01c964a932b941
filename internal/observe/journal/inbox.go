package journal

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/saltweir/saltweir/report"
)

const (
	// A pending minion signs in every 10 s until someone accepts it.
	repeatRefusalAfter = time.Hour
	refusalsRemembered = 10_000
	// Anyone can make up ids, so the disk must not follow their rate.
	refusalsPerSecond = 10
	refusalBurst      = 1000
)

// inbox turns the data path's events into entries, and holds them until they
// are numbered.
type inbox struct {
	mu       sync.Mutex // guards the rest
	entries  []*record
	cursors  map[string]Cursor // by master, as of the last of entries
	moved    bool              // since the last take
	packer   packer
	refusals *simplelru.LRU[refusal, time.Time] // when each was last recorded
	pace     *rate.Limiter
	omitted  int
	failing  map[poolName]bool
}

type refusal struct {
	id, fingerprint, master string
	address                 netip.Addr
	outcome                 report.Outcome
}

type poolName struct{ pool, name string }

func newInbox() inbox {
	refusals, _ := simplelru.NewLRU[refusal, time.Time](refusalsRemembered, nil) // it fails only for a size below 1
	return inbox{refusals: refusals, pace: rate.NewLimiter(refusalsPerSecond, refusalBurst), failing: map[poolName]bool{}, cursors: map[string]Cursor{}}
}

func (in *inbox) add(entries ...Entry) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, entry := range entries {
		in.push(entry)
	}
}

func (in *inbox) push(e Entry) { in.entries = append(in.entries, in.packer.pack(e)) }

// take returns the cursors too, if any has moved.
func (in *inbox) take() (entries []*record, cursors map[string]Cursor) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.moved {
		cursors = maps.Clone(in.cursors)
	}
	entries, in.entries, in.moved = in.entries, nil, false
	return entries, cursors
}

// Report is the journal's report.Sink.
func (j *Journal) Report(event report.Event) {
	switch e := event.(type) {
	case *report.Request:
		if e.Outcome == report.Pending || e.Outcome == report.Rejected || e.Outcome == report.Full {
			j.inbox.refused(e)
		}
	case *report.Move:
		j.Add(Entry{
			Time: e.Time, Type: MasterChanged, Pool: e.Pool, From: e.From, To: e.To, Planned: e.Planned, Reason: e.Reason,
			Message: fmt.Sprintf("pool %q %s: %s", e.Pool, describeMove(e), e.Reason),
		})
	case *report.Health:
		j.Add(Entry{
			Time: e.Time, Type: MasterHealth, Pool: e.Pool, Master: e.Master,
			State: string(e.State), Previous: string(e.Previous), Reason: e.Reason,
			Message: fmt.Sprintf("master %s is %s: %s", e.Master, e.State, e.Reason),
		})
	case *report.Rekey:
		j.Add(Entry{
			Time: e.Time, Type: MasterRekeyed, Pool: e.Pool, Master: e.Master, Reason: e.Reason,
			Message: fmt.Sprintf("the minions of master %s must auth again: %s", e.Master, e.Reason),
		})
	case *report.Lookup:
		j.inbox.lookedUp(e)
	}
}

func describeMove(e *report.Move) string {
	switch {
	case e.To == "":
		return "shared out the minions of " + e.From
	case e.From == "":
		return "gave " + e.To + " its share of the minions"
	default:
		return "moved from " + e.From + " to " + e.To
	}
}

func (in *inbox) refused(e *report.Request) {
	now := e.Received.Add(e.QueueTime + e.MasterTime)
	what := refusal{e.MinionID, e.Fingerprint.Body, e.Master, e.Peer.Addr(), e.Outcome}
	in.mu.Lock()
	defer in.mu.Unlock()
	if last, ok := in.refusals.Get(what); ok && now.Sub(last) < repeatRefusalAfter {
		return
	}
	if !in.pace.AllowN(now, 1) {
		in.omitted++
		return
	}
	in.refusals.Add(what, now)
	id := report.Text(e.MinionID)
	in.push(Entry{
		Time: now, Type: Type("auth." + e.Outcome), Pool: e.Pool, Master: e.Master, ID: id, Address: e.Peer.Addr().String(),
		Fingerprint: e.Fingerprint.Body, FingerprintPEM: e.Fingerprint.PEM, Omitted: in.omitted,
		Message: fmt.Sprintf("master %s answered the auth of %s from %s with %q", e.Master, id, e.Peer.Addr(), e.Outcome),
	})
	in.omitted = 0
}

// lookedUp records a change of addresses, the first of a run of failures, and its end.
func (in *inbox) lookedUp(e *report.Lookup) {
	name, failed := poolName{e.Pool, e.Name}, e.Error != ""
	in.mu.Lock()
	defer in.mu.Unlock()
	if failed == in.failing[name] && (failed || !e.Changed) {
		return
	}
	in.failing[name] = failed
	entry := Entry{Time: e.Start.Add(e.Duration), Type: DNSChanged, Pool: e.Pool, Name: e.Name, Reason: e.Error}
	for _, address := range e.Addresses {
		if address.Port() == 0 {
			entry.Addresses = append(entry.Addresses, address.Addr().String())
		} else {
			entry.Addresses = append(entry.Addresses, address.String())
		}
	}
	entry.Message = fmt.Sprintf("%s resolves to %s", e.Name, strings.Join(entry.Addresses, ", "))
	if failed {
		entry.Type, entry.Message = DNSFailed, fmt.Sprintf("%s does not resolve: %s", e.Name, e.Error)
	}
	in.push(entry)
}
