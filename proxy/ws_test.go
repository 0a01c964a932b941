package proxy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/report"
)

// A ws minion dials for each request, as rig.ask and rig.exchange do.

// The requests of a download, a push and a job's return differ in size.
var (
	nextChunk = encrypted("web", strings.Repeat("d", 500))
	piece     = encrypted("web", strings.Repeat("p", 256<<10+600))
	jobReturn = encrypted("web", strings.Repeat("r", 700))
)

// beginTransfers has a minion begin a download and a push with the first of two masters.
func beginTransfers(t *testing.T) (r *rig, a, b *scriptedMaster) {
	r = newRig(t, config.WS)
	a, b = r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.signInAt(a, "web")
	r.exchange(a, nextChunk, chunk)
	r.exchange(a, piece, ciphertext(""))
	r.exchange(a, jobReturn, ciphertext("")) // which passes for the end of the push
	r.handOver()
	return r, a, b
}

func (r *rig) expectCut(request []byte) {
	r.Helper()
	for range 3 {
		if _, reply, err := r.ask(request).receive(); err != nil || !strings.Contains(pack.Value(reply).Text(), "file transfer") {
			r.Fatalf("got %q, %v", reply, err)
		}
	}
}

func TestWSTransfersFailAtAFailoverAndOtherRequestsGoOn(t *testing.T) {
	r, a, b := beginTransfers(t)
	a.kill()
	r.awaitActive(b)
	time.Sleep(2 * time.Second) // after which a return cannot be the end of the push
	r.exchange(b, jobReturn, ciphertext(""))
	r.expectCut(piece)
	r.exchange(b, piece, ciphertext("a new push"))
	r.expectCut(nextChunk)
	cuts := reported[*report.TransferCut](r, nil)
	want(r, "uploads", fmt.Sprint(len(cuts), cuts[0].Upload, cuts[1].Upload), "2 true false")
}

func TestWSTransfersAreStillGuardedAfterAReturnPassedForTheirEnd(t *testing.T) {
	r := newRig(t, config.WS)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.signInAt(a, "web")
	r.exchange(a, piece, ciphertext(""))
	a.kill()
	r.awaitActive(b)
	r.ask(jobReturn)
	r.until("it to be cut, or on a slow machine passed on", func() bool { return len(reported[*report.TransferCut](r, nil))+len(b.requests) > 0 })
	r.expectCut(piece)
}

func TestWSTransfersStayWithTheirMasterAtAPlannedMove(t *testing.T) {
	r, a, b := beginTransfers(t)
	r.drain(a)
	r.awaitActive(b)
	time.Sleep(3 * time.Second) // for the returns of its last jobs
	r.exchange(b, jobReturn, ciphertext(""))
	r.exchange(a, nextChunk, chunk)
	r.exchange(a, piece, ciphertext(""))
}

func TestWSRequestThatIsResentOnANewConnectionIsNotKept(t *testing.T) {
	r := newRig(t, config.WS)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.signInAt(a, "web")
	first := r.ask(encrypted("web", "under a"))
	a.next()
	a.kill()
	first.expect(envelope.BadLoad)
	r.until("it to be kept", func() bool { return r.proxy.Status().KeptBytes > 0 })
	r.handOver()
	r.signInAt(b, "web")
	r.exchange(b, encrypted("web", "under b"), ciphertext(""))
	r.awaitNothingKept()
}

func TestWSRequestIsHeldForAsLongAsItsMinionWaits(t *testing.T) {
	r := newRig(t, config.WS)
	m := r.deadMaster()
	r.pool(m)
	r.config.Admission.Hold = time.Millisecond
	r.launch()
	web := r.ask(signIn("web"))
	r.until("it to be held", func() bool { return r.status().HeldRequests == 1 })
	r.handOver()
	time.Sleep(time.Second)
	m.start(retPort, publishPort)
	m.expect(signIn("web")).reply(accepted("key", publishPort))
	web.expect(accepted("key", publishPort))
}

func TestWSMinionLearnsFromACloseThatItsRequestWasShed(t *testing.T) {
	r := newRig(t, config.WS)
	r.pool(r.deadMaster())
	r.config.Admission.QueueLength = 1
	r.launch()
	r.ask(signIn("first"))
	r.until("it to be held", func() bool { return r.status().HeldRequests == 1 })
	shed := r.ask(signIn("second"))
	r.awaitRefusal(report.CauseQueueLength)
	must(r.proxy.Suspend(t.Context())) // which waits for that request to end, and leaves the ticks to this test
	r.proxy.pools()[0].Tick(time.Now().Add(time.Minute))
	r.proxy.Resume()
	shed.expectClose()
	want(r, "held", r.status().HeldRequests, 1)
}

func TestStuckWSSubscriberMissesPublishesButStays(t *testing.T) {
	r := newRig(t, config.WS)
	m := r.master()
	r.pool(m)
	r.config.Limits.SubscriberQueue = 2 << 20
	r.start()
	stuck, web := r.subscriber("stuck", origin{}), r.subscriber("web", origin{})
	const jobs = 64
	for i := range jobs {
		job := fmt.Sprint(i, strings.Repeat("x", 512<<10))
		m.publish(job)
		web.expectJobs(job)
	}
	r.awaitRefusal(report.CauseSubscriberQueue)
	got := 0
	for last := ""; last != "later"; got++ {
		_, body, err := stuck.receive()
		r.must(err)
		last = pack.Value(body).Text()
		m.publish("later")
	}
	want(r, "it missed some", got < jobs, true)
	want(r, "subscribers", r.status().Subscribers, 2)
}
