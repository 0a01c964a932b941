package link

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/engine"
	"github.com/saltweir/saltweir/internal/salt/engine/enginetest"
	"github.com/saltweir/saltweir/report"
)

// heir returns a rig that has inherited from r, and is not yet running.
func (r *rig) heir() *rig {
	next := &rig{T: r.T, Links: New(nil), link: r.link}
	next.configure()
	next.Inherit(r.Handover())
	return next
}

func TestAnHeirGoesByTheLastWordUntilEachEngineAnswers(t *testing.T) {
	r := newRig(t)
	var stalled atomic.Bool
	answer := make(chan struct{})
	script := enginetest.Script{Answer: func(ctx context.Context, q engine.Question) any {
		if stalled.Load() && q.Type == engine.AskPoll {
			select {
			case <-answer:
			case <-ctx.Done():
			}
		}
		return nil
	}}
	first, second := r.engine(a, script), r.engine(b, script)
	first.Set(engine.Poll{RelaysWith: []string{b}})
	second.Set(engine.Poll{RelaysWith: []string{a}})
	r.start(a, b)
	r.until("a tunnel each way", func() bool {
		return r.relays(a, b) && len(first.Asked(engine.AskPull))+len(second.Asked(engine.AskPull)) == 2
	})

	next := r.heir()
	publish := &report.Publish{Master: b, Outcome: report.NoMinions}
	next.MarkRelayed(func(report.Event) {})(publish)
	if !next.Up(a) || !publish.Relayed || next.Resumed() {
		t.Errorf("before it runs: up %v, relayed %v, resumed %v", next.Up(a), publish.Relayed, next.Resumed())
	}
	stalled.Store(true)
	next.start(a, b)
	next.await("linked")
	if !next.Up(b) || next.Resumed() {
		t.Errorf("before any answer: up %v, resumed %v", next.Up(b), next.Resumed())
	}
	close(answer)
	next.until("it to resume", next.Resumed)
	if pulls := len(first.Asked(engine.AskPull)) + len(second.Asked(engine.AskPull)); pulls != 4 {
		t.Errorf("it has resumed with %d tunnels, want its own two beside the old ones", pulls)
	}

	first.Stop()
	last := next.heir()
	last.start(a, b)
	last.until("a lost engine to be given up", func() bool { return last.Resumed() && !last.Up(a) })
}

func TestAnHeirKnowsWhoseKeysTheMinionsHold(t *testing.T) {
	r := newRig(t)
	first, second := r.engine(a, enginetest.Script{}), r.engine(b, enginetest.Script{})
	const epoch = 1 << 30 // above any that the clock gives
	first.Set(engine.Poll{SharedKeys: &engine.SharedKeys{Generation: "one", Epoch: epoch + 1}})
	r.start(a, b)
	r.mu.Lock()
	r.status.Pools = slices.Clone(r.status.Pools)
	r.status.Pools[0].Policy = "failover"
	r.mu.Unlock()
	r.until("the standby to share keys", func() bool {
		if order := r.keys.order(b); order != nil {
			second.Set(engine.Poll{SharedKeys: &engine.SharedKeys{Generation: "one", Epoch: order.Epoch, SessionsBehind: new(0.0)}})
		} else {
			second.Set(engine.Poll{SharedKeys: &engine.SharedKeys{Generation: "one"}})
		}
		return r.SharesKeys(a, b)
	})
	next := r.heir()
	if !next.SharesKeys(a, b) {
		t.Error("a master that died during the handover would cost every minion an auth")
	}
	if was, is := fmt.Sprint(r.keys.order(a), r.keys.order(b)), fmt.Sprint(next.keys.order(a), next.keys.order(b)); was != is {
		t.Errorf("the engines are told %s by one process, and %s by the other", was, is)
	}
	unlinked := New(nil)
	if unlinked.Inherit(r.Handover()); unlinked.SharesKeys(a, b) {
		t.Error("a pool that has lost its link still shares keys")
	}
}

func TestAnHeirKnowsThatMinionsAreLanding(t *testing.T) {
	r := newRig(t)
	r.transport = config.TCP
	r.engine(a, enginetest.Script{})
	second := r.engine(b, enginetest.Script{})
	r.start(a, b)
	r.await("polled")
	r.list(b, a)
	r.awaitPoll(second, "a landing", func(q engine.Question) bool { return q.Role.Landing })
	next := r.heir()
	next.transport = config.TCP
	next.list(b, a)
	if l := next.landings["p"]; l == nil || !l.follow(next.status.Pools[0], l.began) {
		t.Errorf("the landing is %+v", l)
	}
}
