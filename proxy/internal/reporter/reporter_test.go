package reporter

import (
	"errors"
	"sync"
	"testing"

	"github.com/saltweir/saltweir/report"
)

func TestEachSendersReportsArriveOnceAndInOrder(t *testing.T) {
	const senders, reports = 4, 2 * maxWaiting // with no Run, the senders have to help
	var next [senders]int
	r := New(func(e report.Event) {
		done := e.(*report.Request)
		if done.Sends != next[done.Version] {
			t.Errorf("sender %d: got report %d, want %d", done.Version, done.Sends, next[done.Version])
		}
		next[done.Version] = done.Sends + 1
	}, false)
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range reports {
				r.Sealed(&report.Request{Outcome: report.OK, Version: sender, Sends: i}, []byte("ciphertext"))
			}
		})
	}
	sending.Wait()
	if waiting := r.newest.Load(); waiting != nil && waiting.count >= maxWaiting {
		t.Errorf("%d reports wait", waiting.count)
	}
	if r.Flush(); next != [senders]int{reports, reports, reports, reports} {
		t.Errorf("got %v reports", next)
	}
}

func TestOnlyRoutineReportsWait(t *testing.T) {
	for name, test := range map[string]struct {
		make  func(r *Reporter)
		wakes bool
	}{
		"a request that went well": {func(r *Reporter) { r.Sealed(&report.Request{Outcome: report.OK}, nil) }, false},
		"a large one":              {func(r *Reporter) { r.Sealed(&report.Request{Outcome: report.OK}, make([]byte, routineSize+1)) }, true},
		"one that failed":          {func(r *Reporter) { r.Sealed(&report.Request{Outcome: report.BadLoad}, nil) }, true},
		"a verdict":                {func(r *Reporter) { r.Report(&report.Health{}) }, true},
		"a violation":              {func(r *Reporter) { r.Refuse(report.Refusal{}, &report.Violation{}) }, true},
		"any other error":          {func(r *Reporter) { r.Refuse(report.Refusal{}, errors.New("closed")) }, false},
	} {
		r := New(nil, false)
		if test.make(r); len(r.wake) > 0 != test.wakes {
			t.Errorf("%s: wakes is not %v", name, test.wakes)
		}
	}
}

func TestSecretsGoOnlyToASinkThatAsked(t *testing.T) {
	for _, asked := range []bool{false, true} {
		secrets := 0
		r := New(func(e report.Event) {
			if _, plain := e.(*report.Publish); !plain {
				secrets++
			}
		}, asked)
		r.Sealed(&report.Publish{}, []byte("ciphertext"))
		r.Secret(&report.SharedKey{})
		if r.Flush(); asked && secrets != 2 || !asked && secrets != 0 {
			t.Errorf("asked %v: got %d secrets", asked, secrets)
		}
	}
}
