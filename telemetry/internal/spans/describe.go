package spans

import (
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/saltweir/saltweir/report"
)

// describe gives a span its name, times and attributes. All names are promises.
// The comment beside the first use of a name describes it in docs/reference.md.
func (d *draft) describe(e report.Event) {
	switch e := e.(type) {
	case *report.Request:
		d.request(e)
	case *report.Publish:
		d.publish(e)
	case *report.Move:
		d.move(e)
	case *report.Lookup:
		d.lookup(e)
	case *report.Return:
		d.jobReturn(e)
	case *report.JobPart:
		d.jobPart(e)
	}
}

func (d *draft) request(r *report.Request) {
	name := "saltweir.request" // A minion's request, from its arrival until it is answered or given up.
	if r.Kind == report.KindSignIn {
		name = "saltweir.auth" // An auth request, from its arrival until it is answered or given up.
	}
	d.begin(name, tracepb.Span_SPAN_KIND_SERVER, r.Received, r.QueueTime+r.MasterTime)
	d.text("salt.req.minion_id", report.Text(r.MinionID)) // The id that the peer claims.
	d.text("salt.req.cmd", report.Text(r.Command))        // The command of a clear request, or of one that a key opens.
	d.text("salt.transport", r.Transport)                 // The pool's transport.
	if r.Peer.IsValid() {
		d.text("client.address", r.Peer.Addr().Unmap().String()) // The peer's IP address.
		d.integer("client.port", int(r.Peer.Port()))             // The peer's port.
	}
	d.text("saltweir.pool", r.Pool)               // The pool's name.
	d.text("saltweir.master", r.Master)           // The master's address and request port; for a request, the last that it was given to.
	d.text("saltweir.kind", string(r.Kind))       // `auth`, `ping`, `pillar`, `encrypted` or `clear`.
	d.text("saltweir.outcome", string(r.Outcome)) // One of the outcomes below.
	d.boolean("saltweir.verified", r.Verified)    // True if the master accepted the auth or gave an encrypted reply.
	if r.Version != 0 {
		d.integer("saltweir.protocol_version", r.Version) // The version in Salt's envelope.
	}
	d.integer("saltweir.sends", r.Sends)                      // How often it was sent to a master; 0 if none saw it.
	d.integer("saltweir.request_bytes", r.RequestBytes)       // The request's size.
	d.integer("saltweir.reply_bytes", r.ReplyBytes)           // The reply's size.
	d.seconds("saltweir.queue_seconds", r.QueueTime)          // From its arrival until it was last sent, or until it ended unsent.
	d.seconds("saltweir.master_seconds", r.MasterTime)        // From its last sending until it ended.
	d.text("saltweir.key.fingerprint", r.Fingerprint.Body)    // As `salt-key -f` prints it up to Salt 3007, and as `key.finger` does.
	d.text("saltweir.key.pem_fingerprint", r.Fingerprint.PEM) // As `salt-key -f` prints it on Salt 3008.
	if r.Job != nil {
		d.job(r.Job)
	}
	if r.Place != nil {
		d.place(r.Place)
	}

	switch r.Outcome {
	case report.OK, report.Accepted:
	case report.Pending, report.BadLoad:
		// Routine: every new minion is pending, and every key rotation brings bad loads.
	default:
		d.fail(string(r.Outcome), report.Text(r.Detail))
	}
}

func (d *draft) publish(p *report.Publish) {
	d.begin("saltweir.publish", tracepb.Span_SPAN_KIND_PRODUCER, p.Received, p.Duration) // A publish, from its arrival until it is in every subscriber's queue.
	d.text("salt.transport", p.Transport)
	d.text("saltweir.pool", p.Pool)
	d.text("saltweir.master", p.Master)
	d.text("saltweir.outcome", string(p.Outcome))
	d.integer("saltweir.publish.bytes", p.Bytes)             // The publish's size.
	d.integer("saltweir.publish.subscribers", p.Subscribers) // How many subscribers it was handed to.
	d.integer("saltweir.publish.paced", p.Paced)             // How many subscribers get it only as fast as the master auths minions.
	if p.Job != nil {
		d.place(p.Place)
		d.job(p.Job)
		d.text("salt.pub.tgt_type", p.Job.TargetType) // The kind of target: `glob`, `list`, `grain`, and so on.
	}
	if p.Outcome == report.NoMinions && !p.Deserted && !p.Relayed {
		d.fail(string(p.Outcome), "no minion listens to this master")
	}
}

func (d *draft) move(m *report.Move) {
	start := m.Since
	if start.IsZero() || start.After(m.Time) {
		start = m.Time
	}
	d.begin("saltweir.failover", tracepb.Span_SPAN_KIND_INTERNAL, start, m.Time.Sub(start)) // A change of master, from the old one's last sign of life or from the order.
	d.text("saltweir.pool", m.Pool)
	d.text("saltweir.failover.from", m.From)          // The old master, if there is just one.
	d.text("saltweir.failover.to", m.To)              // The new master, if there is just one.
	d.boolean("saltweir.failover.planned", m.Planned) // True if nothing failed: a failback, an order, a reload, or a change in DNS.
	d.text("saltweir.failover.reason", m.Reason)      // Why, in plain words.
}

func (d *draft) lookup(l *report.Lookup) {
	d.begin("saltweir.dns", tracepb.Span_SPAN_KIND_CLIENT, l.Start, l.Duration) // One lookup of a master's name.
	d.text("saltweir.pool", l.Pool)
	d.text("dns.question.name", l.Name) // The name, as the config has it.
	answers := make([]string, len(l.Addresses))
	for i, address := range l.Addresses {
		answers[i] = address.String()
		if address.Port() == 0 {
			answers[i] = address.Addr().String()
		}
	}
	d.texts("dns.answers", answers)              // The addresses in use afterwards. After a failure, they are the last good answer.
	d.boolean("saltweir.dns.changed", l.Changed) // True if they differ from those before.
	d.seconds("saltweir.dns.ttl_seconds", l.TTL) // The time until the next lookup.
	if l.Error != "" {
		d.fail("lookup_failed", report.Text(l.Error))
	}
}
