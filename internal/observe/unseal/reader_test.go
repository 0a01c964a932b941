package unseal

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/jobs"
	"github.com/saltweir/saltweir/report"
)

var (
	pillar    = load{"cmd": "_pillar"}
	highstate = load{"jid": jid, "fun": "state.apply", "tgt": "web*", "tgt_type": "glob"}
	done      = load{"cmd": "_return", "jid": jid, "fun": "state.apply", "success": true, "retcode": 0}
)

func TestOrderedReadersGetThePlainEventAtOnceAndNobodyASecret(t *testing.T) {
	r := newRig(t)
	sealed, other := r.request(writeKey(t, r.dir, "web1"), "web1", pillar), &report.Connection{}
	for _, e := range []report.Event{&report.SharedKey{Master: masterA, Key: newKey()}, sealed, other} {
		r.Report(e)
	}
	if !slices.Equal(r.inOrder, []report.Event{sealed.Event, other}) || !slices.Equal(r.named, []report.Event{other}) {
		t.Errorf("before the round, the readers have %v and %v", r.inOrder, r.named)
	}
	named := r.after(0)
	if len(named) != 1 || named[0].(*report.Request).Command != "_pillar" || sealed.Event.(*report.Request).Command != "" {
		t.Errorf("the round reported %+v, and left the plain event as %+v", named, sealed.Event)
	}
}

func TestAKeyShowsThatALostRequestWasForAPillar(t *testing.T) {
	r := newRig(t)
	key := writeKey(t, r.dir, "web1")
	got := only[*report.Request](r.after(0, r.request(key, "web1", pillar, ended(report.Abandoned)), r.request(key, "web1", done, ended(report.Abandoned))))
	if len(got) != 2 || got[0].Kind != report.KindPillar || got[1].Kind != report.KindEncrypted {
		t.Errorf("a lost pillar and a lost return are reported as %+v", got)
	}
}

func TestAJobJoinsSaltsTraceUnlessToldNotTo(t *testing.T) {
	for _, own := range []bool{false, true} {
		r, key := newRig(t), newKey()
		r.opts.OwnTraces = own
		traced := load{"jid": jid, "fun": "test.ping", "traceparent": "00-0af7651916cd43dd0448eb211c80319c-b7ad6b7169203331-01"}
		got := only[*report.Publish](r.after(0, &report.SharedKey{Master: masterA, Key: key}, r.publish(key, traced)))
		if len(got) != 1 || (got[0].Place.Parent == [8]byte{}) != own {
			t.Errorf("with OwnTraces %v, the publish is reported as %+v", own, got)
		}
	}
}

func TestAPublishWaitsForItsKeyAndItsReturnsForIt(t *testing.T) {
	r := newRig(t)
	old, rotated := newKey(), newKey()
	r.after(0, &report.SharedKey{Master: masterA, Key: old})
	early := r.after(0, r.publish(rotated, highstate), r.request(writeKey(t, r.dir, "web1"), "web1", done))
	if len(early) != 1 {
		t.Fatalf("before the key, %+v are reported; want only the request", early)
	}
	late := r.after(time.Second, &report.SharedKey{Master: masterA, Key: rotated})
	publishes, returns := only[*report.Publish](late), only[*report.Return](late)
	if len(late) != 2 || publishes[0].Job.JID != jid || returns[0].Place.Parent != publishes[0].Place.Span {
		t.Fatalf("with the key, %+v are reported; want the publish, and the return as its child", late)
	}

	r.after(0, r.publish(old, highstate), r.publish(newKey(), highstate))
	if plain := only[*report.Publish](r.after(jobs.PublishWait)); len(plain) != 1 || plain[0].Job != nil {
		t.Errorf("a publish whose key never comes is reported as %+v", plain)
	}
	r.wantCount("publish", "opened", 2)
	r.wantCount("publish", "wrong_key", 1)
	if r.bytes != 0 {
		t.Errorf("%d bytes of the budget were not given back", r.bytes)
	}
}

func TestEachKeyWorksWithoutTheOther(t *testing.T) {
	shared := newKey()
	protocol2 := func(r *report.Request) { r.Version = 2 }

	r := newRig(t, func(cfg *config.Config) { cfg.SessionKeys = nil })
	r.after(0, &report.SharedKey{Master: masterA, Key: shared})
	if got := r.commandOf(r.request(newKey(), "web1", pillar)); got != "" {
		t.Errorf("without its key, a request is named %q", got)
	}
	named := only[*report.Request](r.after(0, r.request(shared, "", load{"cmd": "_pillar", "id": "old1"}, protocol2)))
	if named[0].Command != "_pillar" || named[0].MinionID != "old1" {
		t.Errorf("a request of protocol 2 is reported as %+v", named[0])
	}

	r = newRig(t, func(cfg *config.Config) { cfg.Identity = nil })
	got := r.after(0, r.publish(shared, highstate), r.request(writeKey(t, r.dir, "web1"), "web1", done))
	parts, returns := only[*report.JobPart](got), only[*report.Return](got)
	if len(got) != 4 || only[*report.Publish](got)[0].Job != nil || returns[0].Place.Parent != parts[0].Place.Span {
		t.Errorf("without an identity, %+v are reported; want the return at once, under a stand-in", got)
	}
	r.wantCount("publish", "no_key", 0)
}

func TestWhatIsReadOfAReturn(t *testing.T) {
	below := load{"db1": load{"retcode": 0, "success": true}}
	for name, c := range map[string]struct {
		load load
		want []string
	}{
		"failed":    {load{"jid": jid, "fun": "state.apply", "success": true, "retcode": 2}, []string{"web1 " + jid + " state.apply false 2"}},
		"killed":    {load{"jid": jid, "fun": "cmd.run", "retcode": -9}, []string{"web1 " + jid + " cmd.run false -9"}},
		"no code":   {load{"jid": jid, "fun": "cmd.run", "success": false}, []string{"web1 " + jid + " cmd.run false 0"}},
		"salt-call": {load{"jid": "req", "fun": "test.ping", "retcode": 0}, []string{"web1  test.ping true 0"}},
		"resource":  {load{"jid": jid, "fun": "test.ping", "resource_id": "vm7"}, []string{"vm7 " + jid + " test.ping true 0"}},
		"other id":  {load{"jid": jid, "fun": "test.ping", "id": "web2"}, []string{"web1 " + jid + " test.ping true 0"}},
		"nonsense":  {load{"jid": "a b\n", "fun": "rm -rf /.x", "retcode": "1", "success": 0}, []string{"web1  other true 0"}},
		"compound": {
			load{"jid": jid, "fun": []string{"a.b", "c.d"}, "success": load{"a.b": true, "c.d": false}, "retcode": []int{0, 1}},
			[]string{"web1 " + jid + " compound false 1"},
		},
		"syndic": {load{"cmd": "_syndic_return", "jid": jid, "fun": "test.ping", "return": below}, []string{"db1 " + jid + " test.ping true 0 web1"}},
		"syndic's batch": {
			load{"cmd": "_syndic_return", "load": []load{
				{"jid": jid, "fun": "test.ping", "return": below}, {"jid": "7", "fun": "cmd.run", "return": load{"db2": load{"retcode": 1}}},
			}},
			[]string{"db1 " + jid + " test.ping true 0 web1", "db2 7 cmd.run false 1 web1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(cfg *config.Config) { cfg.Identity = nil })
			if c.load["cmd"] == nil {
				c.load["cmd"] = "_return"
			}
			var got []string
			for _, e := range only[*report.Return](r.after(0, r.request(writeKey(t, r.dir, "web1"), "web1", c.load))) {
				got = append(got, strings.TrimSpace(fmt.Sprintln(e.MinionID, e.Job.JID, e.Job.Function, e.Success, e.Retcode, e.Syndic)))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAReturnCountsOnlyOnceAMasterHasTakenIt(t *testing.T) {
	r := newRig(t, func(cfg *config.Config) { cfg.Identity = nil })
	got := r.after(0, r.request(writeKey(t, r.dir, "web1"), "web1", done, ended(report.MasterLost)))
	if len(got) != 1 || got[0].(*report.Request).Job.JID != jid {
		t.Errorf("a return whose master was lost is reported as %+v; want only its request, with the jid", got)
	}
}

func TestNoOtherFieldGetsOut(t *testing.T) {
	const secret = "hunter 2"
	r, shared := newRig(t), newKey()
	session := writeKey(t, r.dir, "web1")
	got := r.after(0,
		&report.SharedKey{Master: masterA, Key: shared},
		r.publish(shared, load{"jid": jid, "fun": secret, "arg": []string{secret}, "tgt": "password:" + secret, "tgt_type": "pillar", "user": secret}),
		r.request(session, "web1", load{
			"cmd": "_return", "jid": jid, "fun": secret, "fun_args": []string{secret}, "tok": secret, "return": load{secret: load{"retcode": 1}},
		}),
		r.request(session, "web1", load{"cmd": secret}),
	)
	job, _ := r.Jobs.Get(jid, 10)
	if all := string(must(json.Marshal([]any{got, job}))); strings.Contains(all, "hunter") || job.Returned != 1 || job.TargetType != "pillar" {
		t.Errorf("what was read: %s", all)
	}
	if room := r.worker.room; len(room) == 0 || slices.Max(room) != 0 {
		t.Errorf("a plaintext stays behind: %q", room)
	}
}

func TestWhatDoesNotOpenKeepsItsPlainEvent(t *testing.T) {
	r := newRig(t)
	key := writeKey(t, r.dir, "web1")
	forged, empty := r.request(key, "web1", pillar), r.request(key, "web1", pillar)
	forged.Envelope[len(forged.Envelope)/2] ^= 1
	empty.Envelope = []byte{0xdf}
	for _, m := range []*report.Sealed{
		forged, empty, r.request(key, "web1", "no map"), r.request(key, "web2", pillar), r.request(newKey(), "web1", pillar, ended(report.BadLoad)),
	} {
		if got := r.after(0, m); len(got) != 1 || got[0] != m.Event {
			t.Errorf("%+v is reported as %+v", m.Event, got)
		}
	}
	for result, want := range map[string]float64{"opened": 0, "wrong_key": 1, "malformed": 2, "no_key": 1, "bad_load": 1} {
		r.wantCount("request", result, want)
	}
}

func TestOverBudgetIsSkippedAndCounted(t *testing.T) {
	r, shared := newRig(t), newKey()
	large := r.request(writeKey(t, r.dir, "web1"), "web1", load{"cmd": "_file_recv", "data": make([]byte, budget/4-1000)})
	got := r.after(0, large, large, large, large, large,
		&report.SharedKey{Master: masterA, Key: shared}, r.publish(shared, load{"jid": jid, "fun": "a.b", "arg": make([]byte, 100_000)}))
	if len(got) != 6 || got[0] != large.Event {
		t.Errorf("%d events are reported; want all six, and the skipped one at once", len(got))
	}
	r.wantCount("request", "skipped", 1)
	r.wantCount("publish", "opened", 1)
	r.after(0, large)
	r.wantCount("request", "opened", 5)
}

func TestRunLosesNothingAtShutdown(t *testing.T) {
	const senders, each = 4, 500
	r := newRig(t)
	ret, publish := r.request(writeKey(t, r.dir, "web1"), "web1", done), r.publish(newKey(), highstate)
	ctx, stop := context.WithCancel(t.Context())
	var running, sending sync.WaitGroup
	running.Go(func() { r.work(ctx) }) // Run would give up on a slow machine
	for range senders {
		sending.Go(func() {
			for range each {
				r.Report(ret)
			}
		})
	}
	r.Report(publish)
	sending.Wait()
	stop()
	running.Wait()
	r.Report(ret)
	got := []int{len(only[*report.Request](r.named)), len(only[*report.Return](r.named)), len(only[*report.Publish](r.named))}
	if want := []int{senders*each + 1, senders * each, 1}; !slices.Equal(got, want) {
		t.Errorf("requests, returns and publishes: %v, want %v", got, want)
	}
}

// Whoever holds a key chooses the plaintext.
func FuzzPlaintext(f *testing.F) {
	for _, seed := range []load{done, highstate, {"cmd": "_syndic_return", "load": []any{1, load{"jid": jid, "return": load{"a": load{}}}}}} {
		f.Add(must(msgpack.Marshal(seed)))
	}
	r := newRig(f)
	key := writeKey(f, r.dir, "web1")
	r.after(0, &report.SharedKey{Master: masterA, Key: key})
	f.Fuzz(func(t *testing.T, plain []byte) {
		request, publish := r.request(key, "web1", nil), r.publish(key, nil)
		request.Envelope = must(msgpack.Marshal(load{"load": key.Seal(plain, "")}))
		publish.Envelope, r.inOrder = request.Envelope, nil
		got := r.after(time.Millisecond, request, publish)
		if len(only[*report.Request](got)) != 1 || len(only[*report.Publish](got)) != 1 {
			t.Errorf("reported %+v", got)
		}
	})
}

// BenchmarkReturn is all that both keys add to a return of 1 KB, but for its span.
func BenchmarkReturn(b *testing.B) {
	const minions, batch = 5000, 500
	r := newRig(b)
	r.opts.InOrder, r.opts.Named = func(report.Event) {}, func(report.Event) {}
	r.Jobs = jobs.New(jobs.Options{Keys: jobs.Keys{SessionKeys: true}, Report: r.opts.Named})
	var requests []*report.Sealed
	for i := range minions {
		id := fmt.Sprintf("web%04d.example.org", i)
		key := writeKey(b, r.dir, id)
		for range 8 {
			requests = append(requests, r.request(key, id, load{
				"cmd": "_return", "id": id, "fun": "cmd.run", "fun_args": []string{"uptime"}, "success": true, "retcode": 0, "user": "root",
				"jid": fmt.Sprint(jid[:19], len(requests)%8), "return": make([]byte, 512), "tok": make([]byte, 256), "nonce": jid + jid[:12], "ts": 1 << 30,
			}))
		}
		r.after(0, requests[len(requests)-1])
	}
	b.SetBytes(int64(len(requests[0].Envelope)))
	b.ReportAllocs()
	before := cpuTime()
	for i := 0; b.Loop(); i++ {
		if i%len(requests) == 0 { // or every return would be a repeat
			r.Jobs = jobs.New(jobs.Options{Keys: jobs.Keys{SessionKeys: true}, Report: r.opts.Named})
		}
		if r.Report(requests[i%minions*8+i/minions%8]); i%batch == 0 {
			r.worker.round(r.now, false)
		}
	}
	b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
	r.wantCount("request", "skipped", 0)
	r.wantCount("request", "no_key", 0)
}

// cpuTime includes the garbage collector's.
func cpuTime() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return usage.Utime.Nano() + usage.Stime.Nano()
}
