package roster

import (
	"reflect"
	"strings"
	"testing"
)

// follows has w copy the holder's roster each second, in pages of two.
func (w *world) follows(holder *world, seconds int) {
	for range seconds {
		w.Vouch()
		for after, more := "", true; more; {
			page := holder.List(Query{After: after, Limit: 2})
			w.Adopt(page, after, []string{"zmq"})
			after, more = page.Next, page.Next != ""
		}
		w.wait(1)
	}
}

func TestThePassiveHostHasTheHoldersRoster(t *testing.T) {
	holder, passive := newWorld(), newWorld()
	expect := func(known, present, changes string) {
		t.Helper()
		got := [3]string{passive.ids(Query{}), passive.ids(Query{State: Present}), strings.Join(passive.changes, " ")}
		if want := [3]string{known, present, changes}; got != want || passive.Counts().Present != len(strings.Fields(present)) {
			t.Fatalf("got %q and %+v, want %q", got, passive.Counts(), want)
		}
	}
	leave := holder.join("a")
	holder.join("b")
	holder.join("c")
	holder.saltCall("d")
	passive.signIn("lane2", "own", "key", "accepted")
	// It was the holder before, and has a dead subscription of that time.
	dead := passive.join("b")
	passive.follows(holder, 5)
	dead()
	passive.follows(holder, 100)
	expect("a b c d own", "a b c", "")
	theirs, _ := holder.Lookup("a")
	ours, _ := passive.Lookup("a")
	if ours.Subscriptions = theirs.Subscriptions; !reflect.DeepEqual(ours, theirs) {
		t.Errorf("got %+v, want %+v", ours, theirs)
	}

	leave()
	holder.wait(20)
	holder.Forget(Glob("d"), holder.now)
	passive.follows(holder, 1)
	expect("a b c own", "b c", "")

	// After a takeover, only one that does not come back is news.
	passive.subscribe("b")
	passive.wait(25)
	expect("a b c own", "b c", "")
	passive.wait(10)
	expect("a b c own", "b", "-c")
}
