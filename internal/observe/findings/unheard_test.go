package findings

import (
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

// aWhileAgo is too long ago for a publish to turn out to be a copy.
func aWhileAgo() time.Time { return time.Now().Add(-2 * copyTime) }

func TestACopyOfAJobThatRanIsNotUnheard(t *testing.T) {
	const ms = time.Millisecond
	start := time.Now()
	ran := func(at time.Duration, bytes int) report.Publish {
		return report.Publish{Pool: "p", Master: "a", Received: start.Add(at), Bytes: bytes, Outcome: report.Delivered}
	}
	lost := func(at time.Duration, bytes int) report.Publish {
		return report.Publish{Pool: "p", Master: "b", Received: start.Add(at), Bytes: bytes, Outcome: report.NoMinions}
	}
	elsewhere := ran(0, 472)
	elsewhere.Pool = "q"
	for name, c := range map[string]struct {
		publishes []report.Publish
		unheard   bool
	}{
		"the copy comes second": {[]report.Publish{ran(0, 472), lost(60*ms, 472)}, false},
		"the copy comes first":  {[]report.Publish{lost(0, 472), ran(1500*ms, 472)}, false},
		"a longer serial":       {[]report.Publish{ran(0, 488), lost(0, 472)}, false},
		"another size":          {[]report.Publish{ran(0, 504), lost(0, 472)}, true},
		"too late":              {[]report.Publish{ran(0, 472), lost(2500*ms, 472)}, true},
		"too early":             {[]report.Publish{lost(0, 472), ran(2500*ms, 472)}, true},
		"another pool":          {[]report.Publish{elsewhere, lost(0, 472)}, true},
		"copies hide no other":  {[]report.Publish{lost(0, 472), lost(3000*ms, 472), ran(3001*ms, 472)}, true},
	} {
		s := newScene()
		s.pool.Subscribers = 1
		unheard := func(at time.Time) bool { return strings.Contains(s.codes(t, at), string(JobUnheard)) }
		for _, p := range c.publishes {
			if s.Report(&p); unheard(p.Received) && !c.unheard {
				t.Errorf("%s: the finding was raised for a moment", name)
			}
		}
		if got := unheard(start.Add(time.Minute)); got != c.unheard {
			t.Errorf("%s: unheard is %v", name, got)
		}
	}
}
