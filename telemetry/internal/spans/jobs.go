package spans

import (
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/saltweir/saltweir/report"
)

// placeOf returns nil unless the span of e belongs to a job.
func placeOf(e report.Event) *report.Place {
	switch e := e.(type) {
	case *report.Request:
		return e.Place
	case *report.Publish:
		return e.Place
	case *report.Return:
		return &e.Place
	case *report.JobPart:
		return &e.Place
	}
	return nil
}

// keepsJob gives the same answer for every span of a job, in whichever part.
func (s sampler) keepsJob(job *report.JobTrace) bool {
	salt := trace.SpanContextConfig{TraceID: job.ID, SpanID: job.Salt}
	salt.TraceFlags = salt.TraceFlags.WithSampled(job.Sampled)
	return s.keeps(job.ID, trace.NewSpanContext(salt))
}

// place gives a job's span the id that its children know it by.
func (d *draft) place(at *report.Place) {
	d.id = at.Span
	if at.Parent != at.Job.Salt {
		d.span.Flags &^= uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK)
	}
}

func (d *draft) job(j *report.Job) {
	d.text("salt.jid", j.JID)      // The job id. The returns of `salt-call` and of most scheduled jobs have none.
	d.text("salt.fun", j.Function) // The function; `compound` for a list, and `other` for text that is no function.
}

func (d *draft) jobReturn(r *report.Return) {
	took := max(r.Request.Received.Sub(r.Start), 0)
	d.begin("saltweir.return", tracepb.Span_SPAN_KIND_CONSUMER, r.Start, took+r.Request.QueueTime+r.Request.MasterTime) // One minion's part in a job, from the publish until a master has its return.
	d.place(&r.Place)
	d.job(r.Job)
	d.text("salt.req.minion_id", report.Text(r.MinionID))
	d.text("saltweir.pool", r.Request.Pool)
	d.text("saltweir.master", r.Request.Master)
	d.boolean("saltweir.return.success", r.Success)         // False if the minion says so, or the retcode is not 0.
	d.integer("saltweir.return.retcode", r.Retcode)         // The retcode; of a compound job, the first that is not 0.
	d.seconds("saltweir.return.seconds", took)              // From the publish until the return arrived.
	d.text("saltweir.return.syndic", report.Text(r.Syndic)) // The syndic that passed it on.
	if r.Repeat {
		d.boolean("saltweir.return.repeat", true) // True if the minion has returned this job before.
	}
	if !r.Success {
		d.fail("job_failed", "the job failed on this minion")
	}
}

func (d *draft) jobPart(p *report.JobPart) {
	d.begin("saltweir.job", tracepb.Span_SPAN_KIND_INTERNAL, p.Start, p.End.Sub(p.Start)) // The root in place of a publish that was not seen, or of a further part of a large job.
	d.place(&p.Place)
	d.job(p.Job)
	d.text("saltweir.pool", p.Pool)
	d.integer("saltweir.job.part", p.Number) // 1 in place of a publish, and from 2 up in a large job.
	if first := p.Place.Job; p.Number > 1 {
		d.span.Links = []*tracepb.Span_Link{{TraceId: first.ID[:], SpanId: first.Root[:]}}
	}
}
