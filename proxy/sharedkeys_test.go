package proxy

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/pack"
	"github.com/saltweir/saltweir/report"
)

// sharing is a Link whose masters all share their keys, but for those that are apart.
// An id's load names the AES key that it is under, which is "token" at first.
type sharing struct {
	noLink
	mu       sync.Mutex
	apart    []string
	key      string
	refused  string // a minion
	vouching chan struct{}
}

func (r *rig) shareKeys(apart ...*scriptedMaster) *sharing {
	s := &sharing{key: "token"}
	for _, m := range apart {
		s.apart = append(s.apart, m.name())
	}
	r.link = s
	return s
}

func (s *sharing) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (*sharing) Up(string) bool { return true }

func (s *sharing) SharesKeys(from, to string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.Contains(s.apart, from) && !slices.Contains(s.apart, to)
}

func (s *sharing) Vouch(ctx context.Context, _ string, ids [][]byte) (names []string, current, lasting [][]byte, err error) {
	if s.vouching != nil {
		select {
		case <-s.vouching:
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	names, current, lasting = make([]string, len(ids)), make([][]byte, len(ids)), make([][]byte, len(ids))
	for i, envelope := range ids {
		id, key := pack.Value(envelope).Get("id").Text(), pack.Value(envelope).Get("load").Text()
		if id != s.refused && (key == s.key || key == "lasting") {
			names[i], current[i], lasting[i] = id, encrypted(id, s.key), encrypted(id, "lasting")
		}
	}
	return names, current, lasting, nil
}

// awaitID waits until a tcp master has been given the id web under a key.
func (r *rig) awaitID(m *scriptedMaster, key string) {
	r.Helper()
	r.until(fmt.Sprintf("%s to be given web under %s", m.name(), key), func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return r.transport != config.TCP || slices.ContainsFunc(m.ids, func(got []byte) bool { return bytes.Equal(got, encrypted("web", key)) })
	})
}

func (r *rig) drain(m *scriptedMaster) {
	r.Helper()
	if err := r.proxy.Drain(r.config.Pools[0].Name, m.name(), true); err != nil {
		r.Fatal(err)
	}
}

func TestWithSharedKeysAFailoverIsNotNoticed(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, apart, b := r.master(), r.master(), r.master()
		r.pool(a, apart, b)
		r.shareKeys(apart)
		r.start()
		r.signInAt(a, "web")
		web := r.subscriber("web", origin{})
		r.awaitID(a, "token")
		r.awaitID(b, "token")
		b.publish("on a standby")
		awaitReport(r, func(e *report.Publish) bool { return e.Outcome == report.NoMinions })
		a.publish("before")
		web.expectJobs("before")
		inFlight := r.ask(encrypted("web", "return"))
		a.next()

		a.kill()
		b.publish("as the old master dies")
		b.expect(encrypted("web", "return")).reply(ciphertext("taken"))
		inFlight.expect(ciphertext("taken"))
		b.publish("after")
		web.expectJobs("as the old master dies", "after")
		r.expectAllToStay(1)
		want(r, "paced", len(reported(r, func(e *report.Publish) bool { return e.Paced > 0 })), 0)
		want(r, "kept bytes", r.proxy.Status().KeptBytes, 0)
	})
}

func TestWithSharedKeysNoPublishOfTheOldMasterFollowsOneOfTheNew(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, b := r.master(), r.master()
		r.pool(a, b)
		r.shareKeys()
		r.start()
		web, returns := r.subscriber("web", origin{}), r.requester(origin{})
		returns.roundTrip(a)
		r.drain(a)
		r.awaitActive(b)
		b.publish("first")
		web.expectJobs("first")
		returns.roundTrip(b)
		a.publish("lower serial")
		awaitReport(r, func(e *report.Publish) bool { return e.Outcome == report.NoMinions })
		b.publish("second")
		web.expectJobs("second")
	})
}

func TestWithSharedKeysKeptRequestsGoToTheNextMasterButNoPartOfAPush(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b).MaxInFlight = 1
	r.keptDir = t.TempDir()
	r.shareKeys()
	r.start()
	r.signInAt(a, "web")
	r.signInAt(a, "push")
	piece := encrypted("push", strings.Repeat("x", 256<<10+600))
	a.mute.Store(true)
	stalls := r.ask(signIn("db"))
	a.next()
	r.giveUp(piece)
	r.giveUp(encrypted("web", "return"))
	stalls.Close()
	r.stop()
	a.kill()
	r.memory.Serving = map[string]string{"a": a.name()}
	r.launch()

	b.expect(encrypted("web", "return")).reply(ciphertext(""))
	want(r, "taken by", r.awaitKept(report.KeptDelivered).Master, b.name())
	r.requester(origin{}).roundTrip(b)
	a.mute.Store(false)
	a.start(retPort, publishPort)
	a.expect(piece).reply(ciphertext(""))
	r.awaitNothingKept()
}

func TestWithSharedKeysATransferStillFails(t *testing.T) {
	eachButWS(t, func(r *rig) {
		a, b := r.master(), r.master()
		r.pool(a, b)
		r.shareKeys()
		r.start()
		r.signInAt(a, "web")
		push := r.requester(origin{})
		push.exchange(a, encrypted("web", strings.Repeat("x", 256<<10+600)), ciphertext(""))
		push.ask(encrypted("web", "the end of the file"))
		a.next()
		a.kill()
		if _, reply, err := push.receive(); err != nil || !strings.Contains(pack.Value(reply).Text(), "file transfer") {
			r.Fatalf("got %q, %v", reply, err)
		}
		r.awaitKept(report.KeptStored)
		time.Sleep(time.Second)
		r.requester(origin{}).roundTrip(b)
	})
}

func TestAKeyThatAStandbyTookUnseenIsNoRotation(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	r.shareKeys()
	a, b := twoKeyedMasters(r)
	web := r.signedInAt(a, "web")
	b.keys.rotate(false)
	a.kill()
	r.awaitActive(b)
	web.getsJob(b)
	want(r, "rotations", len(reported(r, func(e *report.Rekey) bool { return e.Master == b.name() })), 0)
}

func TestTCPMastersArePatchedInTurnAfterARotation(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	link := r.shareKeys()
	r.start()
	web := r.subscriber("web", origin{})
	r.awaitID(b, "token")
	link.change(func() { link.key = "rotated" })
	r.awaitID(b, "rotated") // since the master may have read it only afterwards
	r.until("the status to count it", func() bool { return r.statusOf(b).StandbySubscribers == 1 })

	a.kill()
	r.awaitActive(b)
	link.change(func() { link.apart = []string{a.name()} })
	a.start(retPort, publishPort)
	r.until("it to be back", func() bool { return r.statusOf(a).State.Live() })
	r.drain(b)
	time.Sleep(3 * time.Second)
	want(r, "moved before it has the keys", r.statusOf(a).Active, false)
	link.change(func() { link.apart = nil })
	r.awaitActive(a)
	b.kill()
	a.publish("job")
	web.expectJobs("job")
	r.awaitID(a, "rotated")
}

func TestAnEngineNamesATCPMinionWhoseIDThenOutlastsARotationWithNoStandby(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	link := r.shareKeys(b)
	r.start()
	web := r.subscriber("web", origin{})
	awaitReport(r, func(e *report.Subscription) bool { return e.Open && e.MinionID == "web" })
	link.change(func() { link.key, link.apart = "rotated", nil })
	r.awaitID(b, "rotated")
	a.kill()
	b.publish("job")
	web.expectJobs("job")
}

func TestTCPMinionWithNoRelayToTheStandbyIsGivenOneOrSentBack(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	link := r.shareKeys()
	link.refused, link.vouching = "unaccepted", make(chan struct{})
	r.start()
	web, unaccepted := r.subscriber("web", origin{}), r.subscriber("unaccepted", origin{})
	a.kill()
	r.awaitActive(b)
	close(link.vouching)
	unaccepted.expectClose()
	r.awaitID(b, "token")
	b.publish("job")
	web.expectJobs("job")
	web.Close()
	r.until("every relay to end", func() bool { return b.named() == 0 })
}
