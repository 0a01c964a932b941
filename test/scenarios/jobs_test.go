//go:build integration

package scenarios

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
	"github.com/saltweir/saltweir/test/otlp"
)

const (
	argumentMarker = "marker7Argument"
	pillarMarker   = "marker7Pillar"
	resultMarker   = "marker7Result"
)

// web2 waits at a gate, web3 fails, and every result quotes all three markers.
const markedState = `{%% if grains["id"] == "web2" %%}
%s
{%% endif %%}
quote:
  test.configurable_test_state:
    - changes: False
    - result: {{ grains["id"] != "web3" }}
    - comment: {{ pillar["given"] }} {{ pillar["kept"] }} {{ "marker7" ~ "Result" }}
`

// readJobs gives saltweir a minion's key, and a collector that the test reads.
func readJobs(t *testing.T, s *site, as *lab.Minion) *otlp.Receiver {
	key, masterKey := filepath.Join(s.lab.Dir, "identity.pem"), filepath.Join(s.lab.Dir, "identity_master.pub")
	for path, content := range map[string]string{key: as.Key.Private, masterKey: s.masters[0].Key.Public} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s.proxy.Settings["identity"] = lab.Settings{"id": as.ID, "key": key, "master_key": masterKey}
	collector := otlp.Start(t)
	s.proxy.Env = append(s.proxy.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.HTTPEndpoint())
	return collector
}

func (s *site) awaitKeyOf(m *lab.Master) {
	s.lab.Eventually("saltweir's identity to sign in", func() bool {
		identity := s.proxy.StatusOf(m).Identity
		return identity != nil && identity.State == report.IdentityAccepted
	})
}

func sessionsOf(m *lab.Master) string { return filepath.Join(m.Dir, "cache", "sessions") }

// awaitJob waits until saltweir has read a job's publish, and so many returns.
func (s *site) awaitJob(job lab.Job, returns int) (seen jobs.Detail) {
	s.lab.Eventually(fmt.Sprintf("saltweir to read %s and %d returns", job.Fun, returns), func() bool {
		code, body := s.proxy.Get("/api/v1/jobs/" + job.JID)
		return code == 200 && json.Unmarshal([]byte(body), &seen) == nil && seen.Publishes > 0 && seen.Returned >= returns
	})
	return seen
}

func (s *site) verbOutput(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command(s.lab.Binary(), append(args, "--state-dir", s.proxy.StateDir)...).CombinedOutput()
	if err != nil {
		t.Fatalf("saltweir %s: %v\n%s", args, err, out)
	}
	t.Logf("saltweir %s\n%s", strings.Join(args, " "), out)
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestOneTraceShowsAJobAndNoSecret(t *testing.T) {
	onRows(t, andWS(saltsAnd(tcp3008, tcp3006)), func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 2, 3)
		a, b, gate := s.masters[0], s.masters[1], l.Gate()
		collector := readJobs(t, s, s.minions[0])
		s.proxy.Settings["session_keys"] = []lab.Settings{{"master": a.Addr, "path": sessionsOf(a)}, {"master": b.Addr, "path": sessionsOf(b)}}
		s.proxy.Flags = append(s.proxy.Flags, "--log-level", "debug")
		l.Pillar("lab.sls", "kept: "+pillarMarker)
		l.File("marked.sls", fmt.Sprintf(markedState, gate.Jinja()))
		var saltsOwn *otlp.Receiver
		if l.Salt == zeromq3008 {
			saltsOwn = otlp.Start(t)
			l.Trace(a.Process, a.Settings, saltsOwn.HTTPEndpoint())
			l.Trace(s.minions[0].Process, s.minions[0].Settings, saltsOwn.HTTPEndpoint())
		}
		s.start()
		s.awaitKeyOf(a)

		job := a.Publish("*", "state.apply", "marked", `pillar={"given": "`+argumentMarker+`"}`)
		var traceID string
		l.Step("the slow minion is awaited", func(t *testing.T) {
			gate.Await(1)
			traceID = s.awaitJob(job, 2).TraceID
			shown := s.verbOutput(t, "job", job.JID)
			for _, want := range []string{"state.apply", "2 returned, 1 of them failed; 1 not returned", "web2 no return", "web3 failed", "web1 ok"} {
				if !strings.Contains(shown, want) {
					t.Errorf("`saltweir job` lacks %q", want)
				}
			}
		})
		if saltsOwn != nil {
			l.Step("the trace is Salt's own", func(*testing.T) {
				l.Eventually("Salt's span of the publish, in saltweir's trace", func() bool {
					return slices.ContainsFunc(saltsOwn.Spans(), func(span otlp.Span) bool {
						return span.TraceID == traceID && span.Attributes["salt.pub.jid"] == job.JID
					})
				})
			})
		}

		shown := map[string]string{}
		l.Step("it returns to the standby", func(t *testing.T) {
			l.Eventually("two returns", func() bool { return len(a.Returns(job)) >= 2 })
			_, shown["/api/v1/readiness"] = s.proxy.Get("/api/v1/readiness") // while there is a standby
			a.Kill()
			s.proxy.AwaitActive(b)
			gate.Open()
			s.awaitJob(job, 3)
			l.Eventually("the third return", func() bool { return len(b.Returns(job)) > 0 })
			shown["saltweir jobs"] = s.verbOutput(t, "jobs", "state.*")
			if want := "state.apply glob 3 1 0 web2"; !strings.Contains(shown["saltweir jobs"], want) {
				t.Errorf("`saltweir jobs` lacks %q", want)
			}
			for metric, want := range map[string]float64{`result="success"`: 2, `result="failure"`: 1} {
				if got := s.proxy.Metric("saltweir_job_returns_total", `function="state.apply"`, metric); got != want {
					t.Errorf("%v returns have %s, want %v", got, metric, want)
				}
			}

			shown["saltweir job"] = s.verbOutput(t, "job", job.JID)
			for _, route := range []string{
				"/metrics", "/api/v1/status", "/api/v1/jobs?polls=true", "/api/v1/jobs/" + job.JID, "/api/v1/traces?limit=10000",
				"/api/v1/minions", "/api/v1/events", "/api/v1/offenders",
			} {
				code, body := s.proxy.Get(route)
				if shown[route] = body; code != 200 {
					t.Errorf("%s answers %d", route, code)
				}
			}
			if strings.Contains(shown["/api/v1/status"], "session_keys_unusable") {
				t.Errorf("saltweir finds its session keys unusable: %s", shown["/api/v1/status"])
			}
			s.proxy.Stop()
		})

		l.Step("one trace shows the slow minion and the failed one", func(t *testing.T) {
			checkJobTrace(t, collector.Spans(), traceID, job, a, b, saltsOwn != nil)
		})
		l.Step("no marker is kept or shown", func(t *testing.T) {
			// The minions' one way to a master is saltweir, and it has opened the
			// publish and these returns: the trace above is made of them.
			for _, ret := range slices.Concat(a.Returns(job), b.Returns(job)) {
				if want := argumentMarker + " " + pillarMarker + " " + resultMarker; !strings.Contains(fmt.Sprint(ret.Value), want) {
					t.Fatalf("the markers did not reach %s and come back: %v", ret.Minion, ret.Value)
				}
			}
			shown["the spans"], shown["the log"], shown["the state folder"] = string(collector.Raw()), s.proxy.Log(), filesUnder(t, s.proxy.StateDir)
			secrets := []string{"marker7", strings.Split(s.minions[0].Key.Private, "\n")[3], filesUnder(t, filepath.Join(sessionsOf(a), "web2"))}
			for where, text := range shown {
				// Each must be seen to hold what it should, or an empty one would pass.
				if !strings.Contains(text, "web2") && !strings.Contains(text, b.Addr) {
					t.Errorf("%s names neither a minion nor a master", where)
				}
				for _, secret := range secrets {
					if strings.Contains(text, secret) {
						t.Errorf("%s holds %q", where, secret)
					}
				}
			}
		})
	})
}

func checkJobTrace(t *testing.T, spans []otlp.Span, traceID string, job lab.Job, a, b *lab.Master, joined bool) {
	var publish otlp.Span
	returns, commands, joinedRequests := map[any]otlp.Span{}, map[any]bool{}, 0
	for _, span := range spans {
		switch {
		case span.Name == "saltweir.request":
			commands[span.Attributes["salt.req.cmd"]] = true
			if span.TraceID == traceID {
				joinedRequests++
			}
		case span.Attributes["salt.jid"] != job.JID:
		case span.TraceID != traceID:
			t.Errorf("a span of the job is in another trace: %+v", span)
		case span.Name == "saltweir.publish" && publish.Name == "":
			publish = span
		case span.Name == "saltweir.return" && span.Attributes["saltweir.return.repeat"] == nil:
			returns[span.Attributes["salt.req.minion_id"]] = span
		}
	}
	if publish.Attributes["salt.fun"] != "state.apply" || publish.Attributes["salt.pub.tgt_type"] != "glob" || (publish.ParentID != "") != joined {
		t.Errorf("the publish's span is %+v", publish)
	}
	if (joinedRequests > 0) != joined {
		t.Errorf("%d requests have joined the job's trace; Salt's tracing is on: %v", joinedRequests, joined)
	}
	for _, want := range []struct {
		minion, status string
		master         *lab.Master
	}{{"web1", "unset", a}, {"web2", "unset", b}, {"web3", "error", a}} {
		span := returns[want.minion]
		if span.ParentID != publish.SpanID || !span.Start.Equal(publish.Start) || span.End.After(returns["web2"].End) || span.Status != want.status ||
			span.Attributes["saltweir.return.success"] != (want.status == "unset") || span.Attributes["saltweir.master"] != want.master.Address() {
			t.Errorf("the return of %s is %+v", want.minion, span)
		}
	}
	for _, command := range []string{"_return", "_pillar", "_serve_file"} {
		if !commands[command] {
			t.Errorf("no request's span names %s, only %v", command, commands)
		}
	}
}

func filesUnder(t *testing.T, root string) string {
	var all strings.Builder
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		all.Write(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

// Before protocol 3, requests are under the key that the identity learns.
func TestIdentityAloneReadsProtocol2(t *testing.T) {
	onRows(t, []lab.Salt{earlyTCP3007}, func(t *testing.T, l *lab.Lab) {
		s := newSite(l, 1, 1)
		readJobs(t, s, s.minions[0])
		s.start()
		s.awaitKeyOf(s.masters[0])
		job := s.awaitJob(s.masters[0].Publish([]string{"web1"}, "test.retcode", 3), 1)
		if got := job.Returns[0]; job.TargetType != "list" || got.Minion != "web1" || got.Success || got.Retcode != 3 {
			t.Errorf("the job is %+v", job)
		}
	})
}
