package fanout

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var start = time.Unix(1000, 0)

type conn struct {
	got     []string
	aborted error
}

func (o *conn) Queue(parts ...[]byte) { o.got = append(o.got, string(parts[0])) }
func (o *conn) Flush()                {}
func (o *conn) Abort(err error)       { o.aborted = err }

func got(s *Subscriber) []string { return s.Conn.(*conn).got }

func fleet(h *Hub, n int) (subscribers []*Subscriber) {
	for i := range n {
		s := h.Join(&conn{}, strconv.Itoa(i), "a", false)
		_ = h.Subscribe(s, "")
		subscribers = append(subscribers, s)
	}
	return subscribers
}

func publish(h *Hub, master, text string, at time.Time) {
	h.Publish(master, &Publish{Topic: []byte(text), Wire: []byte(text), Received: at})
}

func backlogOf(n int) func(string) int { return func(string) int { return n } }

func TestMoveReplaysWhatCameAfterTheLastSignOfLife(t *testing.T) {
	for _, test := range []struct {
		since time.Duration
		want  []string
	}{
		{0, []string{"at 6s", "at 8s"}}, // the first is beyond the window
		{7 * time.Second, []string{"at 8s"}},
		{10 * time.Second, nil},
	} {
		h := New(1 << 20)
		s := fleet(h, 1)
		for _, at := range []time.Duration{4 * time.Second, 6 * time.Second, 8 * time.Second} {
			publish(h, "b", fmt.Sprint("at ", at), start.Add(at))
		}
		replayed := h.Move(s, "b", false, start.Add(test.since), start.Add(10*time.Second))
		if !slices.Equal(got(s[0]), test.want) || len(replayed) != len(test.want) {
			t.Errorf("last heard at %s: got %q in %d replays, want %q", test.since, got(s[0]), len(replayed), test.want)
		}
	}
}

func TestFirstPublishGoesAtTheMastersPace(t *testing.T) {
	for _, perTick := range []int{1, 10} { // 20 and 200 sign-ins a second
		h := New(1 << 20)
		subscribers := fleet(h, 2000)
		h.Move(subscribers, "b", false, start, start)
		publish(h, "b", "job", start)
		var signingIn []*Subscriber
		now, done := start, 0
		for ; done < len(subscribers); now = now.Add(50 * time.Millisecond) {
			for range min(perTick, len(signingIn)) {
				h.SignedIn("b", signingIn[0].id, true, now)
				signingIn, done = signingIn[1:], done+1
			}
			signingIn = append(signingIn, h.TakeDirty()...)
			h.Tick(now, backlogOf(len(signingIn)))
			if wait := time.Duration(len(signingIn)/perTick) * 50 * time.Millisecond; wait > 2500*time.Millisecond {
				t.Fatalf("at %d a tick, a sign-in must wait %s", perTick, wait)
			}
		}
		if took, least := now.Sub(start), time.Duration(len(subscribers)/perTick)*50*time.Millisecond; took > least*11/10 {
			t.Errorf("at %d a tick it took %s, where the master needs %s", perTick, took, least)
		}
	}
}

func TestPacingEndsWithoutSignIns(t *testing.T) {
	for backlog, limit := range map[int]time.Duration{0: 5 * time.Second, 1000: 15 * time.Minute} {
		h := New(1 << 20)
		h.Move(fleet(h, 5000), "b", false, start, start)
		publish(h, "b", "job", start)
		for now := start; h.Pacing("b"); now = now.Add(50 * time.Millisecond) {
			if h.Tick(now, backlogOf(backlog)); now.Sub(start) > limit {
				t.Fatalf("with a backlog of %d, %d still wait after %s", backlog, h.Paced(), limit)
			}
		}
	}
}

func TestHeldPublishesAreBounded(t *testing.T) {
	h := New(10)
	subscribers := fleet(h, minWindow+1)
	h.Rekey("a")
	for range 3 {
		publish(h, "a", "8 bytes.", start)
	}
	aborted := slices.DeleteFunc(subscribers, func(s *Subscriber) bool { return s.Conn.(*conn).aborted == nil })
	if len(aborted) != 1 || len(got(aborted[0])) != 0 {
		t.Fatalf("%d were cut off, want the one that waited", len(aborted))
	}
}

func TestTopicsAreBounded(t *testing.T) {
	h := New(10)
	s := h.Join(&conn{}, "", "a", false)
	for i := range maxTopics + 1 {
		if err := h.Subscribe(s, strconv.Itoa(i)); (err != nil) != (i == maxTopics) {
			t.Fatalf("topic %d: %v", i, err)
		}
	}
	publish(h, "a", "10 matches two topics", start)
	if len(got(s)) != 1 {
		t.Fatalf("got %q", got(s))
	}
}

func TestPublishIsNeverReorderedOrRepeated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := New(1 << 20)
		subscribers := fleet(h, minWindow+8)
		on := slices.Repeat([]string{"a"}, len(subscribers))
		owed := make([][]string, len(subscribers)) // since its last move
		now, serial := start, 0
		master := rapid.SampledFrom([]string{"a", "b", "c"})
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				serial++
				from, text := master.Draw(t, "from"), fmt.Sprintf("%05d", serial)
				publish(h, from, text, now)
				for i := range subscribers {
					if on[i] == from {
						owed[i] = append(owed[i], text)
					}
				}
			},
			"move": func(t *rapid.T) {
				to, n := master.Draw(t, "to"), rapid.IntRange(0, len(subscribers)).Draw(t, "n")
				h.Move(subscribers[n:], to, rapid.Bool().Draw(t, "shared keys"), now.Add(-time.Duration(rapid.IntRange(0, 9).Draw(t, "ago"))*time.Second), now)
				for i := n; i < len(subscribers); i++ {
					on[i], owed[i] = to, nil
				}
			},
			"rekey": func(t *rapid.T) { h.Rekey(master.Draw(t, "master")) },
			"sign in": func(t *rapid.T) {
				h.SignedIn(master.Draw(t, "master"), rapid.SampledFrom(subscribers).Draw(t, "who").id, rapid.Bool().Draw(t, "accepted"), now)
			},
			"tick": func(t *rapid.T) {
				now = now.Add(time.Duration(rapid.IntRange(0, 2000).Draw(t, "ms")) * time.Millisecond)
				h.Tick(now, backlogOf(rapid.IntRange(0, 50).Draw(t, "backlog")))
			},
		})
		for range 20 {
			now = now.Add(time.Second)
			h.Tick(now, backlogOf(0))
		}
		for i, s := range subscribers {
			all := got(s)
			if !slices.IsSorted(all) || len(slices.Compact(slices.Clone(all))) != len(all) {
				t.Fatalf("subscriber %d got %q", i, all)
			}
			if len(all) < len(owed[i]) || !slices.Equal(all[len(all)-len(owed[i]):], owed[i]) {
				t.Fatalf("subscriber %d got %q, which does not end in %q", i, all, owed[i])
			}
			h.Leave(s)
		}
		if h.Tick(now, backlogOf(0)); len(h.feeds)+len(h.byID)+len(h.topics.subscribers) != 0 {
			t.Fatalf("an empty hub holds something: %+v", h)
		}
	})
}

func TestJobOnItsWayAtAPlannedMoveReachesThoseWhoCanReadIt(t *testing.T) {
	h := New(1 << 20)
	s := fleet(h, 2)
	h.MovePlanned(s, "b", false, start)
	h.SigningIn(s[1].id)
	publish(h, "a", "on its way", start)
	publish(h, "a", "too late", start.Add(GraceTime+1))
	if !slices.Equal(got(s[0]), []string{"on its way"}) || len(got(s[1])) != 0 {
		t.Fatalf("got %q and %q", got(s[0]), got(s[1]))
	}

	h = New(1 << 20)
	s = fleet(h, 1)
	h.MovePlanned(s, "b", false, start)
	publish(h, "b", "new key", start)
	publish(h, "a", "old key", start)
	if !slices.Equal(got(s[0]), []string{"new key"}) {
		t.Fatalf("got %q", got(s[0]))
	}
}
