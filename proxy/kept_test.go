package proxy

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/report"
)

// chunk is a reply of the size of a piece of a file.
var chunk = encode(strings.Repeat("x", 1<<20+96))

func (r *rig) awaitKept(outcome report.KeptOutcome) *report.KeptRequest {
	r.Helper()
	return awaitReport(r, func(e *report.KeptRequest) bool { return e.Outcome == outcome })
}

func (r *rig) signInAt(m *scriptedMaster, id string) {
	r.Helper()
	r.exchange(m, signIn(id), accepted("key", publishPort))
}

// giveUp sends a request, and closes its connection once the proxy has it.
func (r *rig) giveUp(request []byte) {
	r.Helper()
	ended := func() int { return len(reported[*report.Request](r, nil)) }
	before := ended()
	p := r.ask(request)
	p.Abort(net.ErrClosed)
	r.until("the request to be abandoned", func() bool { return ended() > before })
}

func (r *rig) awaitNothingKept() {
	r.Helper()
	r.until("nothing to be kept", func() bool { return r.proxy.Status().KeptBytes == 0 })
}

func TestAbandonedRequestsFollowLiveOnesInTheirMinionsOrder(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m).MaxInFlight = 1
		r.start()
		r.signInAt(m, "web")
		m.mute.Store(true) // so that no echo frees the slot
		r.ask(encrypted("db", "stalls"))
		stalled := m.next()
		for i := range 3 {
			r.giveUp(encrypted("web", fmt.Sprint("return ", i)))
		}
		r.giveUp(signIn("web"))
		live := r.ask(encrypted("db", "live"))
		r.until("the live one to queue", func() bool { return r.statusOf(m).Queued == 1 })
		want(r, "kept", r.statusOf(m).Kept, 3)

		stalled.reply(ciphertext(""))
		m.expect(encrypted("db", "live")).reply(ciphertext("done"))
		live.expect(ciphertext("done"))
		for i := range 3 {
			m.expect(encrypted("web", fmt.Sprint("return ", i))).reply(ciphertext(""))
		}
		r.awaitNothingKept()
		want(r, "delivered", len(reported(r, func(e *report.KeptRequest) bool { return e.Outcome == report.KeptDelivered })), 3)
		r.requester(origin{}).roundTrip(m)
	})
}

func TestADrainedMasterIsNotIdleWhileRequestsAreKeptForIt(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b).MaxInFlight = 1
	r.start()
	r.signInAt(a, "web")
	a.mute.Store(true)
	r.ask(encrypted("db", "stalls"))
	stalled := a.next()
	r.giveUp(encrypted("web", "return"))
	if err := r.proxy.Drain(r.config.Pools[0].Name, r.statusOf(a).Address, true); err != nil {
		t.Fatal(err)
	}
	stalled.reply(ciphertext(""))
	kept := a.expect(encrypted("web", "return"))
	r.until("the pool to move", func() bool { return r.statusOf(b).Active })
	for began := time.Now(); time.Since(began) < 3*time.Second; time.Sleep(100 * time.Millisecond) {
		if r.statusOf(a).Idle {
			t.Fatal("it is idle before it has answered a kept request")
		}
	}
	kept.reply(ciphertext(""))
	r.until("it to be idle", func() bool { return r.statusOf(a).Idle })
}

// jobCache is a Link whose engine finds that every request is a repeat, once it has a return.
type jobCache struct {
	noLink
	has   atomic.Bool
	asked atomic.Int32
}

func (c *jobCache) Repeats(context.Context, string, string, []byte) (repeat, later bool) {
	c.asked.Add(1)
	return c.has.Load(), false
}

func TestACopyOfAReturnIsJudgedOnlyOnceTheFirstIsDelivered(t *testing.T) {
	r, cache := newRig(t, config.ZeroMQ), &jobCache{}
	m := r.master()
	r.pool(m).MaxInFlight, r.link = 1, cache
	r.start()
	r.signInAt(m, "web")
	m.mute.Store(true)
	r.ask(encrypted("db", "stalls"))
	stalled := m.next()
	for i := range 3 {
		r.giveUp(encrypted("web", fmt.Sprint("try ", i)))
	}
	// With slots to spare, only the spool's own order holds the copies back.
	r.config.Pools[0].MaxInFlight = 16
	if _, err := r.proxy.Reload(r.config); err != nil {
		t.Fatal(err)
	}
	stalled.reply(ciphertext(""))
	first := m.expect(encrypted("web", "try 0"))
	r.requester(origin{}).roundTrip(m)
	want(r, "questions while the first is on its way", cache.asked.Load(), 1)
	cache.has.Store(true)
	first.reply(ciphertext(""))
	r.awaitNothingKept()
	want(r, "repeats", len(reported(r, func(e *report.KeptRequest) bool { return e.Outcome == report.KeptRepeat })), 2)
	r.requester(origin{}).roundTrip(m)
}

// hesitant is a Link whose engine for one master never answers, and whose other says "later" once.
type hesitant struct {
	noLink
	frozen         string
	stuck, delayed atomic.Bool
}

func (h *hesitant) Repeats(ctx context.Context, _, master string, _ []byte) (repeat, later bool) {
	if master == h.frozen {
		h.stuck.Store(true)
		<-ctx.Done()
		return false, false
	}
	return false, !h.delayed.Swap(true)
}

func TestAFrozenEngineHoldsUpNoOtherMastersKeptRequests(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	link := &hesitant{frozen: a.name()}
	r.pool(a, b).MaxInFlight, r.link = 1, link
	r.start()
	keep := func(m *scriptedMaster, id string) {
		r.signInAt(m, id)
		m.mute.Store(true)
		r.ask(encrypted(id, "stalls"))
		stalled := m.next()
		r.giveUp(encrypted(id, "return"))
		stalled.reply(ciphertext(""))
		m.mute.Store(false)
	}
	keep(a, "web")
	r.until("its engine to be asked", link.stuck.Load)
	a.kill()
	r.awaitActive(b)
	keep(b, "db")
	b.expect(encrypted("db", "return")).reply(ciphertext(""))
	want(r, "delivered", r.awaitKept(report.KeptDelivered).MinionID, "db")
}

func TestEveryMinionHasOneKeptRequestDeliveredBeforeAnyHasTwo(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m).MaxInFlight = 1
	r.start()
	const minions, tries = 6, 3
	for i := range minions {
		r.signInAt(m, fmt.Sprint(i))
	}
	m.mute.Store(true) // so that no echo frees the slot
	r.ask(encrypted("db", "stalls"))
	stalled := m.next()
	for i := range minions * tries {
		r.giveUp(encrypted(fmt.Sprint(i%minions), "return"))
	}
	r.until("all to be kept", func() bool { return r.statusOf(m).Kept == minions*tries })
	stalled.reply(ciphertext(""))
	for i := range minions * tries {
		m.expect(encrypted(fmt.Sprint(i%minions), "return")).reply(ciphertext(""))
	}
}

func TestKeptRequestOutlastsEveryMasterSaltweirAndItsFolderAndGoesToItsOwnMaster(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, b := r.master(), r.master()
		r.pool(a, b)
		r.keptDir = filepath.Join(r.TempDir(), "kept")
		r.start()
		r.signInAt(a, "web")
		inFlight, held := encrypted("web", "in flight"), encrypted("web", "held")
		r.giveUp(inFlight)
		a.expect(inFlight)
		b.kill()
		a.kill()
		r.awaitDown(a)
		r.awaitDown(b)
		r.giveUp(held)
		saved := func() bool { files, _ := os.ReadDir(r.keptDir); return len(files) == 2 }
		r.until("both to be saved", saved)
		r.must(os.Rename(r.keptDir, r.keptDir+".deleted"))
		r.until("both to be saved anew", saved)
		r.stop()
		r.must(os.WriteFile(filepath.Join(r.keptDir, "77"), []byte("\x87\xa4pool"), 0o600))

		b.start(retPort, publishPort)
		r.launch()
		r.awaitActive(b)
		r.requester(origin{}).roundTrip(b)
		a.start(retPort, publishPort)
		a.expect(inFlight).reply(ciphertext(""))
		a.expect(held).reply(envelope.BadLoad)
		want(r, "whose was refused", r.awaitKept(report.KeptRefused).MinionID, "web")
		r.until("their files to go", func() bool { files, _ := os.ReadDir(r.keptDir); return len(files) <= 1 })
	})
}

func TestMinionOfTheLastRunHasItsRequestsKept(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m, source := r.deadMaster(), newAddress()
	r.memory.Accepted = map[string]report.Acceptance{"web": {Pool: r.pool(m).Name, Master: m.name(), Address: source, Version: 3}}
	r.launch()
	r.giveUp(encrypted("web", "from elsewhere"))
	r.awaitKept(report.KeptUnknownMinion)
	r.requester(origin{source: source}).ask(encrypted("web", "return")).Abort(net.ErrClosed)
	r.awaitKept(report.KeptStored)
	m.start(retPort, publishPort)
	m.expect(encrypted("web", "return"))
}

func TestKeptRequestFindsItsMasterAtANewAddress(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	old, stranger, renumbered := r.master(), r.master(), r.master()
	r.pool(old, stranger)
	move := r.serveName(old.address)
	r.start()
	r.signInAt(old, "web")
	request := encrypted("web", "return")
	r.giveUp(request)
	old.kill()
	move(newAddress())
	stranger.expect(request).reply(envelope.BadLoad)
	move(renumbered.address)
	renumbered.expect(request).reply(ciphertext(""))
	r.awaitKept(report.KeptDelivered)
	r.requester(origin{}).roundTrip(stranger)
}

func TestRequestThatWasToldBadLoadIsKeptUnlessItsMinionResendsIt(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	minions := map[string]peer{}
	for _, id := range []string{"resends", "silent", "another"} {
		r.signInAt(a, id)
		minions[id] = r.ask(encrypted(id, "under a"))
		a.next()
	}
	a.kill()
	for _, p := range minions {
		p.expect(envelope.BadLoad)
	}
	r.signInAt(b, "resends")
	minions["resends"].exchange(b, encrypted("resends", "under b"), ciphertext(""))
	// With no sign-in, this is not what it was told to resend, whatever its length.
	minions["another"].exchange(b, encrypted("another", "another"), ciphertext(""))

	a.start(retPort, publishPort)
	got := map[string]bool{}
	for range 2 {
		request := a.next()
		got[pack.Value(request.body).Get("id").Text()] = true
		request.reply(ciphertext(""))
	}
	want(r, "whose arrived", fmt.Sprint(got), "map[another:true silent:true]")
	r.awaitNothingKept()
}

// The minion has moved on twice by the time that it is told, and has long given its return up.
func TestLateBadLoadOnTCPKeepsTheRequestForItsOwnMaster(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b, c := r.master(), r.master(), r.master()
	r.pool(a, b, c)
	r.start()
	r.signInAt(a, "web")
	givenUp := encrypted("web", "return 1")
	minion := r.ask(givenUp)
	a.next()
	a.kill()
	r.awaitActive(b)
	r.signInAt(b, "web")
	b.kill()
	r.awaitActive(c)
	r.signInAt(c, "web")
	minion.expect(envelope.BadLoad)
	r.signInAt(c, "web")
	minion.exchange(c, encrypted("web", "return 2"), ciphertext(""))

	a.start(retPort, publishPort)
	a.expect(givenUp).reply(ciphertext(""))
	r.awaitKept(report.KeptDelivered)
}

func TestTransferFailsRatherThanGoOnWithAnotherMaster(t *testing.T) {
	eachButWS(t, func(r *rig) {
		a, b := r.master(), r.master()
		r.pool(a, b)
		r.start()
		piece := encrypted("push", strings.Repeat("x", 256<<10+600))
		download, push, large := r.requester(origin{}), r.requester(origin{}), r.requester(origin{})
		download.exchange(a, encrypted("download", ""), chunk)
		push.exchange(a, piece, ciphertext(""))
		large.roundTrip(a)
		large.exchange(a, piece, ciphertext("a return of that size"))
		a.kill()
		r.awaitActive(b)

		for id, p := range map[string]peer{"download": download, "push": push} {
			for range 3 {
				if _, reply, err := p.ask(encrypted(id, "next")).receive(); err != nil || len(pack.Value(reply).Text()) < 32 {
					r.Fatalf("%s got %q, %v", id, reply, err)
				}
			}
			cut := awaitReport(r, func(e *report.TransferCut) bool { return e.MinionID == id })
			want(r, "upload", cut.Upload && cut.Master == a.name(), id == "push")
			p.roundTrip(b)
		}
		large.roundTrip(b)
	})
}
