package trim

import "testing"

func TestTrimsOnceWhenABurstIsOver(t *testing.T) {
	const live = 10 << 20
	var h history
	var allocated uint64
	for _, step := range []struct {
		when string
		more uint64
		want bool
	}{
		{"at the start", 1 << 20, false},
		{"in a burst", 5 * live, false},
		{"still in it", quiet, false},
		{"after it", 1000, true},
		{"at rest", 1000, false},
		{"in a small burst", live / 2, false},
		{"after that", 0, false},
		{"in another", live / 2, false},
		{"after both", 0, true},
	} {
		if allocated += step.more; h.due(allocated, live) != step.want {
			t.Fatalf("%s: due is %v", step.when, !step.want)
		}
	}
}
