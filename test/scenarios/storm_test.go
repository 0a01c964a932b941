//go:build integration

package scenarios

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/report"
	"github.com/saltweir/saltweir/test/lab"
)

// The storms use the whole machine, so they do not run beside other tests.

const stormSize = 5000

// newSmallSite has masters with three workers, which log as little as Salt's
// default, and no real minion.
func newSmallSite(l *lab.Lab, masters int) *site {
	s := newSite(l, masters, 0)
	for _, master := range s.masters {
		master.Settings["worker_threads"] = 3
		master.Settings["log_level"] = "warning"
		delete(master.Settings, "log_granular_levels")
	}
	return s
}

func (s *site) startServers() {
	start(s.lab, s.masters)
	s.lab.Start(s.proxy)
	s.proxy.AwaitActive(s.masters[0])
	s.proxy.AwaitState(report.Up, s.masters...)
}

// checkNeverLeft fails if saltweir has ever given up on the first master.
func (s *site) checkNeverLeft(t testing.TB) {
	t.Helper()
	first := s.masters[0]
	downs := s.proxy.Metric("saltweir_master_transitions_total", `master="`+first.Address()+`"`, `state="down"`)
	if status := s.proxy.StatusOf(first); downs > 0 || !status.Active || s.proxy.Metric("saltweir_failovers_total") > 0 {
		t.Errorf("saltweir found the master down %v times, or left it; it is now %+v", downs, status)
	}
}

func TestDrowningMasterStillServesItsOperator(t *testing.T) {
	for _, salt := range andWS([]lab.Salt{zeromq3008, tcp3007}) {
		t.Run(salt.String(), func(t *testing.T) {
			s := newSmallSite(lab.New(t, salt), 1)
			c := newCrowd(t, s.lab, "sim", stormSize, s.proxy.Addr, s.masters...)
			s.startServers()

			operator, began := s.masters[0].Operator(c.Minions()[0].ID()), time.Now()
			c.launch()
			c.await("minions to get in", c.size, func() int {
				operator.Work()
				return c.Count(fleet.Started)
			})
			t.Logf("after %v: %v", time.Since(began).Round(time.Second), c.Fleet)
			s.lab.Eventually("the last publish", operator.Idle)
			t.Logf("the slowest of %d publishes took %v", operator.Published, operator.Slowest)

			if len(operator.Errors) > 0 || operator.Published == 0 {
				t.Errorf("%d of the operator's publishes went through, and these failed: %q", operator.Published, operator.Errors)
			}
			// Left alone, the master would do the work again for each try that timed out.
			if seen := len(s.masters[0].Events("salt/auth")); seen > c.size*5/4 {
				t.Errorf("the master worked on %d sign-ins for %d minions", seen, c.size)
			}
			s.checkNeverLeft(t)
		})
	}
}

func TestFirstJobAfterAFailoverReachesTheWholeFleet(t *testing.T) {
	s := newSmallSite(lab.New(t, zeromq3008), 2)
	c := newCrowd(t, s.lab, "sim", stormSize, s.proxy.Addr, s.masters...)
	s.startServers()
	c.joinThrough(s.proxy)
	t.Log("before:", c.Fleet)

	s.masters[0].Kill()
	s.proxy.AwaitActive(s.masters[1])
	began := time.Now()
	c.ping(t, s.masters[1])
	t.Logf("after %v: %v", time.Since(began).Round(time.Second), c.Fleet)
	if n := c.Count(fleet.Disconnected); n > 0 {
		t.Errorf("%d subscriptions were closed", n)
	}
}

// The fleet is smaller than in the other storms, to save time. Its minions'
// patience would cover for a lack of pacing, so the test asks for that outright.
func TestRestartOrKeyRotationFailsNoSignIn(t *testing.T) {
	s := newSmallSite(lab.New(t, zeromq3008), 1)
	master := s.masters[0]
	master.Settings["loop_interval"] = 1 // how often it looks for a request to rotate
	c := newCrowd(t, s.lab, "sim", 500, s.proxy.Addr, master)
	newcomer := newCrowd(t, s.lab, "new", 1, s.proxy.Addr, master)
	master.Accept("retired", c.PublicKey())
	s.startServers()
	c.joinThrough(s.proxy)

	pingIsPaced := func(t *testing.T) {
		signIns := c.Count(fleet.SignedIn)
		paced := 0
		c.pingWhile(t, master, func() { paced = max(paced, s.proxy.Status().Pools[0].PacedSubscribers) })
		if paced == 0 {
			t.Error("saltweir never showed a subscriber waiting for its turn")
		}
		if n := c.Count(fleet.SignedIn) - signIns; n != c.size || c.Count(fleet.SignInFailed) > 0 {
			t.Errorf("%d sign-ins, want one each and no failure; %v", n, c.Fleet)
		}
	}
	s.lab.Step("restart", func(t *testing.T) {
		master.Kill()
		s.proxy.AwaitState(report.Down, master)
		s.lab.Start(master)
		s.proxy.AwaitActive(master)
		pingIsPaced(t)
	})
	s.lab.Step("rotation", func(t *testing.T) {
		rekeys := s.proxy.Metric("saltweir_rekeys_total")
		master.SaltKey("--delete", "retired").Output()
		s.lab.Eventually("the master to rotate its key", func() bool {
			return slices.ContainsFunc(master.Events("key"), func(e lab.Event) bool { return bytes.Contains(e.Data, []byte("rotate_aes_key")) })
		})
		// Without a key, saltweir sees a rotation only in the reply to a sign-in.
		newcomer.joinThrough(s.proxy)
		s.lab.Eventually("saltweir to notice the rotation", func() bool { return s.proxy.Metric("saltweir_rekeys_total") > rekeys })
		pingIsPaced(t)
	})
}
