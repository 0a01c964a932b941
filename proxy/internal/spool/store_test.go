package spool

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/saltweir/saltweir/report"
)

var (
	start = time.Unix(1000, 0)
	toA   = destination{"pool", "a"}
)

// bench has room for so many empty requests, and notes what leaves: "w1 no_room" is minion w's request 1.
type bench struct {
	*store
	left []string
}

func name(e *Entry) string { return fmt.Sprint(e.MinionID, e.Received.Sub(start).Seconds()) }

func newBench(room int64) *bench {
	b := &bench{}
	b.store = newStore(func(e *Entry, outcome report.KeptOutcome) {
		if outcome != "" && outcome != report.KeptStored {
			b.left = append(b.left, name(e)+" "+string(outcome))
		}
	})
	b.Limits = Limits{Size: room * entryCost, Age: time.Minute}
	return b
}

func entry(name string) *Entry {
	return &Entry{Pool: "pool", Master: "a", MinionID: name[:1], Received: start.Add(time.Duration(name[1]-'0') * time.Second)}
}

func (b *bench) keepAll(names string) {
	for _, name := range strings.Fields(names) {
		b.keep(entry(name))
	}
}

// deliverAll sends all that may be in flight at once, and then again.
func (b *bench) deliverAll() string {
	var rounds []string
	for {
		var round []*Entry
		var names []string
		for e := b.next(toA, "a", false, start); e != nil; e = b.next(toA, "a", false, start) {
			round, names = append(round, e), append(names, name(e))
		}
		if round == nil {
			return strings.Join(rounds, ", ")
		}
		for _, e := range round {
			b.remove(e, "")
		}
		rounds = append(rounds, strings.Join(names, " "))
	}
}

func TestWhatIsKeptAndInWhichOrder(t *testing.T) {
	for _, test := range []struct{ name, kept, delivered, dropped string }{
		{"minions take turns, each with one in flight", "w1 w2 d3 w4", "w1 d3, w2, w4", ""},
		{"a minion's requests go in the order in which they came", "w2 w3 w1", "w1, w2, w3", ""},
		{"a minion cannot push out another", "d1 w2 w3 w4 w5 w6", "d1 w2, w3, w4", "w5 no_room, w6 no_room"},
		{"but gives way to it", "w1 w2 w3 w4 d5", "w2 d5, w3, w4", "w1 no_room"},
	} {
		b := newBench(4)
		b.keepAll(test.kept)
		if delivered, dropped := b.deliverAll(), strings.Join(b.left, ", "); delivered != test.delivered || dropped != test.dropped {
			t.Errorf("%s: delivered %q, dropped %q", test.name, delivered, dropped)
		}
	}
}

func TestAMinionThatIsTurnedBackKeepsItsTurnOnce(t *testing.T) {
	for times, want := range []string{"w1 d2", "w1 d2", "d2 w1"} {
		b := newBench(4)
		b.keepAll("w1 d2")
		for range times {
			b.turnBack(b.next(toA, "a", false, start))
		}
		if got := b.deliverAll(); got != want {
			t.Errorf("turned back %d times: delivered %q, want %q", times, got, want)
		}
	}
}

func TestCopiesLeaveRoomAndAreKeptOnlyWhenDue(t *testing.T) {
	b := newBench(4)
	due, waiting := entry("w1"), entry("w2")
	due.due = start.Add(time.Second)
	if !b.copy(due) || !b.copy(waiting) || b.copy(entry("w3")) {
		t.Fatal("copies do not get half of the room")
	}
	b.keepAll("d4 d5")
	b.sweep(start)
	early := b.deliverAll()
	b.sweep(due.due)
	if late := b.deliverAll(); early != "d4, d5" || late != "w1" || b.left != nil {
		t.Fatalf("delivered %q and then %q, dropped %q", early, late, b.left)
	}
}

func TestWhatEndsAKeptRequest(t *testing.T) {
	for want, happen := range map[string]func(b *bench, e *Entry){
		"w1 too_old": func(b *bench, e *Entry) { b.sweep(e.Received.Add(b.Age + 1)) },
		"w1 no_room": func(b *bench, _ *Entry) { b.Size = 0; b.sweep(start) },
		"w1 refused": func(b *bench, e *Entry) {
			e.Other = "b"
			b.retry(b.next(toA, "a", false, start), "a", false, start)
			b.retry(b.next(destination{"pool", "b"}, "b", false, start), "b", false, start)
		},
		"w1 refused ": func(b *bench, _ *Entry) {
			for i := range maxSends {
				now := start.Add(time.Duration(i) * afterLoss)
				if b.retry(b.next(toA, "a", false, now), "a", true, now); b.next(toA, "a", false, now) != nil {
					t.Error("a request that was just lost is sent again at once")
				}
			}
		},
		"": func(b *bench, _ *Entry) {
			if b.retry(b.next(toA, "stranger", false, start), "stranger", false, start); b.next(toA, "stranger", false, start) != nil || b.deliverAll() != "w1" {
				t.Error("a master that could not read it is asked again, or its own is not")
			}
		},
	} {
		b, e := newBench(4), entry("w1")
		b.keep(e)
		if happen(b, e); strings.Join(b.left, ", ") != strings.TrimSpace(want) || b.size != 0 {
			t.Errorf("got %q and %d bytes, want %q", b.left, b.size, want)
		}
	}
}

func TestEveryRequestLeavesOnceAndTheBoundHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, kept := newBench(6), 0
		var sent []*Entry
		for range rapid.IntRange(0, 60).Draw(t, "steps") {
			switch step := rapid.IntRange(0, 5).Draw(t, "step"); {
			case step < 3:
				b.keep(entry(rapid.StringMatching(`[a-c][0-9]`).Draw(t, "request")))
				kept++
			case step == 3:
				if e := b.next(toA, "a", false, start); e != nil {
					sent = append(sent, e)
				}
			case len(sent) > 0:
				if step == 4 {
					b.retry(sent[0], "a", true, start.Add(-afterLoss))
				} else {
					b.remove(sent[0], report.KeptDelivered)
				}
				sent = slices.Delete(sent, 0, 1)
			}
			if b.size > b.Size {
				t.Fatalf("it holds %d bytes", b.size)
			}
		}
		for _, e := range sent {
			b.unsent(e)
		}
		delivered := len(strings.Fields(b.deliverAll()))
		if delivered+len(b.left) != kept || b.size != 0 || len(b.entries)+len(b.held)+len(b.backlogs) != 0 {
			t.Fatalf("of %d, %d were delivered at the end and %d before; left: %+v", kept, delivered, len(b.left), b.store)
		}
	})
}

func TestAPostponedRequestKeepsItsPlaceButNotForEver(t *testing.T) {
	b := newBench(4)
	b.keepAll("w1 w2 d3")
	b.postpone(b.next(toA, "a", false, start), start)
	if got := b.deliverAll(); got != "d3" {
		t.Errorf("meanwhile, delivered %q", got)
	}
	for i := 1; i <= maxPostponed; i++ {
		now := start.Add(time.Duration(i) * postponeBy)
		if e := b.next(toA, "a", false, now); name(e) != "w1" || b.postpone(e, now) != (i < maxPostponed) {
			t.Fatalf("question %d is about %+v", i, e)
		}
	}
}
