package cli

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
	"github.com/saltweir/saltweir/internal/sim/standin"
)

// account is what a fake engine has to tell.
type account struct {
	mu        sync.Mutex
	summaries []engine.Summary
	sources   []engine.Source
	more      bool
	missed    int
}

func (a *account) add(s engine.Summary) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.Time = float64(time.Now().UnixMilli()) / 1000
	a.summaries = append(a.summaries, s)
}

func (a *account) catchUpWith(peer string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sources = []engine.Source{{Peer: peer, Connected: true, Behind: new(0.0)}}
}

func (a *account) lag(more bool, missed int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.more, a.missed = more, missed
}

func (a *account) answer(_ context.Context, q engine.Question) any {
	if q.Type != engine.AskPoll {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return engine.Poll{
		Now: float64(time.Now().UnixMilli()) / 1000, Sources: a.sources, More: a.more, Missed: a.missed,
		Summaries: a.summaries[q.After.Seq:], Cursor: engine.Cursor{Run: "1", Seq: uint64(len(a.summaries))},
	}
}

func TestDrainWaitsForTheStandbyAndThenForJobs(t *testing.T) {
	s := newStage(t)
	a, b := s.master(standin.Config{}), s.master(standin.Config{Address: netip.MustParseAddr("127.0.0.3")})
	keyFile, port := enginetest.KeyFile(t), s.port()
	var ofA, ofB account
	enginetest.Start(t, fmt.Sprint("127.0.0.2:", port), keyFile, enginetest.Script{Answer: ofA.answer})
	enginetest.Start(t, fmt.Sprint("127.0.0.3:", port), keyFile, enginetest.Script{Answer: ofB.answer})
	s.configure(fmt.Sprintf("  link: {port: %d, key_file: %s}\n", port, keyFile), a, b)
	s.start()
	s.join("web", 1)
	ofA.add(engine.Summary{Type: engine.JobSummary, JID: "17", Function: "state.apply", User: "ann", Target: "web*", TargetType: "glob", Minions: []string{"web-00000"}})
	s.awaitVerb("ann ran state.apply on web*", "events", "--type", "audit.*")
	s.awaitVerb("master "+b.name+" is up", "events")

	s.expect(1, "waiting, since "+b.name+" has not caught up", "drain", a.name, "--timeout", "1s")
	s.expect(1, "was not moved", "switch", b.name, "--timeout", "0")
	if masters := s.overview().Pools[0].Masters; !masters[0].Active || masters[0].Drained || masters[1].Switched {
		t.Fatalf("orders that were put off left %+v", masters)
	}

	s.process.signal(syscall.SIGKILL)
	s.process.exitCode()
	s.start()
	s.awaitVerb("web-00000  no return", "job", "17")
	if text := s.expect(0, "", "events", "--type", "audit.*"); strings.Count(text, "\n") != 1 {
		t.Errorf("after a restart the audit trail is\n%s", text)
	}
	ofB.catchUpWith(a.name)
	s.awaitVerb("The order stands", "drain", a.name, "--timeout", "0")
	if text := s.expect(3, "job 17 (state.apply, by ann) is still running on web-00000", "drain", a.name, "--timeout", "3s"); strings.Contains(text, "may be stopped") {
		t.Errorf("while a job runs:\n%s", text)
	}
	ofB.add(engine.Summary{Type: engine.ReturnSummary, JID: "17", ID: "web-00000", Success: true})
	s.expect(0, "none of its jobs is running, and it may be stopped", "drain", a.name)
	s.expect(0, "is enabled", "enable", a.name)
	s.expect(1, "has not caught up", "switch", a.name, "--timeout", "0")
	s.expect(0, "is active", "switch", a.name, "--force")

	ofA.add(engine.Summary{Type: engine.RunSummary, JID: "18", Function: "runner.state.orch", User: "ann"})
	s.awaitVerb("ann ran runner.state.orch", "events", "--type", "audit.*")
	s.expect(3, "waiting to move, since job 18 (runner.state.orch, by ann) is still running on the master", "drain", a.name, "--timeout", "2s")
	if !s.overview().Pools[0].Masters[0].Drained {
		t.Error("a runner has kept the master from being drained")
	}
	ofA.add(engine.Summary{Type: engine.RunEndSummary, JID: "18"})
	s.expect(0, "it may be stopped", "drain", a.name)

	ofA.lag(true, 0)
	s.awaitVerb("Not done yet: that master's engine has yet to tell", "drain", a.name, "--timeout", "0")
	ofA.lag(false, 1)
	s.expect(3, "cannot see all its jobs, since it has lost track", "drain", a.name)
	s.expect(3, `"done": false`, "drain", a.name, "--json")
	s.expect(0, "in that pool. saltweir cannot see all its jobs", "drain", a.name, "--pool", "default", "--force")
	a.stop()
	s.awaitVerb("master "+a.name+" is down", "events")
	s.expect(0, "cannot see all its jobs", "drain", a.name)
}
