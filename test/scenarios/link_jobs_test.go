//go:build integration

package scenarios

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
	"github.com/saltweir/saltweir/test/otlp"
)

func TestTheLinkShowsJobsWithNoKey(t *testing.T) {
	onRows(t, andWS([]lab.Salt{zeromq3008}), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 1)
		a, b, web1 := s.masters[0], s.masters[1], s.minions[0]
		collector, saltsOwn := otlp.Start(t), otlp.Start(t)
		a.Link()
		b.Link()
		s.proxy.Link()
		s.proxy.Env = append(s.proxy.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.HTTPEndpoint(), "OTEL_BSP_SCHEDULE_DELAY=200")
		l.Trace(a.Process, a.Settings, saltsOwn.HTTPEndpoint())
		l.Pillar("lab.sls", "kept: "+pillarMarker)
		l.File("top.sls", "base: {'*': [marked]}")
		l.File("marked.sls", fmt.Sprintf(markedState, ""))
		s.start()
		l.Eventually("both links", func() bool {
			return s.proxy.StatusOf(a).Link == report.LinkUp && s.proxy.StatusOf(b).Link == report.LinkUp
		})

		highstate := a.Publish("*", "state.apply", `pillar={"given": "`+argumentMarker+`"}`)
		l.Step("a highstate is one trace, and Salt's own", func(t *testing.T) {
			if got := fmt.Sprint(a.Await(highstate, web1)[0].Value); !strings.Contains(got, argumentMarker+" "+pillarMarker) {
				t.Fatalf("the markers did not reach the minion and come back: %s", got)
			}
			traceID := ""
			l.Eventually("the return's span", func() bool {
				traceID = s.awaitJob(highstate, 1).TraceID
				return len(spansOf(collector, traceID, "saltweir.return")) > 0
			})
			if l.Salt.Version == lab.V3008 { // earlier releases have no tracing
				l.Eventually("Salt's span in that trace", func() bool {
					return slices.ContainsFunc(saltsOwn.Spans(), func(span otlp.Span) bool { return span.TraceID == traceID })
				})
			}
			ret := spansOf(collector, traceID, "saltweir.return")[0]
			l.Eventually("the pillar and file requests, under the job's root", func() bool {
				kinds := map[any]int{}
				for _, span := range spansOf(collector, traceID, "saltweir.request") {
					if span.ParentID == ret.ParentID {
						kinds[span.Attributes["saltweir.kind"]]++
					}
				}
				return kinds["pillar"] > 0 && kinds["encrypted"] >= 3
			})
			for _, span := range spansOf(collector, "", "saltweir.request") {
				if span.TraceID != traceID && span.Start.After(ret.Start) && span.End.Before(ret.End) {
					t.Errorf("a request of the highstate is outside its trace: %+v", span)
				}
			}
			s.verbOutput(t, "job", highstate.JID)
		})

		l.Step("drain names a running job and waits for it", func(t *testing.T) {
			gate := l.Gate()
			job := a.Publish("web1", "lab.hold", gate.Path)
			gate.Await(1)
			var out []byte
			l.Eventually("drain to be taken", func() bool {
				var err error
				out, err = exec.Command(l.Binary(), "drain", a.Address(), "--timeout", "6s", "--state-dir", s.proxy.StateDir).CombinedOutput()
				exit, failed := errors.AsType[*exec.ExitError](err)
				return !failed || exit.ExitCode() != 1
			})
			if !strings.Contains(string(out), "job "+job.JID+" (lab.hold") || strings.Contains(string(out), "may be stopped") {
				t.Errorf("while a job runs, drain says\n%s", out)
			}
			gate.Open()
			if shown := s.verbOutput(t, "drain", a.Address()); !strings.Contains(shown, "none of its jobs is running, and it may be stopped") {
				t.Error("drain does not say that the master may be stopped")
			}
			s.awaitJob(job, 1)
		})

		l.Step("the journal says who did what, once", func(t *testing.T) {
			b.SaltRun("test.arg", argumentMarker).Output()
			b.SaltKey("-y", "-d", "web1").Output()
			l.Eventually("the deletion to be mirrored", func() bool { return !strings.Contains(a.SaltKey("-l", "acc").Output(), "web1") })
			var page journal.Page
			count := func(is func(journal.Entry) bool) int {
				s.proxy.GetJSON("/api/v1/events/latest?type=audit.*", &page)
				return len(slices.DeleteFunc(page.Events, func(e journal.Entry) bool { return !is(e) }))
			}
			// Whatever a's engine had to say of the key comes before this runner.
			a.SaltRun("test.arg").Output()
			l.Eventually("a's last summary", func() bool {
				return count(func(e journal.Entry) bool { return e.Function == "runner.test.arg" && e.Master == a.Address() }) > 0
			})
			s.verbOutput(t, "events", "--type", "audit.*")
			for what, is := range map[string]func(journal.Entry) bool{
				"the highstate": func(e journal.Entry) bool {
					return e.JID == highstate.JID && e.Function == "state.apply" && e.Target == "*" && e.User != "" && e.Master == a.Address()
				},
				"the runner":   func(e journal.Entry) bool { return e.Function == "runner.test.arg" && e.Master == b.Address() },
				"the deletion": func(e journal.Entry) bool { return e.ID == "web1" && e.State == "deleted" },
			} {
				if n := count(is); n != 1 {
					t.Errorf("the journal has %s %d times", what, n)
				}
			}
		})

		l.Step("no argument is kept or shown", func(t *testing.T) {
			_, metrics := s.proxy.Get("/metrics")
			_, jobs := s.proxy.Get("/api/v1/jobs")
			s.proxy.Stop()
			for where, text := range map[string]string{
				"the spans": string(collector.Raw()), "the metrics": metrics, "the jobs": jobs, "the state folder": filesUnder(t, s.proxy.StateDir),
			} {
				if !strings.Contains(text, "lab.hold") || strings.Contains(text, "marker7") {
					t.Errorf("%s lack a function, or hold a marker", where)
				}
			}
		})
	})
}

// spansOf returns the spans of a name in one trace, or in any.
func spansOf(collector *otlp.Receiver, traceID, name string) []otlp.Span {
	return slices.DeleteFunc(collector.Spans(), func(span otlp.Span) bool { return span.Name != name || traceID != "" && span.TraceID != traceID })
}
