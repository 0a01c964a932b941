package proxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/proxy/internal/session"
	"github.com/saltweir/saltweir/proxy/internal/transport/tcp"
	"github.com/saltweir/saltweir/report"
)

var refuseTime = tcp.New(config.Limits{}).Traits().RefuseTime

func TestSubscriberFollowsAFailoverOnItsOpenConnection(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	web := r.subscriber("web", origin{})
	want(r, "id", awaitReport[*report.Subscription](r, nil).MinionID, "web")
	a.publish("first")
	web.expectJobs("first")
	b.publish("to nobody")
	want(r, "master", awaitReport(r, func(e *report.Publish) bool { return e.Outcome == report.NoMinions }).Master, b.name())
	a.publish("second")
	web.expectJobs("second")

	a.kill()
	b.publish("as the old master dies")
	r.awaitActive(b)
	b.publish("after")
	web.expectJobs("as the old master dies", "after")
}

func TestSubscriberIDsCanBeTurnedOff(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m).SubscriberIDs = false
	r.start()
	web := r.subscriber("web", origin{})
	want(r, "id", awaitReport[*report.Subscription](r, nil).MinionID, "")
	m.publish("job")
	web.expectJobs("job")
}

func TestStuckSubscriberDelaysNoOtherAndIsCutOff(t *testing.T) {
	eachButWS(t, func(r *rig) {
		m := r.master()
		r.pool(m)
		r.config.Limits.SubscriberQueue = 2 << 20
		r.start()
		r.subscriber("stuck", origin{})
		web := r.subscriber("web", origin{})
		r.until("the relays", func() bool { return r.transport == config.ZeroMQ || m.named() == 2 })
		for i := range 64 {
			job := fmt.Sprint(i, strings.Repeat("x", 512<<10))
			m.publish(job)
			web.expectJobs(job)
		}
		r.awaitRefusal(report.CauseSubscriberQueue)
		r.until("one subscriber to be left", func() bool { return r.status().Subscribers == 1 })
	})
}

func TestTopicsFilterPublishes(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m)
	r.start()
	web := r.subscriber("web", origin{}, "broadcast", "hash of web")
	m.publish("for db", "hash of db")
	m.publish("for web", "hash of web")
	m.publish("for all", "broadcast")
	web.expectJobs("for web", "for all")
}

func TestRotatedKeyPacesTheNextPublish(t *testing.T) {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m)
	r.start()
	var fleet []peer
	for i := range 50 {
		fleet = append(fleet, r.subscriber(fmt.Sprint(i), origin{}))
	}
	for _, key := range []string{"old", "old", "new", "old", "new"} {
		p := r.ask(signIn("caller"))
		m.next().reply(accepted(key, publishPort))
		p.expect(accepted(key, publishPort))
	}
	want(r, "rotations", len(reported[*report.Rekey](r, nil)), 1)
	m.publish("first")
	m.publish("second")
	want(r, "paced", awaitReport[*report.Publish](r, nil).Paced, len(fleet))
	for _, p := range fleet {
		p.expectJobs("first", "second")
	}
}

func TestTCPPublishesThatFallDueTogetherAreReportedInOrder(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.master()
	r.pool(m)
	r.start()
	const jobs = 30
	r.until("the proxy to subscribe", func() bool { return m.connected() == 1 })
	for i := range jobs {
		m.publish(i)
	}
	r.until("every report", func() bool { return len(reported[*report.Publish](r, nil)) == jobs })
	byArrival := func(a, b *report.Publish) int { return a.Received.Compare(b.Received) }
	want(r, "in order", slices.IsSortedFunc(reported[*report.Publish](r, nil), byArrival), true)
}

func TestTCPMoveClosesSubscribersBehindAShutPort(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	web, db := r.subscriber("web", origin{}), r.subscriber("db", origin{})
	r.until("the relays", func() bool { return a.named() == 2 })
	a.publish("job")
	web.expectJobs("job")
	db.expectJobs("job")
	r.until("the publish to be reported for both", func() bool {
		n := 0
		for _, e := range reported[*report.Publish](r, nil) {
			n += e.Subscribers
		}
		return n == 2
	})

	killed := time.Now()
	a.kill()
	web.expectClose()
	web = r.subscriber("web", origin{})
	if shut := time.Since(killed); shut < refuseTime {
		t.Fatalf("a minion could reconnect after %s", shut)
	}
	r.until("the relay", func() bool { return b.named() == 1 })
	b.publish("again")
	web.expectJobs("again")
}

// Until then it would not see the close, and would find the port open again.
func TestTCPMinionThatHasJustSubscribedIsSentBackOnlyOnceItHasLoaded(t *testing.T) {
	r := newRig(t, config.TCP)
	a, b := r.master(), r.master()
	r.pool(a, b)
	r.start()
	r.until("the port to open", func() bool { return r.accepts(publishPort) })
	began := time.Now()
	web := r.subscriber("web", origin{})
	r.until("the relay", func() bool { return a.named() == 1 })
	a.kill()
	web.expectClose()
	if closed := time.Since(began); closed < session.LoadingTime {
		t.Fatalf("it was closed after %s", closed)
	}
	r.subscriber("web", origin{})
	if shut := time.Since(began); shut < session.LoadingTime+refuseTime {
		t.Fatalf("it could reconnect after %s", shut)
	}
}

func TestTCPSubscriberReconnectsWhenItsOnlyMasterIsBack(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.master()
	r.pool(m)
	r.start()
	web := r.subscriber("web", origin{})
	r.until("the relay", func() bool { return m.named() == 1 })
	m.kill()
	r.awaitDown(m)
	want(r, "subscribers during the outage", r.status().Subscribers, 1)
	m.start(retPort, publishPort)
	web.expectClose()
}

func TestTCPPeerCannotShutThePortForOthers(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.master()
	r.pool(m)
	r.start()
	bad := r.subscriber("bad", origin{})
	bad.Send([]byte("junk"))
	bad.expectClose()
	r.until("it to leave", func() bool { return r.status().Subscribers == 0 })
	want(r, "the port is open", r.accepts(publishPort), true)
}

// As when a firewall forgets its connections: the probe notices first.
func TestTCPRelaysCutAfterTheProbeStillShutThePort(t *testing.T) {
	r := newRig(t, config.TCP)
	m := r.master()
	r.pool(m)
	r.start()
	web := r.subscriber("web", origin{})
	r.until("the relay", func() bool { return m.named() == 1 })
	m.cut(false)
	awaitReport[*report.Rekey](r, nil)
	m.cut(true)
	r.until("the port to shut", func() bool { return !r.accepts(publishPort) })
	web.expectClose()
}
