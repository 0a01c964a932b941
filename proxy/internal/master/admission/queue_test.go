package admission

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/saltweir/saltweir/report"
)

type ticket = Ticket[string]

var (
	start  = time.Unix(1000, 0)
	plenty = Bounds{Length: 1 << 20, Size: 1 << 40}
)

func from(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }

func add(t *testing.T, q *Queue[string], class Class, source int, names ...string) {
	t.Helper()
	for _, name := range names {
		if err := q.Add(&ticket{Request: name, Class: class, Source: from(source), MinionID: name}); err != nil {
			t.Fatal(err)
		}
	}
}

func many(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func sendAll(q *Queue[string], now time.Time) (sent []*ticket) {
	for t := q.Peek(); t != nil; t = q.Peek() {
		q.Send(t, now)
		sent = append(sent, t)
	}
	return sent
}

func expect(t *testing.T, sent []*ticket, want ...string) {
	t.Helper()
	var got []string
	for _, s := range sent {
		got = append(got, s.Request)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("sent %v, want %v", got, want)
	}
}

func TestSignInsGoNewestFirstAndOthersOldestFirstInTurns(t *testing.T) {
	q := New[string](plenty)
	for i := range 3 {
		add(t, q, SignIn, i, fmt.Sprint("s", i))
		add(t, q, Ordinary, i, fmt.Sprint("o", i))
	}
	expect(t, sendAll(q, start), "o0", "s2", "o1", "s1", "o2", "s0")
}

func TestSignInsLeaveSlotsForOthers(t *testing.T) {
	q := New[string](plenty)
	add(t, q, SignIn, 1, many("s", 100)...)
	if n := len(sendAll(q, start)); n != 6 {
		t.Fatalf("sign-ins took %d of 8 slots", n)
	}
	add(t, q, Ordinary, 2, "return")
	expect(t, sendAll(q, start), "return")
}

func TestOneAddressHasEverySlotOnlyWhileNoOtherWaits(t *testing.T) {
	q := New[string](plenty)
	add(t, q, Ordinary, 1, many("nat", 1000)...)
	sent := sendAll(q, start)
	expect(t, sent, many("nat", 8)...)
	add(t, q, Ordinary, 2, "other")
	q.Answered(sent[0], start)
	expect(t, sendAll(q, start), "other")
}

func TestCheckGivesWay(t *testing.T) {
	q := New[string](plenty)
	add(t, q, SignIn, 1, "web")
	if q.HasSpare("db") {
		t.Error("a check may pass a minion that waits")
	}
	sendAll(q, start)
	if q.HasSpare("web") || !q.HasSpare("db") {
		t.Error("a check must be allowed for exactly the ids with no sign-in in flight")
	}
}

func TestSlotIsFreedByALaterReply(t *testing.T) {
	q := New[string](plenty)
	add(t, q, Ordinary, 1, "lost")
	lost := sendAll(q, start)[0]
	q.Echoed(start.Add(overtaken-1), start.Add(time.Minute))
	if lost.Outside() {
		t.Fatal("freed too soon")
	}
	q.Echoed(start.Add(overtaken), start.Add(time.Minute))
	q.Answered(lost, start.Add(time.Minute))
	if q.InFlight() != 0 {
		t.Fatalf("%d in flight", q.InFlight())
	}
}

func TestSlowSignInKeepsBackItsTwinButNotItsSlot(t *testing.T) {
	q := New[string](plenty)
	add(t, q, SignIn, 1, "web")
	sendAll(q, start)
	add(t, q, SignIn, 1, "web")
	q.Echoed(start.Add(twinTime-1), start.Add(twinTime))
	if expect(t, sendAll(q, start)); q.InFlight() != 0 {
		t.Fatal("it still holds a slot")
	}
	q.Echoed(start.Add(twinTime), start.Add(twinTime))
	expect(t, sendAll(q, start), "web")
}

func TestFullQueueStillTakesAQuietAddress(t *testing.T) {
	for cause, bounds := range map[report.Cause]Bounds{
		report.CauseQueueLength: {Length: 16, Size: 1 << 20},
		report.CauseQueueSize:   {Length: 1000, Size: 160},
	} {
		q := New[string](bounds)
		var got []int
		for source := range 4 {
			var err error
			for err == nil {
				err = q.Add(&ticket{Source: from(source), Size: 10})
			}
			if v := (*report.Violation)(nil); !errors.As(err, &v) || v.Cause != cause {
				t.Fatalf("refused with %v, want %s", err, cause)
			}
			got = append(got, q.Waiting())
		}
		if want := []int{14, 15, 16, 16}; !slices.Equal(got, want) {
			t.Errorf("%s: the queue grew %v, want %v", cause, got, want)
		}
	}
}

func TestLimitFollowsTheEchoes(t *testing.T) {
	const distance = 100 * time.Millisecond
	for _, test := range []struct {
		name        string
		fixed, load int
		wait        time.Duration
		want        int
	}{
		{"idle workers", 0, 1000, 0, 50},
		{"a short wait", 0, 1000, 200 * time.Millisecond, 42},
		{"a long wait", 0, 1000, 300 * time.Millisecond, 36},
		{"a limit in use but not met", 0, 38, 0, 40},
		{"a limit far above its use", 0, 1, 0, 36},
		{"a fixed limit", 3, 1000, 0, 3},
	} {
		q := New[string](plenty)
		q.SetLimit(test.fixed)
		q.Echoed(start, start.Add(distance))
		q.limit.auto = 40
		add(t, q, Ordinary, 1, many("o", test.load)...)
		sendAll(q, start)
		if q.Echoed(start, start.Add(distance+test.wait)); q.Limit() != test.want {
			t.Errorf("%s: the limit is %d, want %d", test.name, q.Limit(), test.want)
		}
	}
}

// Salt 3008 can give sign-ins a pool of their own, so that echoes find the master idle.
func TestSlowSignInsAreThrottledThoughEchoesAreQuick(t *testing.T) {
	const signInTime = 100 * time.Millisecond
	q := New[string](plenty)
	add(t, q, SignIn, 1, many("s", 5000)...)
	var worker []*ticket
	for now := start; now.Sub(start) < time.Minute; {
		worker = append(worker, sendAll(q, now)...)
		now = now.Add(signInTime)
		q.Answered(worker[0], now)
		q.Echoed(now, now)
		if worker = worker[1:]; len(worker) > 15 {
			t.Fatalf("after %s, %d sign-ins wait inside the master", now.Sub(start), len(worker))
		}
	}
}

func TestSlotsNeverLeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := New[string](Bounds{Length: 30, Size: 1000})
		fixed := rapid.IntRange(0, 5).Draw(t, "fixed")
		q.SetLimit(fixed)
		now := start
		var all []*ticket
		pick := func(t *rapid.T) *ticket {
			if len(all) == 0 {
				return &ticket{}
			}
			return rapid.SampledFrom(all).Draw(t, "ticket")
		}
		id := rapid.SampledFrom([]string{"a", "b", "c"})
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				n := &ticket{
					Class: Class(rapid.IntRange(0, 1).Draw(t, "class")), Source: from(rapid.IntRange(0, 3).Draw(t, "source")),
					MinionID: id.Draw(t, "id"), Size: rapid.IntRange(0, 100).Draw(t, "size"),
				}
				if q.CanSkip(n) && rapid.Bool().Draw(t, "pass") {
					if q.Send(n, now); q.Waiting() > 0 || q.InFlight() > q.Limit() {
						t.Fatalf("a ticket passed %d that wait, as one of %d in flight", q.Waiting(), q.InFlight())
					}
					all = append(all, n)
				} else if q.Add(n) == nil {
					all = append(all, n)
				}
			},
			"check": func(t *rapid.T) {
				if n := (&ticket{Class: Check, MinionID: id.Draw(t, "id")}); q.HasSpare(n.MinionID) {
					q.Send(n, now)
					all = append(all, n)
				}
			},
			"send": func(t *rapid.T) {
				if len(sendAll(q, now)) > 0 && q.InFlight() > q.Limit() {
					t.Fatalf("%d in flight, over the limit of %d", q.InFlight(), q.Limit())
				}
				if q.InFlight() == 0 && q.overdue.first == nil && q.Waiting() > 0 {
					t.Fatal("requests wait for an idle master")
				}
			},
			"answer": func(t *rapid.T) {
				if n := pick(t); !n.sent.IsZero() {
					q.Answered(n, now)
				}
			},
			"remove": func(t *rapid.T) { q.Remove(pick(t)) },
			"echo": func(t *rapid.T) {
				sent := now
				now = now.Add(time.Duration(rapid.IntRange(0, 1500).Draw(t, "ms")) * time.Millisecond)
				q.Echoed(sent, now)
			},
			"": func(t *rapid.T) {
				waiting, inFlight, ids := 0, 0, map[string]bool{}
				for _, n := range all {
					if n.Waiting() {
						waiting++
					} else if n.state == inSlot {
						if inFlight++; n.Class != Ordinary && ids[n.MinionID] {
							t.Fatalf("two sign-ins of %s are in flight", n.MinionID)
						}
						ids[n.MinionID] = ids[n.MinionID] || n.Class != Ordinary
					}
				}
				if q.Waiting() != waiting || q.InFlight() != inFlight || fixed == 0 && q.Limit() < minLimit {
					t.Fatalf("the queue counts %d waiting and %d of %d in flight, want %d and %d", q.Waiting(), q.InFlight(), q.Limit(), waiting, inFlight)
				}
			},
		})
		for _, n := range all {
			q.Remove(n)
		}
		left := q.InFlight() + q.Waiting() + int(q.size) + len(q.twins) + len(q.bySource)
		for class := range classes {
			left += len(q.lines[class].sources) + q.lines[class].Len()
		}
		if left != 0 {
			t.Fatalf("an empty queue holds something: %+v", q)
		}
	})
}
