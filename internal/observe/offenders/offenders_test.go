package offenders

import (
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/saltweir/saltweir/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func peer(address string) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(address), 40001)
}

func TestRankings(t *testing.T) {
	a, mappedA, b := peer("192.0.2.1"), peer("::ffff:192.0.2.1"), peer("192.0.2.2")
	tracker := New()
	for _, e := range []report.Event{
		&report.Request{Peer: a, MinionID: "web\n1"}, &report.Request{Peer: b, MinionID: "db"}, &report.Request{Peer: b},
		&report.Refusal{Peer: a, MinionID: "db"}, &report.Refusal{},
		&report.Connection{Peer: a, Open: true}, &report.Connection{Peer: mappedA, Open: true}, &report.Connection{Peer: a},
		&report.Connection{Peer: b, Open: true}, &report.Connection{Peer: b},
		&report.Subscription{Serial: 1, MinionID: "db", Open: true},
		&report.Subscription{Serial: 1, MinionID: "db", Master: "the next", Open: true},
		&report.Subscription{Serial: 2, MinionID: "db", Open: true}, &report.Subscription{Serial: 2, MinionID: "db"},
		&report.Subscription{Serial: 3, Open: true},
	} {
		tracker.Report(e)
	}
	got := tracker.Top()
	want := Top{
		Since: got.Since,
		Addresses: Rankings{
			Requests:          []Offender{{Address: "192.0.2.2", Count: 2}, {Address: "192.0.2.1", Count: 1}},
			ConnectionsOpened: []Offender{{Address: "192.0.2.1", Count: 2}, {Address: "192.0.2.2", Count: 1}},
			ConnectionsOpen:   []Offender{{Address: "192.0.2.1", Count: 1}},
			Refusals:          []Offender{{Address: "192.0.2.1", Count: 1}},
		},
		IDs: Rankings{
			Requests:          []Offender{{ID: "db", Count: 1}, {ID: `web\n1`, Count: 1}},
			ConnectionsOpened: []Offender{{ID: "db", Count: 2}},
			ConnectionsOpen:   []Offender{{ID: "db", Count: 1}},
			Refusals:          []Offender{{ID: "db", Count: 1}},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOnlyTheWorstAreListed(t *testing.T) {
	tracker := New()
	var want []Offender
	for n := 100; n > 0; n-- {
		want = append(want, Offender{ID: strconv.Itoa(n), Count: n})
		for range n {
			tracker.Report(&report.Request{MinionID: strconv.Itoa(n)})
		}
	}
	if got := tracker.Top().IDs.Requests; !slices.Equal(got, want[:listed]) {
		t.Errorf("got %v", got)
	}
}

func TestCountsAgeOutButOpenConnectionsStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, began := New(), time.Now()
		open := &report.Connection{Peer: peer("192.0.2.1"), Open: true}
		tracker.Report(open)
		<-time.After(5*time.Minute + 59*time.Second)
		if top := tracker.Top(); len(top.Addresses.ConnectionsOpened) != 1 || !top.Since.Equal(began) {
			t.Errorf("within the window: %+v", top)
		}
		<-time.After(time.Second)
		if top := tracker.Top(); len(top.Addresses.ConnectionsOpened) != 0 || !top.Since.Equal(began.Add(time.Minute)) {
			t.Errorf("after the window: %+v", top)
		}
		tracker.Report(open)
		if top := tracker.Top().Addresses; top.ConnectionsOpened[0].Count != 1 || top.ConnectionsOpen[0].Count != 2 {
			t.Errorf("with the first minute's memory reused: %+v", top)
		}
	})
}

func TestHeavyHitterSurvivesAFloodInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := New()
		for range 1000 {
			tracker.Report(&report.Request{MinionID: "heavy"})
		}
		var flood sync.WaitGroup
		for sender := range 4 {
			flood.Go(func() {
				for i := range 50_000 {
					serial, id := uint64(i*4+sender), strconv.Itoa(i*4+sender)
					tracker.Report(&report.Request{MinionID: id})
					tracker.Report(&report.Subscription{Serial: serial, MinionID: id, Open: true})
					tracker.Report(&report.Subscription{Serial: serial, MinionID: id})
				}
			})
		}
		tracker.Top()
		flood.Wait()
		if worst := tracker.Top().IDs.Requests[0]; worst.ID != "heavy" || worst.Count < 800 {
			t.Errorf("worst = %+v", worst)
		}
		ids := &tracker.ids
		if names := len(ids.requests.totals(0)) + len(ids.opened.totals(0)); names > 2*capacity {
			t.Errorf("%d names are remembered", names)
		}
		if left := len(ids.open.totals()) + len(tracker.subscribed); left != 0 {
			t.Errorf("%d entries outlive their connections", left)
		}
	})
}

func TestCountsAreNeverHighAndOnlySlightlyLow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w window[int]
		exact, events := map[int]int{}, 0
		for range rapid.IntRange(1, 10).Draw(t, "runs") {
			first, step := rapid.IntRange(1, 3000).Draw(t, "first"), rapid.IntRange(0, 1).Draw(t, "step")
			for i := range rapid.IntRange(1, 3000).Draw(t, "length") {
				w.add(first+i*step, 0)
				exact[first+i*step]++
				events++
			}
		}
		totals := w.totals(0)
		for name, count := range exact {
			if totals[name] > count || totals[name] < count-events/capacity {
				t.Fatalf("%d was counted %d times, not %d, in %d events", name, totals[name], count, events)
			}
		}
	})
}

func BenchmarkReport(b *testing.B) {
	requests := make([]report.Request, 5000)
	for i := range requests {
		address := netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})
		requests[i] = report.Request{Peer: netip.AddrPortFrom(address, 1), MinionID: "minion-" + strconv.Itoa(i)}
	}
	tracker := New()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		tracker.Report(&requests[i%len(requests)])
	}
}
