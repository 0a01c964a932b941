package telemetry_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/otlp"
)

// jobEvents makes a job whose last minion is slow, and whose last but one fails.
func jobEvents(jid, traceparent string, publishes, minions int) (events []report.Event) {
	table := jobs.New(jobs.Options{Report: func(e report.Event) { events = append(events, e) }})
	start := time.Now()
	for range publishes {
		p := &report.Publish{Pool: "default", Transport: "zeromq", Master: master, Received: start, Outcome: report.Delivered}
		table.Published(p, &jobs.Publish{Job: report.Job{JID: jid, Function: "state.apply", TargetType: "glob"}, Traceparent: traceparent})
		events = append(events, p)
	}
	for i := 1; i <= minions; i++ {
		r := &report.Request{Pool: "default", Master: master, Received: start.Add(time.Duration(i) * time.Millisecond)}
		if i == minions {
			r.Received = start.Add(time.Minute)
		}
		table.Returned(r, &jobs.Return{JID: jid, Function: "state.apply", MinionID: fmt.Sprint("web", i), Success: i != minions-1})
	}
	return events
}

// exportAll is for more spans than a shutdown may have time to flush. They keep
// their order, so failovers mark their end: enough of them to outlast a sampler.
func exportAll(t *testing.T, receiver *otlp.Receiver, events []report.Event) (spans []otlp.Span) {
	r := newRig(t)
	for _, e := range append(events, repeat(64, move())...) {
		r.Report(e)
	}
	r.run()
	eventually(t, "the last span", func() bool {
		time.Sleep(100 * time.Millisecond) // each look copies them all
		spans = receiver.Spans()
		return len(spans) > 0 && spans[len(spans)-1].Name == "saltweir.failover"
	})
	return slices.DeleteFunc(spans, func(span otlp.Span) bool { return span.Name == "saltweir.failover" })
}

func byTrace(spans []otlp.Span) map[string][]otlp.Span {
	traces := map[string][]otlp.Span{}
	for _, span := range spans {
		traces[span.TraceID] = append(traces[span.TraceID], span)
	}
	return traces
}

// Under zmq_filtering each of them has a publish of its own, too.
func TestAJobOn10000MinionsMakesSmallWholeTraces(t *testing.T) {
	const minions = 10_000
	receiver := collect(t, "http/protobuf")
	spans := exportAll(t, receiver, jobEvents("1", "", minions, minions))

	counts, bytes := map[string]int{}, len(receiver.Raw())
	for _, trace := range byTrace(spans) {
		var roots []otlp.Span
		shown := map[any]otlp.Span{}
		for _, span := range trace {
			counts[span.Name]++
			shown[span.Attributes["salt.req.minion_id"]] = span
			if span.ParentID == "" {
				roots = append(roots, span)
			}
		}
		if size := len(trace) * bytes / len(spans); len(roots) != 1 || len(trace) > 2101 || size > 1<<20 {
			t.Fatalf("a trace has %d roots, %d spans and %d bytes", len(roots), len(trace), size)
		}
		for _, span := range trace {
			if span.SpanID != roots[0].SpanID && span.ParentID != roots[0].SpanID || span.Attributes["salt.jid"] != "1" {
				t.Fatalf("%+v is not a child of its trace's root, with the jid", span)
			}
		}
		if slow := shown["web10000"]; roots[0].Name == "saltweir.publish" && (slow.End.Sub(slow.Start) != time.Minute || shown["web9999"].Status != "error") {
			t.Errorf("the job's own trace has %+v as its slow minion and %+v as its failed one", slow, shown["web9999"])
		}
	}
	if counts["saltweir.publish"] != minions || counts["saltweir.return"] != minions {
		t.Errorf("the spans are %v", counts)
	}
}

func TestAJobIsSampledWhole(t *testing.T) {
	const total, minions, spans = 20, 1100, 1 + 1100 + 1
	receiver := collect(t, "http/protobuf")
	t.Setenv("OTEL_TRACES_SAMPLER", "traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
	var events []report.Event
	for jid := range total {
		events = append(events, jobEvents(fmt.Sprint(jid), "", 1, minions)...)
	}

	kept := map[any]int{}
	for _, span := range exportAll(t, receiver, events) {
		kept[span.Attributes["salt.jid"]]++
	}
	for jid, n := range kept {
		if n != spans {
			t.Errorf("job %s has %d of its %d spans", jid, n, spans)
		}
	}
	if len(kept) == 0 || len(kept) == total {
		t.Errorf("%d jobs of %d are kept", len(kept), total)
	}
}

func TestAJobJoinsSaltsTraceAndFollowsItsSampling(t *testing.T) {
	const trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	receiver := collect(t, "http/protobuf")
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_always_on")
	newRig(t).play(append(jobEvents("kept", "00-"+trace+"-"+parent+"-01", 1, 1), jobEvents("left", "00-"+trace+"-"+parent+"-00", 1, 1100)...)...)
	spans := byTrace(receiver.Spans())[trace]
	if receiver.Count() != 2 || len(spans) != 2 || spans[0].ParentID != parent || spans[1].ParentID != spans[0].SpanID {
		t.Errorf("the spans are %+v", receiver.Spans())
	}
}

func TestDocsListEverySpanAndAttributeOfAJob(t *testing.T) {
	receiver := collect(t, "http/protobuf")
	events := append(jobEvents("1", "", 1, 1), jobEvents("2", "", 0, 2)...)
	ret := events[1].(*report.Return)
	ret.Syndic, ret.Repeat = "syndic1", true
	newRig(t).play(events...)

	keyless, keylessSpans := documented(t, "Attributes"), documented(t, "Spans")
	spans, attributes := map[string][]string{}, map[string][]string{}
	for _, span := range receiver.Spans() {
		if keylessSpans[span.Name] == nil {
			spans[span.Name] = []string{span.Kind}
		}
		for key := range span.Attributes {
			if keyless[key] == nil {
				attributes[key] = nil
			}
		}
	}
	wantDocumented(t, "Spans of jobs", spans)
	wantDocumented(t, "Attributes of jobs", attributes)
}

func TestAnUnheardJobIsNoErrorWhereThereIsNoMinionAtAll(t *testing.T) {
	receiver := collect(t, "http/protobuf")
	newRig(t).play(&report.Publish{Outcome: report.NoMinions}, &report.Publish{Outcome: report.NoMinions, Deserted: true})
	if spans := receiver.Spans(); len(spans) != 2 || spans[0].Status != "error" || spans[1].Status != "unset" {
		t.Errorf("the spans are %+v", spans)
	}
}
