package proxy

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

// pairRig is one proxy that plays both hosts: what it says as the holder, it is told as the other.
type pairRig struct {
	*rig
	m    *scriptedMaster
	name string
}

func newPairRig(t *testing.T, present ...string) pairRig {
	r := newRig(t, config.ZeroMQ)
	m := r.master()
	r.pool(m).RestartReplay = time.Hour
	r.memory.Present = present
	r.start()
	r.until("the proxy to subscribe", func() bool { return m.named() == 1 })
	return pairRig{r, m, r.proxy.Status().Pools[0].Name}
}

func (r pairRig) publish(jobs ...string) {
	n := len(reported[*report.Publish](r.rig, nil)) + len(jobs)
	for _, job := range jobs {
		r.m.publish(job)
	}
	r.until("the reports", func() bool { return len(reported[*report.Publish](r.rig, nil)) == n })
}

func TestATakeoverGivesOnlyWhatTheHolderDidNot(t *testing.T) {
	// The host has just restarted, and its own replay must not repeat what the holder gave.
	r := newPairRig(t, "web")
	r.proxy.StandBy(r.name, []string{"web", "early"})
	r.publish("given", "given too")
	want(r.rig, "the outcome", reported[*report.Publish](r.rig, nil)[0].Outcome, report.NoMinions)
	last := r.proxy.LastPublishes(r.name)
	r.publish("first", "second")

	early := r.comeBack("early")
	r.until("it to subscribe", func() bool { return r.proxy.Status().Pools[0].Subscribers == 1 })
	r.proxy.StandBy(r.name, []string{"web", "early"})
	r.proxy.TakeOver(r.name, last, time.Now())
	web, stranger := r.comeBack("web"), r.subscriber("stranger", origin{})
	r.publish("third")
	early.expectJobs("first", "second", "third")
	web.expectJobs("first", "second", "third")
	stranger.expectJobs("third")
}

func TestATakeoverThatCannotFindTheLastPublishGoesByTime(t *testing.T) {
	r := newPairRig(t)
	r.proxy.StandBy(r.name, []string{"web"})
	r.publish("given")
	heard := time.Now()
	r.publish("first")
	r.proxy.TakeOver(r.name, nil, heard)
	r.comeBack("web").expectJobs("first")
}

func TestAMinionThatComesToAPassiveHostGetsNothingOld(t *testing.T) {
	r := newPairRig(t)
	r.proxy.StandBy(r.name, []string{"web"})
	r.publish("given")
	web := r.subscriber("web", origin{})
	r.publish("first")
	web.expectJobs("first")
}

func TestHeldPublishesAreNotNamedAndArriveIfTheAddressStays(t *testing.T) {
	r := newPairRig(t)
	web := r.subscriber("web", origin{})
	r.publish("given")
	web.expectJobs("given")
	last := r.proxy.LastPublishes(r.name)
	r.proxy.HoldPublishes(r.name, time.Now().Add(time.Hour))
	r.publish("first", "second")
	for master, digest := range r.proxy.LastPublishes(r.name) {
		want(r.rig, "the last publish", digest, last[master])
	}
	r.proxy.HoldPublishes(r.name, time.Now())
	web.expectJobs("first", "second")
	for master, digest := range r.proxy.LastPublishes(r.name) {
		if digest == last[master] {
			t.Error("what was released is not named, so a takeover would repeat it")
		}
	}
}
