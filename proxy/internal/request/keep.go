package request

import (
	"time"

	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/spool"
	"github.com/saltweir/saltweir/report"
)

const (
	// A request that is unanswered after copyAge is saved. Nothing shows when a
	// tcp minion gives up on one, and a kill of saltweir leaves no time to ask.
	copyAge = 500 * time.Millisecond
	// A minion that is told "bad load" signs in and resends well within resendTime, if it has a try left.
	resendTime = 15 * time.Second
)

func (r *request) minion() minion {
	return minionOf(r.MinionID, r.Version, r.client.peer.Address.Addr())
}

// entry needs the client's lock.
func (r *request) entry(unable string) *spool.Entry {
	e := &spool.Entry{Pool: r.Pool, MinionID: r.MinionID, Peer: r.client.peer.Address, Received: r.Received, Body: r.Body}
	e.Pinned = r.client.transfer.mayPush(len(r.Body))
	e.Master, e.Other = r.client.server.keys.get(r.minion()).readers(r.Received, unable)
	return e
}

// save has the spool copy a request that is still under way. Its caller need not hold it.
func (r *request) save() {
	c := r.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Kind != report.KindEncrypted || r.copy != nil || r.settled {
		return
	}
	if r.copy = r.entry(""); r.copy.Master != "" {
		c.server.Spool.Copy(r.copy)
	}
}

// settle decides whether an encrypted request that has come to its end must still reach a master.
func (r *request) settle(res *master.Result, outcome report.Outcome) {
	if r.Kind != report.KindEncrypted {
		return
	}
	c, s := r.client, r.client.server
	c.mu.Lock()
	saved := r.copy
	r.settled = true
	var keep *spool.Entry
	switch {
	case outcome == report.BadLoad:
		if keep = r.entry(res.Master); keep.Master == "" {
			keep = nil // no master can read it
		}
	case res.Step != master.Replied && res.Step != master.Oversized && res.Step != master.Forgotten:
		keep = r.entry("")
	}
	c.mu.Unlock()

	if keep != nil && saved != nil && keep.Master == saved.Master && keep.Other == saved.Other {
		keep, saved = saved, nil
	}
	if told := !res.Late && (outcome == report.BadLoad || outcome == report.MasterLost); keep != nil && told {
		s.Spool.Keep(keep, resendTime)
		unheard := s.traits.GivesUpSilently && time.Since(r.Received) >= copyAge
		c.mu.Lock()
		c.awaited = &resend{entry: keep, id: r.MinionID, size: len(r.Body), told: time.Now(), unsure: unheard || c.awaited != nil}
		c.mu.Unlock()
	} else if keep != nil {
		s.Spool.Keep(keep, 0)
	}
	if saved != nil {
		s.Spool.Discard(saved)
	}
}

// resend is the request that a minion was last told to send again.
type resend struct {
	entry *spool.Entry
	id    string
	size  int
	told  time.Time
	// unsure says that others were told too, or that the minion may have given this one up before it was told.
	unsure bool
}

// resends reports whether r, the very next encrypted request of its connection,
// is that one: its minion has signed in since, and it has the same length.
func (r *request) resends(awaited *resend) bool {
	return !awaited.unsure && len(r.Body) == awaited.size && r.MinionID == awaited.id &&
		r.client.server.keys.get(r.minion()).signedIn >= awaited.told.UnixNano()
}
