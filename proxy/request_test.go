package proxy

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
	"github.com/saltweir/saltweir/report"
)

func TestReplyReachesOnlyItsAsker(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m).MaxInFlight = 64
		r.start()
		for seed := range uint64(5) {
			random := rand.New(rand.NewPCG(seed, 0))
			var peers []peer
			var got []received
			for i := range 40 {
				peers = append(peers, r.ask(encrypted(fmt.Sprint("minion", i), strings.Repeat("x", random.IntN(200_000)))))
				got = append(got, m.next())
			}
			gone := random.Perm(len(peers))[:10]
			for _, i := range gone {
				peers[i].Abort(context.Canceled)
			}
			for _, i := range random.Perm(len(got)) {
				id, _ := pack.Value(got[i].body).Get("id").Bytes()
				got[i].reply(ciphertext(string(id)))
			}
			for i, p := range peers {
				if !slices.Contains(gone, i) {
					p.expect(ciphertext(fmt.Sprint("minion", i)))
				}
			}
			r.until("every slot to be free", func() bool { return r.statusOf(m).InFlight == 0 })
		}
		r.until("one report for each request", func() bool { return len(reported[*report.Request](r, nil)) == 200 })
	})
}

func TestTCPRequestsOfOneConnectionAreAnsweredOutOfOrder(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.master()
	r.pool(m)
	r.start()
	p := r.requester(origin{})
	slow, quick := encrypted("web", "slow"), encrypted("web", "quick")
	p.write(encode(fields{"mid": "first"}), slow)
	first := m.expect(slow)
	p.write(encode(fields{"mid": "second"}), quick)
	for _, answer := range []struct {
		to  received
		mid string
	}{{m.expect(quick), "second"}, {first, "first"}} {
		answer.to.reply(ciphertext(answer.mid))
		head, body, err := p.receive()
		if err != nil || !pack.Value(head).Get("mid").Is(answer.mid) || !bytes.Equal(body, ciphertext(answer.mid)) {
			t.Fatalf("got %q under %q (%v), want the reply to %s", body, head, err, answer.mid)
		}
	}
}

func TestReturnOf100MBPassesUnchanged(t *testing.T) {
	large := sync.OnceValue(func() []byte {
		load := make([]byte, 100<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(load)
		return encrypted("web", string(load))
	})
	eachButWS(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.start()
		request := large()
		p := r.ask(request)
		m.expect(request).reply(request)
		p.expect(request)
	})
}

func TestRequestOfAStrangerThatHasGoneNeverReachesTheMaster(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m).MaxInFlight = 1
		r.start()
		m.mute.Store(true) // so that no echo frees the slot
		r.ask(encrypted("first", ""))
		first := m.next()
		impatient := r.ask(encrypted("impatient", ""))
		r.until("the request to queue", func() bool { return r.statusOf(m).Queued == 1 })
		impatient.Abort(context.Canceled)
		want(r, "sends", r.awaitOutcome(report.Abandoned).Sends, 0)
		r.awaitKept(report.KeptUnknownMinion)
		first.reply(ciphertext(""))
		r.requester(origin{}).roundTrip(m)
	})
}

func TestLostReplyCostsNoSlotForGood(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m).MaxInFlight = 1
		r.start()
		waiting := r.ask(encrypted("slow", ""))
		slow := m.next()
		r.requester(origin{}).roundTrip(m)
		slow.reply(ciphertext("late"))
		waiting.expect(ciphertext("late"))
	})
}

func TestRequestsInFlightWhenTheMasterDies(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, b := r.master(), r.master()
		r.pool(a, b)
		r.start()
		request := signIn("web")
		signingIn, returning := r.ask(request), r.ask(encrypted("db", "return"))
		a.next()
		a.next()
		a.kill()

		returning.expect(envelope.BadLoad)
		b.expect(request).reply(accepted("", publishPort))
		signingIn.expect(accepted("", publishPort))
		returning.roundTrip(b)

		want(r, "the lost request's master", r.awaitOutcome(report.MasterLost).Master, a.name())
		done := r.awaitOutcome(report.Accepted)
		want(r, "the sign-in's master", done.Master, b.name())
		want(r, "the sign-in was sent again", done.Sends >= 2, true)
		move := awaitReport[*report.Move](r, nil)
		if move.From != a.name() || move.To != b.name() || move.Planned || !strings.Contains(move.Reason, "port") {
			r.Fatalf("move: %+v", move)
		}
	})
}

func TestOutageHoldsOnlyWhatSomeoneWaitsFor(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.deadMaster()
		r.pool(m)
		r.launch()
		request := signIn("patient")
		patient := r.ask(request)
		for range 20 {
			r.ask(signIn("impatient")).Abort(context.Canceled)
		}
		r.until("the retries to be dropped", func() bool {
			return r.status().RequestConnections == 1 && r.status().HeldRequests == 1 && len(reported[*report.Request](r, nil)) == 20
		})
		want(r, "ready", r.proxy.Status().Ready(), false)
		m.start(retPort, publishPort)
		m.expect(request).reply(accepted("", publishPort))
		patient.expect(accepted("", publishPort))
		patient.roundTrip(m)
	})
}

func TestHeldRequestIsDroppedAtItsAge(t *testing.T) {
	eachButWS(t, func(r *rig) {
		r.pool(r.deadMaster())
		r.config.Admission.Hold = time.Millisecond
		r.launch()
		r.ask(signIn("web"))
		want(r, "why", r.awaitOutcome(report.Abandoned).Detail, "no master was live for 1ms")
	})
}

// A tcp minion that gives up on a request keeps its connection open.
func TestTCPRetryReplacesASignInButNeverAnEncryptedRequest(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.deadMaster()
	r.pool(m)
	r.launch()
	first, second := encrypted("web", "return 1"), encrypted("web", "return 2")
	p := r.ask(first).ask(signIn("web"))
	r.until("both to be held", func() bool { return r.status().HeldRequests == 2 })
	time.Sleep(5100 * time.Millisecond) // as long as a stock minion waits
	p.ask(second).ask(signIn("web"))
	want(r, "what was dropped", r.awaitOutcome(report.Abandoned).Kind, report.KindSignIn)
	want(r, "held", r.status().HeldRequests, 3)
	m.start(retPort, publishPort)
	got := [][]byte{m.next().body, m.next().body, m.next().body}
	for _, request := range [][]byte{first, second, signIn("web")} {
		want(r, fmt.Sprintf("%q arrived", request), slices.ContainsFunc(got, func(b []byte) bool { return bytes.Equal(b, request) }), true)
	}
}

func TestPlannedMoveLeavesOnlyATransferWithItsMaster(t *testing.T) {
	eachButWS(t, func(r *rig) {
		a, b := r.deadMaster(), r.master()
		r.pool(a, b).FailbackAfter = time.Nanosecond
		r.launch()
		r.awaitActive(b)
		download, idle := r.requester(origin{}), r.requester(origin{})
		download.exchange(b, encrypted("web", "first"), chunk)
		idle.roundTrip(b)
		a.start(retPort, publishPort)
		r.awaitActive(a)
		want(r, "planned", awaitReport[*report.Move](r, nil).Planned, true)
		r.requester(origin{}).roundTrip(a)
		r.until("the old master to be idle", func() bool { return r.statusOf(b).Idle })
		time.Sleep(2 * time.Second) // for the returns of its last jobs

		download.exchange(b, encrypted("web", "second"), chunk)
		download.exchange(a, signIn("web"), accepted("", publishPort))
		download.exchange(b, encrypted("web", "last"), ciphertext("the rest"))
		download.roundTrip(a)
		idle.exchange(a, encrypted("web", "beacon"), envelope.BadLoad)
		want(r, "invented replies", len(reported(r, func(e *report.Request) bool { return e.Outcome == report.MasterLost })), 0)
	})
}

func TestPlannedMoveWaitsForASignIn(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.deadMaster(), r.master()
	r.pool(a, b).FailbackAfter = time.Nanosecond
	r.launch()
	r.awaitActive(b)
	b.mute.Store(true) // so that no echo frees the slot
	r.ask(signIn("web"))
	underWay := b.next()
	a.start(retPort, publishPort)
	r.until("the move to be planned", func() bool { return r.status().Moving })
	want(r, "the old master is active", r.statusOf(b).Active, true)
	underWay.reply(accepted("", publishPort))
	r.awaitActive(a)
}

func TestShutdownLetsARequestFinish(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.config.ShutdownTimeout = patience
		r.start()
		p := r.ask(encrypted("web", ""))
		request := m.next()
		go r.stop()
		r.until("the port to close", func() bool { return !r.accepts(retPort) })
		request.reply(ciphertext("done"))
		p.expect(ciphertext("done"))
		p.expectClose()
	})
}

func TestAskIsNoRequest(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, b := r.master(), r.master()
		r.pool(a, b)
		r.start()
		go func() { (<-b.requests).reply(accepted("", 4605)) }()
		answer, err := r.proxy.Ask(r.Context(), "a", b.name(), signIn("web"))
		if err != nil || answer.Outcome != report.Accepted || answer.PublishPort != 4605 || answer.SignatureDigest == "" {
			r.Fatalf("got %+v, %v", answer, err)
		}
		want(r, "requests reported", len(reported[*report.Request](r, nil)), 0)
		want(r, "wrong port", strings.Contains(r.statusOf(b).WrongPublishPort, "4605"), true)

		go func() { (<-b.requests).reply(encode(fields{"load": encode(fields{"pub_key": "of protocol 2"})})) }()
		answer, _ = r.proxy.Ask(r.Context(), "a", b.name(), signIn("web"))
		want(r, "the outcome with no session key", answer.Outcome, report.Error)

		ended, cancel := context.WithCancel(r.Context())
		cancel()
		if _, err := r.proxy.Ask(ended, "a", a.name(), signIn("web")); err == nil {
			r.Fatal("asked after the context had ended")
		}
		r.requester(origin{}).roundTrip(a)
	})
}

func TestShutdownEndsUnderSteadyLoad(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.config.ShutdownTimeout = time.Hour
		r.start()
		// The master always has one request in hand, as long as more come.
		minions := []peer{r.ask(encrypted("web", "")), r.requester(origin{})}
		inHand := m.next()
		stopped := make(chan struct{})
		go func() { r.stop(); close(stopped) }()
		for turn, deadline := 1, time.Now().Add(patience); time.Now().Before(deadline); turn = 1 - turn {
			minions[turn].ask(encrypted("web", ""))
			var next received
			r.until("the request to be sent or held", func() bool {
				select {
				case next = <-m.requests:
				default:
				}
				return next.body != nil || r.status().HeldRequests > 0
			})
			inHand.reply(ciphertext("done"))
			minions[1-turn].expect(ciphertext("done"))
			if inHand = next; next.body == nil {
				<-stopped
				return
			}
		}
		inHand.reply(ciphertext("done"))
		r.Fatal("it went on sending requests")
	})
}

func TestOversizedReplyCostsOnlyItsOwnRequest(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.config.Limits.MessageSize = 1 << 20
		r.start()
		greedy := r.ask(encrypted("greedy", ""))
		large := m.next()
		bystander := r.ask(encrypted("web", ""))
		small := m.next()
		large.reply(encode(strings.Repeat("x", 2<<20)))
		if _, reply, err := greedy.receive(); err != nil || !strings.Contains(pack.Value(reply).Get("error").Text(), "limits.message_size") {
			r.Fatalf("got %.200q, %v", reply, err)
		}
		small.reply(ciphertext("small"))
		bystander.expect(ciphertext("small"))
		r.awaitRefusal(report.CauseMessageSize)
	})
}

// Replies that come together are written together, but one that is whole never waits for the rest of the next.
func TestReplyDoesNotWaitForTheRestOfTheNext(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m)
	r.start()
	minion := r.ask(encrypted("web1", ""))
	got, answer := m.next(), ciphertext("answer")
	got.over.Send(got.route, zmtp.AppendFrame(nil, answer, false), got.route[:1])
	minion.expect(answer)
}

// The memory of a large reply is used again, which must wait until a slow minion has it all.
func TestLargeRepliesDoNotOverwriteEachOther(t *testing.T) {
	eachTransport(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.start()
		piece := func(n int) []byte { return encode(bytes.Repeat([]byte{byte(n)}, 1<<20)) }
		slow, quick := r.requester(origin{}), r.requester(origin{})
		const rounds = 6 // more than the system buffers for the slow one
		for i := range rounds {
			slow.ask(encrypted("slow", strings.Repeat("x", i)))
			m.next().reply(piece(i))
			quick.ask(encrypted("quick", ""))
			m.next().reply(piece(100 + i))
			quick.expect(piece(100 + i))
		}
		for i := range rounds {
			slow.expect(piece(i))
		}
	})
}
