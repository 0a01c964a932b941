package fanout

import (
	"slices"
	"testing"
)

func TestWithSharedKeysNobodyIsPacedAndNoOldPublishFollowsANewOne(t *testing.T) {
	h := New(1 << 20)
	subscribers := fleet(h, 10*minWindow)
	h.MovePlanned(subscribers, "b", true, start)
	publish(h, "a", "on its way", start)
	publish(h, "b", "higher serial", start)
	publish(h, "a", "lower serial", start)
	for _, s := range subscribers {
		if !slices.Equal(got(s), []string{"on its way", "higher serial"}) || h.Pacing("b") {
			t.Fatalf("got %q; pacing: %t", got(s), h.Pacing("b"))
		}
	}
}

func TestWithSharedKeysAReleaseAfterARotationGoesOnAtTheNewMaster(t *testing.T) {
	h := New(1 << 20)
	subscribers := fleet(h, 3*minWindow)
	h.Rekey("a")
	publish(h, "a", "new key", start)
	h.Move(subscribers, "b", true, start, start)
	publish(h, "b", "next", start)
	if h.Paced() != minWindow {
		t.Fatalf("%d are paced", h.Paced())
	}
	for _, s := range subscribers {
		if h.SignedIn("b", s.id, true, start); !slices.Equal(got(s), []string{"new key", "next"}) {
			t.Fatalf("got %q", got(s))
		}
	}
}
