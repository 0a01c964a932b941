package link

import (
	"testing"
	"time"

	"github.com/saltweir/saltweir/config"
	"github.com/saltweir/saltweir/report"
)

func TestMinionsFromTheOtherHostOfAPairAreLanding(t *testing.T) {
	l := New(nil)
	landing := func(subscribers int, after time.Duration) bool {
		pool := report.PoolStatus{Name: "p", Transport: config.TCP, Subscribers: subscribers, Masters: []report.MasterStatus{{Address: "a", Active: true}}}
		return l.landings.follow(report.Status{Pools: []report.PoolStatus{pool}}, time.Now().Add(after))["p"]
	}
	if landing(2, -time.Minute); landing(2, 0) {
		t.Fatal("they were landing before")
	}
	l.Expect("p", 3)
	l.Expect("one on zeromq", 3)
	if !landing(2, 0) || !landing(4, 2*leastLanding) || landing(5, 2*leastLanding) {
		t.Error("the landing did not last until the three had come")
	}
}
