package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltweir/saltweir/internal/netio"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/proxy/internal/route"
	"github.com/saltweir/saltweir/proxy/internal/spool"
	"github.com/saltweir/saltweir/proxy/internal/task"
	"github.com/saltweir/saltweir/report"
)

// maxSends stops a request that kills each connection it is sent over. A dying
// master can take as many within dyingTime, over connections not yet seen to be closed.
const (
	maxSends  = 5
	dyingTime = time.Second
)

var errSentAgain = errors.New("the minion has sent it again")

// request is a minion's request.
type request struct {
	master.Call
	client  *client
	route   []byte // back to the minion
	charged bool   // to its peer's budget
	// firstLost is how long after it came a connection was first lost with it.
	firstLost time.Duration

	// The client's lock guards these.
	settled bool
	copy    *spool.Entry
}

// Advance is a request's whole way. It is called when the request arrives, and
// each time that a master's Queue hands it back.
func (r *request) Advance(b *netio.Batch, res master.Result) {
	s := r.client.server
	overtaken := r.overtaken(&res)
	if res.Step == master.Replied && !overtaken {
		r.tellWatcher(&res)
	}
	lost := res.Step == master.Lost
	switch exhausted := lost && r.exhausted(res.Sends, time.Now()); {
	case overtaken:
		r.submit(b, time.Now())
	case res.Step == master.Unplaced && r.Kind == report.KindClear && !slices.Contains(*s.commands.Load(), r.Command):
		r.forbid(b, &res)
	case res.Step == master.Unplaced:
		if r.Kind == report.KindSignIn {
			s.Watcher.SigningIn(r.MinionID)
		}
		if !r.refused(b, r.client.open(b, r)) {
			r.submit(b, r.Received)
		}

	case res.Late: // it was reported when its minion left
		r.settle(&res, res.Reply.Outcome)
		r.release()
	case res.Step == master.Replied:
		r.reply(b, &res, res.Body, &res.Reply)
	case res.Step == master.Expired:
		r.drop(&res, report.Abandoned, res.Err.Error())
	case s.stopped.Load():
		r.drop(&res, report.Abandoned, "saltweir stopped")
	case r.Abandoned():
		r.noteBrokenTransfer()
		r.drop(&res, report.Abandoned, "the minion closed its connection")

	case lost && r.Kind == report.KindEncrypted && (exhausted || !s.Routes().HasHeir(res.Master)):
		r.askToResend(b, res)
	case lost && r.Kind == report.KindClear: // it may have published a job, so only its sender can decide to repeat it
		r.fail(b, &res, "the master was lost before it answered")
	case exhausted:
		r.drop(&res, report.Error, "it lost its connection to a master each time it was sent")
	case lost:
		r.submit(b, time.Now())

	case r.Kind == report.KindSignIn: // an oversized reply; any that saltweir made up could make the minion exit
		r.drop(&res, report.Error, res.Err.Error())
	default:
		r.fail(b, &res, res.Err.Error())
	}
}

// exhausted reports whether r, whose connection has just been lost, is not to be sent again.
func (r *request) exhausted(sends int, now time.Time) bool {
	age := now.Sub(r.Received)
	r.firstLost = cmp.Or(r.firstLost, age)
	return sends >= maxSends && age-r.firstLost > dyingTime
}

// overtaken reports whether a master has accepted a sign-in after its minion was moved to another. Given that
// reply, the minion would name itself under the wrong key, and to send it back costs all at its address their jobs.
func (r *request) overtaken(res *master.Result) bool {
	s := r.client.server
	if r.Kind != report.KindSignIn || res.Step != master.Replied || !s.traits.PerMinion {
		return false
	}
	table := s.Routes()
	now, _ := r.choose(table)
	return now != nil && now != res.From && !table.Keys.Shared(res.Master, now.Name) && res.Reply.Outcome == report.Accepted &&
		!res.Late && !r.Abandoned() && res.Sends < maxSends && !s.holding.Load() && !s.stopped.Load()
}

// choose returns r's master and its Queue, or with no master the pool's own Queue.
func (r *request) choose(table *route.Table) (m *master.Master, q *master.Queue) {
	if c := r.client; r.Kind == report.KindEncrypted {
		m = c.choose(table, r.MinionID)
	} else {
		m = table.Place(r.MinionID, c.peer.Address.Addr())
	}
	if m == nil {
		return nil, table.Hold
	}
	return m, m.Queue
}

// submit gives r to a Queue. If it has to wait there and the routes have changed
// meanwhile, the change may have missed it, so it is placed again.
func (r *request) submit(b *netio.Batch, now time.Time) {
	for s := r.client.server; ; {
		table := s.Routes()
		m, q := r.choose(table)
		if r.cutTransfer(b, m) {
			return
		} else if s.holding.Load() {
			q = table.Hold
		}
		waits, err := q.Submit(b, &r.Call, now)
		if r.refused(b, err) || !waits || s.Routes() == table || !q.Withdraw(&r.Call) {
			return
		}
	}
}

// refused ends r if there was no room for it. Any answer would make things
// worse: silence makes a minion wait before it tries again.
func (r *request) refused(b *netio.Batch, err error) bool {
	if errors.Is(err, master.ErrAbandoned) {
		r.Advance(b, r.Result(master.Abandoned, nil))
	} else if err != nil {
		r.reportRefusal(err)
		r.drop(new(r.Result(master.Unplaced, err)), report.Error, err.Error())
	}
	return err != nil
}

func (r *request) forbid(b *netio.Batch, res *master.Result) {
	why := fmt.Sprintf("the clear command %q is not one that minions send; run salt on a master, or list it in the pool's allow_commands", r.Command)
	r.reportRefusal(&report.Violation{Cause: report.CauseCommand, Detail: why})
	r.fail(b, res, why)
}

// askToResend answers an encrypted request whose master was lost as any other
// master would that cannot read it. The minion then signs in and resends.
func (r *request) askToResend(b *netio.Batch, res master.Result) {
	s := r.client.server
	answer := func(b *netio.Batch) {
		if r.Abandoned() || s.stopped.Load() {
			r.Advance(b, res)
		} else {
			r.reply(b, &res, envelope.BadLoad, &envelope.Reply{Answer: report.Answer{Outcome: report.MasterLost}})
		}
	}
	if s.traits.ReconnectTime > 0 {
		if _, later := s.Tasks.Go(func(ctx context.Context) {
			var b netio.Batch
			s.Tasks.Gate.Do(r.save) // a handover does not find it if its minion leaves meanwhile
			task.Sleep(ctx, s.traits.ReconnectTime)
			s.Tasks.Gate.Do(func() { answer(&b) })
			b.Flush()
		}); later {
			return
		}
	}
	answer(b)
}

func (r *request) tellWatcher(res *master.Result) {
	if r.Kind == report.KindSignIn && res.Reply.Verified && !res.Late {
		r.client.server.keys.accepted(r.minion(), res.Master, true, time.Now())
	}
	r.client.server.Watcher.Answered(Answer{
		Request: &r.Request, Master: res.From, Address: r.client.peer.Address.Addr(),
		Verified: res.Reply.Verified && (!res.Late || r.Kind != report.KindSignIn), Pillar: res.Reply.Pillar,
	})
}

// fail answers with an error of saltweir's own.
func (r *request) fail(b *netio.Batch, res *master.Result, why string) {
	r.reply(b, res, envelope.Refused(why), &envelope.Reply{Answer: report.Answer{Outcome: report.Error}, Detail: why})
}

func (r *request) reply(b *netio.Batch, res *master.Result, body []byte, reply *envelope.Reply) {
	c := r.client
	r.report(res, reply, len(body))
	if r.settle(res, reply.Outcome); r.Kind == report.KindEncrypted {
		c.answered(r, res.From, reply, len(body))
	}
	b.Send(c.peer.Conn, c.server.Transport.Reply(r.route, len(body)), body)
	c.peer.Conn.Recycle(res.Wire)
	c.close(r)
	r.release()
}

// drop ends r with no answer.
func (r *request) drop(res *master.Result, outcome report.Outcome, why string) {
	r.report(res, &envelope.Reply{Answer: report.Answer{Outcome: outcome}, Detail: why}, 0)
	if r.client.close(r); res.InFlight {
		r.save()
		return
	}
	r.settle(res, outcome)
	r.release()
}

// release gives r's bytes back, once neither a minion nor a connection to a master can hold them.
func (r *request) release() {
	if r.charged {
		r.client.peer.Budget().Give(len(r.Body))
	}
}
