package notify

import (
	"errors"
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/internal/observe/findings"
)

// inPair gives play two hosts with the same route. Each has a receiver of its own behind that URL, to show who sent what.
func inPair(t *testing.T, play func(holder, passive *rig)) {
	cfg := routes(route(config.Webhook, "a"))
	inRig(t, cfg, func(holder *rig) {
		passive := &rig{t: holder.t, dir: holder.t.TempDir(), answers: map[string]error{}, got: map[string][]alert{}}
		cfg.Instance = "weir2"
		passive.start(cfg)
		defer passive.stop()
		play(holder, passive)
	})
}

// follows has r find these for a time, while it hears the holder every second.
func (r *rig) follows(holder *rig, d time.Duration, found ...findings.Finding) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		r.Follow(holder.Sent())
		r.find(found...)
	}
}

func TestAPairSendsOneAlertForOneFault(t *testing.T) {
	inPair(t, func(holder, passive *rig) {
		down := finding(findings.MasterDown)
		passive.follows(holder, 3*time.Second, down) // it may be the first to see the fault, and the last
		holder.find(down)
		passive.follows(holder, time.Hour, down)
		holder.find()
		passive.follows(holder, 3*time.Second, down)
		passive.follows(holder, time.Minute)
		holder.want("a", "+master_down -master_down")
		passive.want("a", "")
	})
}

func TestThePassiveHostSendsWhatTheHolderDoesNot(t *testing.T) {
	down, full := finding(findings.MasterDown), finding(findings.StateNotSaved)
	for name, c := range map[string]struct {
		play func(holder, passive *rig)
		want string
	}{
		"only it sees the fault": {func(holder, passive *rig) { passive.follows(holder, 12*time.Second, down) }, "+master_down"},
		"the holder cannot reach the receiver": {func(holder, passive *rig) {
			holder.answer("a", errors.New("refused"))
			holder.find(down)
			passive.follows(holder, 12*time.Second, down)
		}, "+master_down"},
		"the holder has no such route": {func(holder, passive *rig) {
			holder.Configure(routes(route(config.Webhook, "b")))
			holder.find(down)
			passive.follows(holder, time.Second, down)
		}, "+master_down"},
		"each has a full disk": {func(holder, passive *rig) {
			holder.find(full)
			passive.follows(holder, time.Second, full)
		}, "+state_not_saved"},
		"it no longer hears the holder": {func(holder, passive *rig) {
			holder.find(down)
			passive.follows(holder, time.Second, down)
			time.Sleep(followFor)
			passive.find(down)
		}, "+master_down"},
		"the holder dies before it has sent": {func(holder, passive *rig) {
			passive.follows(holder, time.Second, down)
			passive.Lead()
			passive.find(down)
		}, "+master_down"},
	} {
		t.Run(name, func(t *testing.T) {
			inPair(t, func(holder, passive *rig) {
				c.play(holder, passive)
				passive.want("a", c.want)
			})
		})
	}
}

func TestANewHolderResolvesTheAlertsOfTheLast(t *testing.T) {
	inPair(t, func(old, next *rig) {
		down, refused, failover := finding(findings.MasterDown), finding(findings.MinionsRefused), finding(findings.Failover)
		failover.Since = time.Now()
		time.Sleep(time.Hour)
		old.find(down, refused, failover)
		sent := old.want("a", "+master_down +minions_refused +failover")
		failover.Since = failover.Since.Add(time.Second)
		next.follows(old, time.Second, down, failover)

		next.Lead()
		next.find(down, failover) // the minions are not back yet
		old.follows(next, 5*time.Second, down)
		next.find(down, refused, failover)
		next.want("a", "")

		next.find(refused, failover)
		old.follows(next, time.Minute)
		if got := next.want("a", "-master_down"); got[0].ID != sent[0].ID || got[0].Instance != "weir1" {
			t.Errorf("%+v was resolved as %+v", sent[0], got[0])
		}
		old.want("a", "")
	})
}

func TestAHolderThatComesBackDoesNotResolveItsAlertAgain(t *testing.T) {
	inPair(t, func(old, next *rig) {
		down := finding(findings.MasterDown)
		old.find(down)
		old.want("a", "+master_down")
		next.follows(old, time.Second, down)
		old.stop()
		next.Lead()
		next.find(down)
		next.find()
		next.want("a", "-master_down")

		old.start(routes(route(config.Webhook, "a")))
		old.follows(next, 2*settleFor)
		old.want("a", "")
		old.follows(next, 2*holderTime, down) // it is still free to raise that one anew
		old.want("a", "+master_down")
	})
}
