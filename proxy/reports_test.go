package proxy

import (
	"slices"
	"testing"
	"time"

	"github.com/saltweir/saltweir/report"
)

func TestReportsAreDelayedOnlyUnderLoadAndKeepTheirOrder(t *testing.T) {
	var sent, got []report.Event
	r := reporter{sink: func(e report.Event) { got = append(got, e) }}
	now := time.Now()
	routine := func(after time.Duration) {
		sent, now = append(sent, &report.Request{}), now.Add(after)
		r.routine(sent[len(sent)-1], now)
	}
	expect := func(when string, delayed int) {
		t.Helper()
		if !slices.Equal(got, sent[:len(sent)-delayed]) {
			t.Fatalf("%s: the sink has %d of %d events, want all but the last %d, in order", when, len(got), len(sent), delayed)
		}
	}

	routine(0)
	routine(busyGap)
	expect("with few requests", 0)
	routine(0)
	routine(busyGap / 2)
	expect("under load", 2)
	sent = append(sent, &report.Health{})
	r.report(sent[len(sent)-1])
	expect("after another event", 0)
	for range maxDelayed + 1 {
		routine(0)
	}
	expect("beyond the bound", 1)
	r.flush()
	expect("at a tick", 0)
}
