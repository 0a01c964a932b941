package link

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // these tests wait rather than work, so the number of cores is too low a default
	goleak.VerifyTestMain(m)
}

const a, b = "127.0.0.1:4506", "127.0.0.2:4506"

// rig runs the Links of one pool, and is their Observer and their log.
type rig struct {
	transport string
	*testing.T
	*Links
	link config.Link

	mu     sync.Mutex
	status report.Status
	heard  []string
	log    bytes.Buffer
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{T: t, Links: New(nil), link: config.Link{KeyFile: enginetest.KeyFile(t)}}
}

func (r *rig) engine(master string, script enginetest.Script) *enginetest.Engine {
	e := enginetest.Start(r, targetOf(master, r.link, 0).Address.String(), r.link.KeyFile, script)
	r.link.Port = e.Address.Port()
	return e
}

func (r *rig) configure() { r.Configure([]config.Pool{{Name: "p", Link: &r.link}}) }

// list makes these the pool's masters, and the first active.
func (r *rig) list(masters ...string) {
	pool := report.PoolStatus{Name: "p", Transport: r.transport, Subscribers: 7}
	for i, name := range masters {
		pool.Masters = append(pool.Masters, report.MasterStatus{Address: name, Active: i == 0})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = report.Status{Pools: []report.PoolStatus{pool}}
}

func (r *rig) start(masters ...string) {
	r.list(masters...)
	r.configure()
	var running sync.WaitGroup
	running.Go(func() {
		_ = r.Links.Run(r.Context(), Options{
			Status: func() report.Status { r.mu.Lock(); defer r.mu.Unlock(); return r.status },

			Observers: []engine.Observer{r}, Log: slog.New(slog.NewTextHandler(r, nil)),
		})
	})
	r.Cleanup(running.Wait)
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) hear(words ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard = append(r.heard, strings.TrimSpace(fmt.Sprintln(words...)))
}

func (r *rig) Linked(m string, h engine.Hello, _ time.Time) { r.hear(m, "linked", h.Run) }
func (r *rig) Polled(m string, p engine.Poll, _ time.Time)  { r.hear(m, "polled", p.Cursor.Seq) }
func (r *rig) Unlinked(m string, err error, _ time.Time)    { r.hear(m, "unlinked", err) }
func (r *rig) Removed(m string)                             { r.hear(m, "removed") }

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.Fatalf("timed out waiting for %s; heard %q", what, r.heard)
		}
	}
}

// await waits for the Observer to hear something, and forgets all up to that.
func (r *rig) await(text string) {
	r.Helper()
	r.until(text, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		i := slices.IndexFunc(r.heard, func(s string) bool { return strings.HasPrefix(s, a) && strings.Contains(s, text) })
		r.heard = r.heard[i+1:]
		return i >= 0
	})
}

func (r *rig) awaitPoll(e *enginetest.Engine, what string, match func(engine.Question) bool) {
	r.Helper()
	r.until(what, func() bool { return slices.ContainsFunc(e.Asked(engine.AskPoll), match) })
}

func TestALinkOutlastsItsEngineAndEndsWithItsMaster(t *testing.T) {
	r := newRig(t)
	first := r.engine(a, enginetest.Script{Hello: engine.Hello{Run: "one"}})
	first.Set(engine.Poll{Cursor: engine.Cursor{Run: "one", Seq: 5}})
	r.start(a)
	r.await("linked one")
	r.await("polled 5")
	if after := first.Asked(engine.AskPoll)[0].After; after.Run != "" || !r.Up(a) {
		t.Errorf("the first poll is after %+v; up: %v", after, r.Up(a))
	}

	first.Stop()
	for range 3 {
		r.await("refused")
	}
	r.mu.Lock()
	if log := r.log.String(); strings.Count(log, "refused") != 1 || r.Up(a) {
		t.Errorf("up: %v; log:\n%s", r.Up(a), log)
	}
	r.mu.Unlock()
	second := r.engine(a, enginetest.Script{})
	r.await("polled 0")
	if after := second.Asked(engine.AskPoll)[0].After; after.Seq != 5 {
		t.Errorf("a redial asks for all after %+v", after)
	}

	r.link.KeyFile = enginetest.KeyFile(t)
	r.configure()
	r.await("none of the link keys")
	r.list()
	r.await("removed")
	r.list(a)
	r.await("unlinked")
	r.Configure(nil)
	r.await("removed")
}

func TestAnEngineIsToldItsRoleAndWhoWasServed(t *testing.T) {
	r := newRig(t)
	first, second := r.engine(a, enginetest.Script{}), r.engine(b, enginetest.Script{})
	r.start(a, b)
	is := func(active bool) func(engine.Question) bool {
		return func(q engine.Question) bool {
			return *q.Role == engine.Role{Active: active, Minions: 7, Relays: true, Serves: active, Servers: 1}
		}
	}
	r.awaitPoll(first, "a to be active", is(true))
	r.awaitPoll(second, "b to stand by", is(false))
	r.list(b, a)
	r.awaitPoll(first, "a to stand by", is(false))
	r.awaitPoll(second, "b to be active", is(true))

	for _, e := range []report.Event{
		&report.Request{Master: a, MinionID: "signs in", Kind: report.KindSignIn, Outcome: report.Accepted},
		&report.Request{Master: a, MinionID: "refused", Kind: report.KindEncrypted, Outcome: report.BadLoad},
		&report.Request{Master: a, Kind: report.KindEncrypted, Outcome: report.OK},
		&report.Request{Master: b, MinionID: "elsewhere", Kind: report.KindEncrypted, Outcome: report.OK},
		&report.Request{Master: a, MinionID: "live", Kind: report.KindEncrypted, Outcome: report.OK},
		&report.KeptRequest{Master: a, MinionID: "kept", Outcome: report.KeptDelivered},
	} {
		r.Report(e)
	}
	r.awaitPoll(first, "the last id", func(q engine.Question) bool { return slices.Contains(q.Touched, "kept") })
	var touched []string
	for _, q := range first.Asked(engine.AskPoll) {
		touched = append(touched, q.Touched...)
	}
	if slices.Sort(touched); !slices.Equal(touched, []string{"kept", "live"}) {
		t.Errorf("touched: %q", touched)
	}
}

func TestASilentEngineIsLeftAndHoldsUpNoReport(t *testing.T) {
	r := newRig(t)
	r.silence = time.Second
	var frozen atomic.Bool
	e := r.engine(a, enginetest.Script{Answer: func(ctx context.Context, _ engine.Question) any {
		if frozen.Load() {
			<-ctx.Done()
		}
		return nil
	}})
	r.start(a)
	r.await("polled")
	frozen.Store(true)
	r.await("did not answer")
	for i := range 2 * maxTouched {
		r.Report(&report.Request{Master: a, MinionID: fmt.Sprint(i), Kind: report.KindEncrypted, Outcome: report.OK})
	}
	frozen.Store(false)
	r.awaitPoll(e, "a bounded set of ids", func(q engine.Question) bool { return len(q.Touched) == maxTouched })
}

func TestTunnelsRunEachWayWhileBothLinksAreUp(t *testing.T) {
	r := newRig(t)
	var open, pulls atomic.Int32
	var refusing atomic.Bool
	script := func(self string) enginetest.Script {
		return enginetest.Script{
			Answer: func(_ context.Context, q engine.Question) any {
				if self == b && q.Type == engine.AskPoll && refusing.Load() {
					return map[string]string{"error": "no"}
				}
				return nil
			},
			Tunnel: func(q engine.Question, stream io.ReadWriter) {
				open.Add(1)
				defer open.Add(-1)
				var end, name string
				fmt.Fprintln(stream, q.Type, self)
				if _, err := fmt.Fscanln(stream, &end, &name); err != nil {
					return
				}
				if end == q.Type || name != q.Peer {
					t.Errorf("%s was told to %s with %s, and met %s told to %s", self, q.Type, q.Peer, name, end)
				}
				if q.Type == engine.AskPull && pulls.Add(1) <= 2 {
					return
				}
				_, _ = io.Copy(io.Discard, stream)
			},
		}
	}
	first, second := r.engine(a, script(a)), r.engine(b, script(b))
	r.start(a, b)
	r.until("two tunnels to end, and to be reopened", func() bool {
		return len(first.Asked(engine.AskPull))+len(second.Asked(engine.AskPull)) >= 4 && open.Load() == 4
	})
	refusing.Store(true)
	r.until("the tunnels to close", func() bool { return open.Load() == 0 })
	refusing.Store(false)
	r.until("them to open again", func() bool { return open.Load() == 4 })
}

func TestPlan(t *testing.T) {
	// A master is a digit, followed by * if it is active or ? if it has no verdict. A pool that begins with L is a lane.
	for pools, want := range map[string]string{
		"1 2* 3":        "1 2* 3; 12 13 21 23 31 32",
		"1* 2*":         "1* 2; 12 21",
		"1* 2 | 2* 1":   "1* 2; 12 21",
		"1* 2 | 3* 2":   "1* 2 3*; 12 21 23 32",
		"1? 2":          "1? 2?; 12 21",
		"1 2":           "1 2; 12 21",
		"1* | 2* | 3 4": "1* 2*; ",
		"L1* | L2*":     "1* 2; 12 21",
		"L1 | L2*":      "1 2*; 12 21",
		"L1? | L2*":     "1? 2?; 12 21",
		"L1* | 2* | L3": "1* 2*; ",
	} {
		var status report.Status
		for i, masters := range strings.Split(pools, "|") {
			pool := report.PoolStatus{Name: fmt.Sprint(i)}
			masters, lane := strings.CutPrefix(strings.TrimSpace(masters), "L")
			pool.LinkGroup = map[bool]string{true: "key"}[lane]
			for m := range strings.FieldsSeq(masters) {
				pool.Masters = append(pool.Masters, report.MasterStatus{Address: m[:1], Active: m[1:] == "*", State: map[string]report.State{"?": report.Unknown}[m[1:]]})
			}
			status.Pools = append(status.Pools, pool)
		}
		p := makePlan(map[string]config.Link{"0": {}, "1": {}}, status, nil, 0)
		var masters, pairs []string
		for _, name := range slices.Sorted(maps.Keys(p.masters)) {
			masters = append(masters, name+map[bool]string{true: "*"}[p.masters[name].role.Active]+map[bool]string{false: "?"}[p.masters[name].decided])
		}
		for pair := range p.pairs {
			pairs = append(pairs, pair.puller+pair.server)
		}
		slices.Sort(pairs)
		if got := strings.Join(masters, " ") + "; " + strings.Join(pairs, " "); got != want {
			t.Errorf("%s: got %q, want %q", pools, got, want)
		}
	}
}

func TestKeptRequestsAreAskedAbout(t *testing.T) {
	r := newRig(t)
	script := enginetest.Script{Answer: func(_ context.Context, q engine.Question) any {
		if q.Type == engine.AskKept {
			return engine.Kept{Repeat: string(q.Envelope) == "old", Later: string(q.Envelope) == "fired"}
		}
		return nil
	}}
	e := r.engine(a, script)
	repeats := func(pool string, body []byte) bool { repeat, _ := r.Repeats(t.Context(), pool, a, body); return repeat }
	if r.configure(); repeats("p", []byte("old")) {
		t.Error("an engine whose link is down is asked")
	}
	r.start(a)
	r.await("polled")
	if _, later := r.Repeats(t.Context(), "p", a, []byte("fired")); !later {
		t.Error("later is not passed on")
	}
	if !repeats("p", []byte("old")) || repeats("p", []byte("new")) || repeats("unlinked", nil) || repeats("p", make([]byte, maxKept+1)) {
		t.Error("only the first is a repeat")
	}
	if hellos, asked := len(e.Asked(engine.AskHello)), len(e.Asked(engine.AskKept)); hellos != 2 || asked != 3 {
		t.Errorf("%d questions on %d connections", asked, hellos)
	}
	e.Stop()
	e = r.engine(a, script)
	r.until("an engine that has restarted to be asked", func() bool { return repeats("p", []byte("old")) })
	if e.Stop(); repeats("p", []byte("old")) {
		t.Error("a dead engine has an opinion")
	}
}

func TestAnEngineSpeaksForOneMaster(t *testing.T) {
	const neighbour = "127.0.0.1:5506"
	r := newRig(t)
	r.engine(a, enginetest.Script{Hello: engine.Hello{Run: "one", RetPort: 5506}})
	r.start(a)
	r.await("polled") // its port may be forwarded
	r.list(a, neighbour)
	r.await("already linked as that of " + neighbour)
	r.until("the engine's own master to have it", func() bool { return r.Up(neighbour) && !r.Up(a) })
	r.list(a)
	r.await("polled")
}

func TestBudget(t *testing.T) {
	now := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		took    time.Duration
		answers int
		failed  bool
		rest    time.Duration
	}{
		"quick":         {fairAnswer, 10_000, false, 0},
		"slow at times": {500 * time.Millisecond, 3, false, 0},
		"always slow":   {50 * time.Millisecond, 50, false, slowRest},
		"refusing":      {time.Millisecond, 1, true, failedRest},
		"frozen":        {keptTimeout, 1, true, slowRest},
	} {
		spent := budget{rest: now}
		for range c.answers {
			spent.spend(c.took, c.failed, now)
		}
		if got := spent.rest.Sub(now); got != c.rest {
			t.Errorf("%s: it rests for %s, want %s", name, got, c.rest)
		}
	}
}
