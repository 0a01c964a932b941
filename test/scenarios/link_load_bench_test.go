//go:build integration

package scenarios

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/test/lab"
)

// change is a file that comes to hold a text, first on the active master and then on the standby.
type change struct {
	kind    string
	path    string // within a master's folder
	text    string
	written []time.Time // on each master that has it so far
}

// look goes by the time that the kernel gave the file, so it is exact however seldom
// it is called. That is the change time, which the engine cannot set.
func (c *change) look(masters []*lab.Master) (everywhere bool) {
	for _, m := range masters[len(c.written):] {
		var stat unix.Stat_t
		path := filepath.Join(m.Dir, c.path)
		if content, _ := os.ReadFile(path); !bytes.Contains(content, []byte(c.text)) || unix.Stat(path, &stat) != nil {
			return false
		}
		c.written = append(c.written, time.Unix(stat.Ctim.Unix()))
	}
	return true
}

// measureDelays makes 100 changes a second, a third of each kind.
func (s *benchSite) measureDelays(lasting time.Duration) {
	const round = 30 * time.Millisecond // has one of each
	count, minions := int(lasting/round), s.crowd.Minions()
	jids := s.openJobs((count + len(minions) - 1) / len(minions))
	s.awaitMirror()

	key := func(n int) *change {
		return &change{kind: "key", path: fmt.Sprintf("pki/minions/new-%05d", n), text: "PUBLIC KEY"}
	}
	accepting := s.masters[0].SaltRun("store.accept", strconv.Itoa(count), fmt.Sprint(lasting.Seconds()), s.keyFile)
	s.lab.Eventually("the first key", func() bool { return key(0).look(s.masters[:1]) })

	var all, waiting []*change
	var requests sync.WaitGroup
	defer requests.Wait()
	look := func() bool {
		waiting = slices.DeleteFunc(waiting, func(c *change) bool { return c.look(s.masters) })
		return len(waiting) == 0
	}
	began := time.Now()
	for n := range count {
		time.Sleep(time.Until(began.Add(time.Duration(n) * round)))
		// The two are different minions, so that a return does not draw the engine's eye to the mine.
		miner, returner, jid := minions[(n+len(minions)/2)%len(minions)], minions[n%len(minions)], jids[n/len(minions)]
		mine := &change{kind: "mine", path: "cache/minions/" + miner.ID() + "/mine.p", text: fmt.Sprintf("update.%06d", n)}
		if s.lab.Salt.Version >= "3008" {
			mine.path = "cache/mine/" + miner.ID() + ".p"
		}
		returned := &change{kind: "return", path: returnFile(jid, returner), text: "retcode"}
		requests.Go(func() { s.request(miner, fleet.Load{"cmd": "_mine", "data": fleet.Load{mine.text: n}}) })
		requests.Go(func() { s.request(returner, returnOf(jid)) })
		made := []*change{key(n), mine, returned}
		if all, waiting = append(all, made...), append(waiting, made...); n%8 == 0 {
			look()
		}
	}
	s.awaitRunner(accepting)
	s.awaitLong("every change to be on the standby", look)

	for _, kind := range []string{"key", "mine", "return"} {
		var delays []time.Duration
		var made []time.Time
		for _, c := range all {
			if c.kind == kind {
				delays, made = append(delays, c.written[1].Sub(c.written[0])), append(made, c.written[0])
			}
		}
		slices.Sort(delays)
		rate := float64(count-1) / slices.MaxFunc(made, time.Time.Compare).Sub(slices.MinFunc(made, time.Time.Compare)).Seconds()
		p99 := delays[(99*count+99)/100-1]
		figure(fmt.Sprintf("a %s is on the standby (%d, at %.1f a second)", kind, count, rate),
			fmt.Sprintf("p99 %.2f s, median %.2f s", p99.Seconds(), middle(delays).Seconds()), "p99 1 s", p99 <= time.Second)
	}
}

// openJobs publishes jobs that outlast the benchmark, which then has the minions return them at its own pace.
func (s *benchSite) openJobs(count int) (jids []string) {
	var ids []string
	for _, minion := range s.crowd.Minions() {
		ids = append(ids, minion.ID())
	}
	received := s.crowd.Count(fleet.JobReceived)
	for range count {
		jids = append(jids, s.masters[0].Publish(ids, "test.sleep", "3600").JID)
	}
	s.crowd.await("minions to get the jobs", received+count*len(ids), func() int { return s.crowd.Count(fleet.JobReceived) })
	return jids
}

func returnFile(jid string, minion *fleet.Minion) string {
	digest := sha256.Sum256([]byte(jid))
	return fmt.Sprintf("cache/jobs/%x/%x/%s/return.p", digest[:1], digest[1:], minion.ID())
}

func returnOf(jid string) fleet.Load {
	return fleet.Load{
		"cmd": "_return", "jid": jid, "fun": "test.sleep", "fun_args": []string{"3600"},
		"return": strings.Repeat("a line of output\n", 120), "retcode": 0, "success": true,
	}
}

func (s *benchSite) request(minion *fleet.Minion, load fleet.Load) {
	if _, err := minion.Request(s.b.Context(), load); err != nil {
		s.b.Errorf("%s of %s: %v", load["cmd"], minion.ID(), err)
	}
}

// returnRate has every minion return some jobs as fast as the master answers, and gives returns a second.
func (s *benchSite) returnRate(jobs int) float64 {
	jids := s.openJobs(jobs)
	var minions sync.WaitGroup
	began := time.Now()
	for _, minion := range s.crowd.Minions() {
		minions.Go(func() {
			for _, jid := range jids {
				s.request(minion, returnOf(jid))
			}
		})
	}
	minions.Wait()
	rate := float64(jobs*s.crowd.size) / time.Since(began).Seconds()
	// A master also answers a return that it has not stored.
	for _, minion := range s.crowd.Minions() {
		_, err := os.Stat(filepath.Join(s.masters[0].Dir, returnFile(jids[jobs-1], minion)))
		s.must(err)
	}
	return rate
}

// compareReturnRates lets the standby catch up after each round, so that its work slows no round without the link.
func compareReturnRates(linked, plain *benchSite) {
	const rounds, jobs = 3, 6
	plain.returnRate(1) // the linked master's workers are warm already
	var ratios []float64
	for round := range rounds {
		without := plain.returnRate(jobs)
		before := linked.engineTimes()
		with := linked.returnRate(jobs)
		ended := time.Now()
		linked.awaitMirror()
		after := linked.engineTimes()
		fmt.Printf("  round %d of %d returns: %.0f a second without the link, %.0f with; caught up %.1f s later; engines' CPU %v active, %v standby\n",
			round+1, jobs*linked.crowd.size, without, with, time.Since(ended).Seconds(), after[0]-before[0], after[1]-before[1])
		ratios = append(ratios, with/without)
	}
	slices.Sort(ratios)
	median := ratios[rounds/2]
	figure("rate of returns, with the link against without", fmt.Sprintf("%.2f x (%.2f to %.2f)", median, ratios[0], ratios[rounds-1]), "0.85 x", median >= 0.85)
}
