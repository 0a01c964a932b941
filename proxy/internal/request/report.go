package request

import (
	"time"

	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/report"
)

// report is the one place where a request is reported.
func (r *request) report(res *master.Result, reply *envelope.Reply, replyBytes int) {
	s, now := r.client.server, time.Now()
	done := &report.Request{
		Pool: s.Pool, Transport: s.traits.Name, Master: res.Master, Peer: r.client.peer.Address,
		MinionID: r.MinionID, Version: r.Version, Kind: r.Kind, Command: r.Command,
		Outcome: reply.Outcome, Detail: reply.Detail, Verified: reply.Verified,
		Received: r.Received, QueueTime: now.Sub(r.Received), Sends: res.Sends,
		RequestBytes: len(r.Body), ReplyBytes: replyBytes,
		Traceparent: r.Traceparent, Fingerprint: r.Fingerprint,
	}
	if res.Sends > 0 {
		done.QueueTime, done.MasterTime = max(res.Sent.Sub(r.Received), 0), now.Sub(res.Sent)
	}
	if reply.Pillar {
		done.Kind = report.KindPillar
	}
	if r.Kind == report.KindEncrypted {
		s.Reporter.Sealed(done, r.Body)
		return
	}
	s.Reporter.Report(done)
	if reply.Outcome == report.Accepted {
		s.Reporter.Report(&report.Admitted{Time: now, Pool: s.Pool, Master: res.Master, MinionID: r.MinionID, SignIn: r.Body, MasterKey: reply.MasterKey})
	}
}

func (r *request) reportRefusal(err error) {
	s := r.client.server
	s.Reporter.Refuse(report.Refusal{Pool: s.Pool, Port: report.RequestPort, Peer: r.client.peer.Address, MinionID: r.MinionID}, err)
}
