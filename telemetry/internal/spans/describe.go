package spans

import (
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/saltweir/saltweir/report"
)

// describe gives a span its name, times and attributes. All names are promises.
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
	name := "saltweir.request"
	if r.Kind == report.KindSignIn {
		name = "saltweir.auth"
	}
	d.begin(name, tracepb.Span_SPAN_KIND_SERVER, r.Received, r.QueueTime+r.MasterTime)
	d.text("salt.req.minion_id", report.Text(r.MinionID))
	d.text("salt.req.cmd", report.Text(r.Command))
	d.text("salt.transport", r.Transport)
	if r.Peer.IsValid() {
		d.text("client.address", r.Peer.Addr().Unmap().String())
		d.integer("client.port", int(r.Peer.Port()))
	}
	d.text("saltweir.pool", r.Pool)
	d.text("saltweir.master", r.Master)
	d.text("saltweir.kind", string(r.Kind))
	d.text("saltweir.outcome", string(r.Outcome))
	d.boolean("saltweir.verified", r.Verified)
	if r.Version != 0 {
		d.integer("saltweir.protocol_version", r.Version)
	}
	d.integer("saltweir.sends", r.Sends)
	d.integer("saltweir.request_bytes", r.RequestBytes)
	d.integer("saltweir.reply_bytes", r.ReplyBytes)
	d.seconds("saltweir.queue_seconds", r.QueueTime)
	d.seconds("saltweir.master_seconds", r.MasterTime)
	d.text("saltweir.key.fingerprint", r.Fingerprint.Body)
	d.text("saltweir.key.pem_fingerprint", r.Fingerprint.PEM)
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
	d.begin("saltweir.publish", tracepb.Span_SPAN_KIND_PRODUCER, p.Received, p.Duration)
	d.text("salt.transport", p.Transport)
	d.text("saltweir.pool", p.Pool)
	d.text("saltweir.master", p.Master)
	d.text("saltweir.outcome", string(p.Outcome))
	d.integer("saltweir.publish.bytes", p.Bytes)
	d.integer("saltweir.publish.subscribers", p.Subscribers)
	d.integer("saltweir.publish.paced", p.Paced)
	if p.Job != nil {
		d.place(p.Place)
		d.job(p.Job)
		d.text("salt.pub.tgt_type", p.Job.TargetType)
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
	d.begin("saltweir.failover", tracepb.Span_SPAN_KIND_INTERNAL, start, m.Time.Sub(start))
	d.text("saltweir.pool", m.Pool)
	d.text("saltweir.failover.from", m.From)
	d.text("saltweir.failover.to", m.To)
	d.boolean("saltweir.failover.planned", m.Planned)
	d.text("saltweir.failover.reason", m.Reason)
}

func (d *draft) lookup(l *report.Lookup) {
	d.begin("saltweir.dns", tracepb.Span_SPAN_KIND_CLIENT, l.Start, l.Duration)
	d.text("saltweir.pool", l.Pool)
	d.text("dns.question.name", l.Name)
	answers := make([]string, len(l.Addresses))
	for i, address := range l.Addresses {
		answers[i] = address.String()
		if address.Port() == 0 {
			answers[i] = address.Addr().String()
		}
	}
	d.texts("dns.answers", answers)
	d.boolean("saltweir.dns.changed", l.Changed)
	d.seconds("saltweir.dns.ttl_seconds", l.TTL)
	if l.Error != "" {
		d.fail("lookup_failed", report.Text(l.Error))
	}
}
