package fanout

import (
	"slices"
	"testing"
	"time"
)

func wantGot(t *testing.T, s *Subscriber, want ...string) {
	t.Helper()
	if !slices.Equal(got(s), want) {
		t.Errorf("got %q, want %q", got(s), want)
	}
}

func deferred(h *Hub, topics ...string) *Subscriber {
	s := h.Join(&conn{}, "late", "a", false)
	s.Defer()
	for _, topic := range topics {
		_ = h.Subscribe(s, topic)
	}
	return s
}

func TestCatchUpMergesTopicsAndLaterPublishesIntoOneOrder(t *testing.T) {
	h, later := New(1<<20), start.Add(time.Minute)
	h.Keep(true)
	for _, text := range []string{"all 1", "own 2", "other 3", "all 4"} {
		publish(h, "a", text, start)
	}
	publish(h, "b", "all of another master", start)
	h.Tick(later, backlogOf(0))
	s := deferred(h, "all")
	publish(h, "a", "all 5", later)
	_ = h.Subscribe(s, "own")
	wantGot(t, s)
	h.CatchUp(s, time.Time{}, later)
	publish(h, "a", "own 6", later)
	wantGot(t, s, "all 1", "own 2", "all 4", "all 5", "own 6")
}

func TestCatchUpIsBounded(t *testing.T) {
	h := New(12) // half of it holds two of these
	h.Keep(true)
	for i, text := range []string{"1st", "2nd", "3rd"} {
		publish(h, "a", text, start.Add(time.Duration(i)*time.Second))
	}
	bySize, byTime, afterwards := deferred(h, ""), deferred(h, ""), deferred(h, "")
	h.CatchUp(bySize, time.Time{}, start)
	wantGot(t, bySize, "2nd", "3rd")
	h.CatchUp(byTime, start.Add(time.Second), start)
	wantGot(t, byTime, "3rd")
	h.Keep(false)
	h.Tick(start.Add(time.Minute), backlogOf(0))
	h.CatchUp(afterwards, time.Time{}, start)
	wantGot(t, afterwards)
}

func TestWhatIsUnsent(t *testing.T) {
	h := New(1 << 20)
	s := deferred(h, "own")
	h.CatchUp(s, start, start)
	for _, text := range []string{"own 1", "own 2", "other", "own 3"} {
		publish(h, "a", text, start)
	}
	unsent := func(queued int64) string {
		if p := s.Unsent(queued); p != nil {
			return string(p.Wire)
		}
		return ""
	}
	for queued, want := range map[int64]string{0: "", 1: "own 3", 5: "own 3", 6: "own 2", 100: "own 1"} {
		if got := unsent(queued); got != want {
			t.Errorf("with %d bytes queued it is %q, want %q", queued, got, want)
		}
	}
	h.feed("a").leases = make([]time.Time, minWindow)
	h.Rekey("a")
	publish(h, "a", "own 4", start)
	publish(h, "a", "own 5", start)
	if got := unsent(0); got != "own 4" {
		t.Errorf("of those that are paced it is %q", got)
	}
}

func TestKeepingDoesNotWidenAMovesReplay(t *testing.T) {
	h := New(1 << 20)
	h.Keep(true)
	s := fleet(h, 1)
	publish(h, "b", "old", start)
	h.Move(s, "b", false, time.Time{}, start.Add(ReplayWindow+time.Second))
	wantGot(t, s[0])
}

func TestAheadGoesOnlyToThoseThatNothingElseMakesSignIn(t *testing.T) {
	h := New(1 << 20)
	s := fleet(h, 2)
	filtering := h.Join(&conn{}, "filtering", "a", false)
	_ = h.Subscribe(filtering, "own")
	h.MovePlanned(append(s, filtering), "b", false, start)
	h.SignedIn("b", "1", true, start)
	if h.Ahead("b", []byte("plain"), []byte("filtered"), start) {
		t.Error("it is done while a job may still leave the former master")
	}
	for range 2 {
		if !h.Ahead("b", []byte("plain"), []byte("filtered"), start.Add(2*GraceTime)) {
			t.Error("it is not done")
		}
	}
	wantGot(t, s[0], "plain")
	wantGot(t, s[1])
	wantGot(t, filtering, "filtered")
}

func TestAheadIsPacedAndNeverOutlivesItsKey(t *testing.T) {
	h := New(1 << 20)
	s := fleet(h, 3*minWindow)
	h.Rekey("a")
	h.Ahead("a", []byte("old key"), nil, start)
	if paced := h.Paced(); paced != 2*minWindow {
		t.Errorf("%d wait, want %d", paced, 2*minWindow)
	}
	h.Rekey("a")
	for now := start; h.Pacing("a"); now = now.Add(leaseTime) {
		h.Tick(now, backlogOf(0))
	}
	if given := slices.DeleteFunc(s, func(s *Subscriber) bool { return got(s) == nil }); len(given) != minWindow {
		t.Errorf("%d were given the old key's publish, want the first %d", len(given), minWindow)
	}
}
