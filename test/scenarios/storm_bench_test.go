//go:build integration

package scenarios

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/sim/fleet"
	"github.com/saltweir/saltweir/test/lab"
)

// BenchmarkSignInStorm has 5,000 minions sign in at once to a real master with
// three workers: through saltweir, and then directly for as long as that took.
// The goal is that all get in, and no publish of the operator's takes over 1 s.
// A round takes minutes, so run it with -benchtime 1x.
func BenchmarkSignInStorm(b *testing.B) {
	for _, salt := range []lab.Salt{zeromq3008, tcp3007} {
		b.Run(salt.String(), func(b *testing.B) {
			var proxied, direct stormResult
			for b.Loop() {
				result := weatherStorm(b, salt, true, 5*time.Minute)
				proxied.add(result)
				direct.add(weatherStorm(b, salt, false, result.took))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(proxied.took.Seconds()/float64(b.N), "storm-s")
			proxied.report(b, "saltweir")
			direct.report(b, "direct")
		})
	}
}

type stormResult struct {
	in, failedPublishes  int
	took, slowestPublish time.Duration
}

func (r *stormResult) add(round stormResult) {
	r.in += round.in
	r.failedPublishes += round.failedPublishes
	r.took += round.took
	r.slowestPublish = max(r.slowestPublish, round.slowestPublish)
}

func (r *stormResult) report(b *testing.B, path string) {
	b.ReportMetric(float64(r.in)/float64(b.N), path+"-minions-in")
	b.ReportMetric(float64(r.failedPublishes)/float64(b.N), path+"-failed-publishes")
	b.ReportMetric(r.slowestPublish.Seconds(), path+"-slowest-publish-s")
}

// weatherStorm ends when all are in, or after limit. A publish that is still
// waiting then counts with the time that it has waited.
func weatherStorm(b *testing.B, salt lab.Salt, proxied bool, limit time.Duration) stormResult {
	s := newSmallSite(lab.New(b, salt), 1)
	master := s.masters[0]
	address := master.Addr
	if proxied {
		address = s.proxy.Addr
	}
	c := newCrowd(b, s.lab, "sim", stormSize, address, master)
	if proxied {
		s.startServers()
	} else {
		s.lab.Start(master)
	}
	defer s.kill()

	operator, began := master.Operator(c.Minions()[0].ID()), time.Now()
	c.launch()
	defer c.stop()
	for poll := time.Tick(10 * time.Millisecond); c.Count(fleet.Started) < c.size && time.Since(began) < limit; <-poll {
		operator.Work()
	}
	b.Logf("through saltweir: %v; %v", proxied, c.Fleet)
	return stormResult{c.Count(fleet.Started), len(operator.Errors), time.Since(began), operator.Slowest}
}
