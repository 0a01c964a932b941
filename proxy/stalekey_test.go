package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/session"
)

// expectAllToStay waits, since a minion whose close was put off still gets jobs.
func (r *rig) expectAllToStay(subscribers int) {
	time.Sleep(session.LoadingTime + time.Second)
	want(r, "subscribers that stay", r.status().Subscribers, subscribers)
}

// Their names are under the lost master's key, so the new one would never send them a job.
func TestTCPMinionsOfOneAddressThatSignedInJustBeforeAMoveAreAllSentBack(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	for _, id := range []string{"web", "db"} {
		p := r.ask(signIn(id))
		a.next().reply(accepted("key", publishPort))
		p.expect(accepted("key", publishPort))
	}
	a.kill()
	r.awaitActive(b)
	web, db := r.subscriber("web", origin{}), r.subscriber("db", origin{})
	web.expectClose()
	db.expectClose()
}

func TestTCPSignInThatAPlannedMoveOvertakesIsAnsweredByTheNewMaster(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	pool := r.pool(a, b)
	r.start()
	p := r.ask(signIn("web"))
	slow := a.next()
	if err := r.proxy.Drain(pool.Name, a.name(), true); err != nil {
		t.Fatal(err)
	}
	r.awaitActive(b)
	slow.reply(accepted("old key", publishPort))
	b.expect(signIn("web")).reply(accepted("new key", publishPort))
	p.expect(accepted("new key", publishPort))
	r.subscriber("web", origin{})
	r.until("the relay", func() bool { return b.named() == 1 })
	r.expectAllToStay(1)
}

// If each shut the port for the next, the last would come after its sign-in was forgotten.
func TestTCPStaleKeysOfManyAddressesAreAllSentBack(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.until("the port to open", func() bool { return r.accepts(publishPort) })
	origins := map[string]origin{}
	for i := range 12 {
		id := fmt.Sprint("web", i)
		origins[id] = origin{source: newAddress()}
		p := r.requester(origins[id]).ask(signIn(id))
		a.next().reply(accepted("key", publishPort))
		p.expect(accepted("key", publishPort))
	}
	a.kill()
	r.awaitActive(b)
	var minions []peer
	for id, from := range origins {
		minions = append(minions, r.subscriber(id, from))
	}
	for _, p := range minions {
		p.expectClose()
	}
}

func TestTCPMinionsOfOneAddressThatHaveSignedInAgainAreLeftAlone(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	signInAt := func(m *scriptedMaster, id string) {
		p := r.ask(signIn(id))
		m.next().reply(accepted("key", publishPort))
		p.expect(accepted("key", publishPort))
	}
	signInAt(a, "web")
	signInAt(a, "db")
	a.kill()
	r.awaitActive(b)
	var minions []peer
	for _, id := range []string{"web", "db"} {
		signInAt(b, id)
		minions = append(minions, r.subscriber(id, origin{}))
	}
	r.until("both relays", func() bool { return b.named() == 2 })
	r.expectAllToStay(2)
	b.publish("job")
	for _, p := range minions {
		p.expectJobs("job")
	}
}

// The channel that a 3007.1 minion has closed sometimes signs in and subscribes too, beside its new one.
func TestTCPMinionThatSubscribesTwiceAfterAMoveIsLeftAlone(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.exchange(a, signIn("web"), accepted("key", publishPort))
	a.kill()
	r.awaitActive(b)
	r.exchange(b, signIn("web"), accepted("key", publishPort))
	r.exchange(b, signIn("web"), accepted("key", publishPort))
	web, twin := r.subscriber("web", origin{}), r.subscriber("web", origin{})
	r.until("both relays", func() bool { return b.named() == 2 })
	r.expectAllToStay(2)
	b.publish("job")
	web.expectJobs("job")
	twin.expectJobs("job")
}

func TestTCPMinionWithAStaleKeyIsSentBackThoughItsNeighbourHasSignedInTwice(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.exchange(a, signIn("web"), accepted("key", publishPort))
	r.exchange(a, signIn("db"), accepted("key", publishPort))
	a.kill()
	r.awaitActive(b)
	r.exchange(b, signIn("db"), accepted("key", publishPort))
	r.exchange(b, signIn("db"), accepted("key", publishPort))
	web := r.subscriber("web", origin{})
	r.subscriber("db", origin{})
	web.expectClose()
}

// A balancer in front held its name, which is under the lost master's key, while the port was shut.
func TestTCPMinionWhoseNameComesAfterItsNextSignInIsSentBack(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	signInTo := func(m *scriptedMaster) {
		p := r.ask(signIn("web"))
		request := m.next()
		r.proxy.ExpectReconnects()
		request.reply(accepted(m.name(), publishPort))
		p.expect(accepted(m.name(), publishPort))
	}
	signInTo(a)
	a.kill()
	r.awaitActive(b)
	signInTo(b)
	r.subscriber("web", origin{}).expectClose()
}

func TestTCPMinionThatSignedInThroughTheLastSaltweirIsSentBack(t *testing.T) {
	t.Parallel()
	for name, same := range map[string]bool{"from another master": false, "from the same master": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config.TCP)
			m := r.master()
			last := m // which may have had the pool for a moment only, or have restarted since
			if !same {
				last = r.deadMaster()
			}
			r.memory.Serving = map[string]string{r.pool(m).Name: last.name()}
			r.start()
			r.subscriber("web", origin{}).expectClose()

			r.exchange(m, signIn("web"), accepted("key", publishPort))
			web := r.subscriber("web", origin{})
			r.until("the relay", func() bool { return m.named() == 1 })
			r.until("the first subscriber to be gone", func() bool { return r.status().Subscribers == 1 })
			r.expectAllToStay(1)
			m.publish("job")
			web.expectJobs("job")
		})
	}
}
