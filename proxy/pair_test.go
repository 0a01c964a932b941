package proxy

import (
	"slices"
	"strings"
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
	last := r.proxy.Progress(r.name)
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
	last := r.proxy.Progress(r.name)
	r.proxy.HoldPublishes(r.name, time.Now().Add(time.Hour))
	r.publish("first", "second")
	for master, now := range r.proxy.Progress(r.name) {
		want(r.rig, "the last publish", now.Last.Digest, last[master].Last.Digest)
	}
	r.proxy.HoldPublishes(r.name, time.Now())
	web.expectJobs("first", "second")
	for master, now := range r.proxy.Progress(r.name) {
		if now.Last.Digest == last[master].Last.Digest {
			t.Error("what was released is not named, so a takeover would repeat it")
		}
	}
}

func TestATakeoverGivesWhatAHolderWithoutItsMasterNeverGot(t *testing.T) {
	r := newPairRig(t)
	r.proxy.StandBy(r.name, []string{"web"})
	r.publish("given")
	lost := time.Now()
	r.publish("first")
	// The holder still answers, and this host has not got the publish that it names.
	now := time.Now()
	r.proxy.TakeOver(r.name, map[string]report.Progress{r.m.name(): {Last: report.Mark{Digest: 1, Age: now.Sub(lost)}}}, now)
	r.comeBack("web").expectJobs("first")
}

// takeOverFromItself has the proxy take over by what it says now.
func (r pairRig) takeOverFromItself(present ...string) {
	theirs, heard := r.proxy.Progress(r.name), time.Now()
	r.proxy.StandBy(r.name, present)
	r.proxy.TakeOver(r.name, theirs, heard)
}

func TestATakeoverGivesWhatTheHolderHadYetToReplay(t *testing.T) {
	r := newPairRig(t, "back", "away")
	r.publish("first", "second")
	r.comeBack("back").expectJobs("first", "second")
	for range 2 { // the second holder has not seen it either
		r.takeOverFromItself("back", "away")
	}
	r.publish("third")
	r.comeBack("back").expectJobs("third")
	r.comeBack("away").expectJobs("first", "second", "third")
}

func TestOnlyAMinionWithJobsInItsQueueIsOwedThem(t *testing.T) {
	r := newPairRig(t, "away") // for which the publishes are kept, however slow the test is
	r.subscriber("slow", origin{})
	quick, job := r.subscriber("quick", origin{}), strings.Repeat("x", 1<<20)
	for range 16 { // more than the kernel takes
		r.publish(job)
		quick.expectJobs(job)
	}
	r.until("the slow minion to be named", func() bool {
		var ids []string
		for _, owed := range r.proxy.Progress(r.name)[r.m.name()].Owed {
			ids = append(ids, owed.Minions...)
		}
		slices.Sort(ids)
		return slices.Equal(ids, []string{"away", "slow"})
	})
}
