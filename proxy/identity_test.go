package proxy

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/salt/envelope"
	"github.com/saltweir/saltweir/proxy/internal/master"
	"github.com/saltweir/saltweir/report"
)

func (r *rig) awaitIdentity(state report.IdentityState, masters ...*scriptedMaster) {
	r.Helper()
	for _, m := range masters {
		r.until("the identity to be "+string(state), func() bool {
			if r.statusOf(m).Identity.State != state {
				return false
			}
			return !r.identityAt(m).Keys().Pending
		})
	}
}

func (r *rig) identityAt(m *scriptedMaster) *master.Identity {
	return must(r.proxy.pools()[0].Master(m.name())).Identity
}

// signedInAt subscribes a minion that holds m's key.
func (r *rig) signedInAt(m *scriptedMaster, id string) peer {
	r.Helper()
	if r.transport != config.TCP {
		return r.subscriber(id, origin{})
	}
	before := r.status().Subscribers
	p := r.connect(publishPort, origin{})
	p.write(encode(fields{}), encode(m.keys.sealed(fields{"id": id, "tok": "token"})))
	r.until("the subscription", func() bool { return r.status().Subscribers > before })
	return p
}

func (r *rig) awaitHeard(m *scriptedMaster, id string, times int) {
	r.Helper()
	r.until(fmt.Sprintf("%s to be named %d times", id, times), func() bool { return m.keys.heard(id) >= times })
}

// getsJob shows that p's next publish is m's next job.
func (p peer) getsJob(m *scriptedMaster) {
	p.rig.Helper()
	job := m.keys.sealed(fields{"jid": "1"})
	m.publish(job)
	p.expect(encode(job))
}

func twoKeyedMasters(r *rig) (a, b *scriptedMaster) {
	a, b = r.master(), r.master()
	r.pool(a, b)
	if r.identity == nil {
		r.withIdentity()
	}
	r.start()
	r.awaitIdentity(report.IdentityAccepted, a, b)
	return a, b
}

func TestSignInAheadUsesTheStandbysKeyOfTheMoment(t *testing.T) {
	eachTransport(t, func(r *rig) {
		r.withIdentity().SignInAhead = true
		a, b := twoKeyedMasters(r)
		web := r.signedInAt(a, "web")
		b.keys.rotate(false) // unseen, since a standby publishes nothing
		a.kill()

		_, body, err := web.receive()
		if r.transport != config.ZeroMQ {
			body = envelope.Parse(body).Content()
		}
		plain, opening := b.keys.key().Open(envelope.Parse(body).Get("load").Content(), "")
		if err := errors.Join(err, opening); err != nil || envelope.Parse(plain).Get("fun") != nil {
			r.Fatalf("the minion got %q (%v), want no job, under the standby's key", plain, err)
		}
	})
}

func TestNoPublishIsMadeUpByDefault(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, b := twoKeyedMasters(r)
		web := r.signedInAt(a, "web")
		a.kill()
		r.awaitActive(b)
		r.awaitIdentity(report.IdentityAccepted, b)
		r.until("the standby to have its subscriber", func() bool { return b.named() == 1 })
		web.getsJob(b)
	})
}

func TestFirstPublishAfterARotationIsPacedAndTheRotationReportedOnce(t *testing.T) {
	eachTransport(t, func(r *rig) {
		a, _ := twoKeyedMasters(r)
		web := r.signedInAt(a, "web")
		r.until("the master to have its subscriber", func() bool { return a.named() == 1 })
		a.keys.rotate(false)
		web.getsJob(a)
		sealed := awaitReport(r, func(e *report.Sealed) bool { _, ok := e.Event.(*report.Publish); return ok })
		want(r, "subscribers paced", sealed.Event.(*report.Publish).Paced, 1)
		want(r, "the publish is handed on", a.keys.key().Sealed(envelope.Parse(sealed.Envelope).Get("load").Content()), true)
		awaitReport(r, func(e *report.SharedKey) bool { return e.Master == a.name() && e.Key.Equal(a.keys.key()) })

		signer := r.ask(signIn("web"))
		a.expect(signIn("web")).reply(a.keys.accept())
		signer.expect(a.keys.accept())
		want(r, "rotations", len(reported[*report.Rekey](r, nil)), 1)
	})
}

func TestPublishesThatNeverFitTheKeyAreTakenForOneRotationAtMost(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, stranger := twoKeyedMasters(r)
	web := r.signedInAt(a, "web")
	for range 3 {
		job := stranger.keys.sealed(fields{})
		a.publish(job)
		web.expect(encode(job))
		r.awaitIdentity(report.IdentityAccepted, a)
	}
	want(r, "rotations", len(reported[*report.Rekey](r, nil)), 1)
}

func TestATCPMinionsNameIsRepeatedUntilItSignsIn(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := twoKeyedMasters(r)
	web := r.signedInAt(a, "web")
	awaitReport(r, func(e *report.Subscription) bool { return e.MinionID == "web" })
	a.kill()
	r.awaitHeard(b, "web", 2) // an idle minion gives no sign that its key has been accepted

	before := b.keys.heard("web")
	signer := r.ask(signIn("web"))
	b.expect(signIn("web")).reply(b.keys.accept())
	signer.expect(b.keys.accept())
	r.awaitHeard(b, "web", before+1)
	web.getsJob(b)
}

func TestATCPMinionKeepsItsConnectionWhenItsMasterRestartsOrDropsIt(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.master()
	r.pool(m)
	r.withIdentity()
	r.start()
	r.awaitIdentity(report.IdentityAccepted, m)
	web := r.signedInAt(m, "web")
	r.awaitHeard(m, "web", 1)

	m.cut(true)
	r.awaitHeard(m, "web", 2)
	m.kill()
	r.awaitDown(m)
	m.keys.rotate(false)
	m.start(retPort, publishPort)
	r.awaitHeard(m, "web", 3)
	r.until("the master to have its subscriber", func() bool { return m.named() == 1 })
	web.getsJob(m)
}

func TestATCPMinionThatSignedInBeforeAMoveIsNamedToTheNewMaster(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := twoKeyedMasters(r)
	web := r.signedInAt(b, "web")
	r.awaitHeard(a, "web", 1)
	r.until("the master to have its subscriber", func() bool { return a.named() == 1 })
	web.getsJob(a)
}

func TestWithoutAKeyATCPMinionIsServedAsIfKeyless(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := twoKeyedMasters(r)
	web := r.signedInAt(a, "web")
	b.keys.rotate(true)
	a.kill()
	web.expectClose()
	r.awaitIdentity(report.IdentityRefused, b)

	web = r.signedInAt(b, "db")
	r.until("the master to have its subscriber", func() bool { return b.named() == 1 })
	web.getsJob(b)

	b.keys.mu.Lock()
	b.keys.pending = false
	b.keys.mu.Unlock()
	r.identityAt(b).Recheck() // rather than wait for the next try
	awaitReport(r, func(e *report.Subscription) bool { return e.MinionID == "db" && e.Open })
	web.getsJob(b)
}

func TestAFailingFileServerIsReportedAndItsMasterKept(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	r.withIdentity().DeepProbe = true
	a, b := twoKeyedMasters(r)
	r.until("the first probe", func() bool { return a.keys.probes.Load() > 0 })
	r.until("the second", func() bool { return a.keys.probes.Load() > 1 })
	r.until("the probe to fail", func() bool { return r.statusOf(a).Identity.DeepProbe != "" })
	want(r, "it still serves", r.statusOf(a).Active && !r.statusOf(b).Active, true)
	want(r, "requests reported", slices.ContainsFunc(reported[*report.Request](r, nil), func(e *report.Request) bool { return e.MinionID == self }), false)
}

func TestATCPMinionIsNeverNamedUnderAKeyThatHasBeenRotated(t *testing.T) {
	r := newRig(t, config.TCP)
	a, _ := twoKeyedMasters(r)
	r.signedInAt(a, "web")
	r.awaitHeard(a, "web", 1)
	stale := encode(a.keys.sealed(fields{"id": "db", "tok": "token"}))
	a.keys.rotate(false)
	a.cut(true)
	r.awaitHeard(a, "web", 2)

	r.connect(publishPort, origin{}).write(encode(fields{}), stale)
	r.awaitHeard(a, "db", 1)
}

func TestOneLostSignInOfTheIdentityClosesNoConnection(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := twoKeyedMasters(r)
	web := r.signedInAt(a, "web")
	b.keys.ignore.Store(1)
	a.kill()
	r.awaitHeard(b, "web", 1)
	r.until("the master to have its subscriber", func() bool { return b.named() == 1 })
	web.getsJob(b)
}
