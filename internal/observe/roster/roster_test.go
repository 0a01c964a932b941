package roster

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/saltweir/saltweir/internal/state/store"
	"github.com/saltweir/saltweir/report"
)

func options() Options {
	return Options{
		Grace: 15 * time.Second, StartupGrace: 30 * time.Second, ForgetAfter: time.Hour, MaxMinions: 100,
		Named: map[string]bool{"zmq": true, "lane2": true},
	}
}

// world plays the proxy and the clock.
type world struct {
	*Roster
	now     time.Time
	serial  uint64
	changes []string
}

func newWorld() *world {
	return &world{Roster: New(options(), nil), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func peer(address string) netip.AddrPort { return netip.AddrPortFrom(netip.MustParseAddr(address), 1) }

func (w *world) signIn(pool, id, key string, outcome report.Outcome) {
	w.Report(&report.Request{
		Pool: pool, Master: "a", Peer: peer("192.0.2.1"), MinionID: id, Version: 3, Kind: report.KindSignIn, Received: w.now,
		Outcome: outcome, Verified: outcome == report.Accepted, Fingerprint: report.Fingerprint{Body: key},
	})
}

func (w *world) accept(id string) { w.signIn("zmq", id, "key", report.Accepted) }

// subscribeAt returns what closes the subscription.
func (w *world) subscribeAt(pool, id, address string) func() {
	w.serial++
	e := report.Subscription{Pool: pool, Serial: w.serial, Peer: peer(address), MinionID: id, Master: "a", Open: true}
	w.Report(new(e))
	e.Open = false
	return func() { w.Report(&e) }
}

func (w *world) subscribe(id string) func() { return w.subscribeAt("zmq", id, "192.0.2.1") }

// join brings a minion to presence, and drops the change.
func (w *world) join(id string) func() {
	w.accept(id)
	leave := w.subscribe(id)
	w.wait(3)
	w.changes = nil
	return leave
}

func (w *world) saltCall(id string) {
	w.accept(id)
	leave := w.subscribe(id)
	w.wait(1)
	leave()
}

func (w *world) wait(seconds int) {
	for range seconds * 5 {
		w.now = w.now.Add(200 * time.Millisecond)
		for _, c := range w.Advance(w.now, 200*time.Millisecond) {
			w.changes = append(w.changes, map[bool]string{true: "+", false: "-"}[c.Present]+c.ID)
		}
		w.Show(func() {})
	}
}

func (w *world) restart(t testing.TB, opts Options) {
	w.Roster = New(opts, saved(t, t.TempDir(), w.Save))
}

func saved(t testing.TB, dir string, save func(*store.Batch)) store.Contents {
	var stored store.Contents
	for _, save := range []func(*store.Batch){save, func(*store.Batch) {}} {
		s, contents, err := store.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		var b store.Batch
		if save(&b); s.Write(&b) != nil || s.Close() != nil {
			t.Fatal("not saved")
		}
		stored = contents
	}
	return stored
}

func (w *world) ids(q Query) string {
	q.Limit = 1000
	var ids []string
	for _, m := range w.List(q).Minions {
		ids = append(ids, m.ID)
	}
	return strings.Join(ids, " ")
}

func TestPresence(t *testing.T) {
	for name, c := range map[string]struct {
		play func(w *world)
		want string
	}{
		"a daemon starts":            {func(w *world) { w.accept("web"); w.subscribe("web"); w.wait(3) }, "+web"},
		"nobody vouches for it":      {func(w *world) { w.signIn("zmq", "web", "key", report.Pending); w.subscribe("web"); w.wait(60) }, ""},
		"it is verified later":       {func(w *world) { w.subscribe("web"); w.wait(60); w.accept("web"); w.wait(1) }, "+web"},
		"salt-call with no daemon":   {func(w *world) { w.saltCall("web"); w.wait(60) }, ""},
		"salt-call beside a daemon":  {func(w *world) { w.join("web"); w.saltCall("web"); w.wait(60) }, ""},
		"within the grace":           {func(w *world) { w.join("web")(); w.wait(15) }, ""},
		"after the grace":            {func(w *world) { w.join("web")(); w.wait(16) }, "-web"},
		"back at the last moment":    {func(w *world) { w.join("web")(); w.wait(14); w.subscribe("web"); w.wait(60) }, ""},
		"back too late":              {func(w *world) { w.join("web")(); w.wait(16); w.subscribe("web"); w.wait(3) }, "-web +web"},
		"one of two lanes closes":    {func(w *world) { w.subscribeAt("lane2", "web", "192.0.2.1"); w.join("web")(); w.wait(60) }, ""},
		"a neighbour behind the NAT": {func(w *world) { w.join("db"); w.join("web")(); w.wait(60) }, "-web"},
		"it goes over to tcp":        {func(w *world) { w.join("web")(); w.signIn("tcp", "web", "key", report.Accepted); w.wait(60) }, ""},
		"each leaving has its own grace": {func(w *world) {
			w.join("web")()
			w.wait(5)
			w.join("web")()
			w.wait(14)
		}, ""},
		"salt-call from cron hides no dead daemon": {func(w *world) {
			w.join("web")()
			for range 4 {
				w.wait(4)
				w.saltCall("web")
			}
			w.wait(1)
		}, "-web"},
		"saltweir restarts":           {func(w *world) { w.join("web"); w.restart(t, options()); w.wait(29); w.subscribe("web"); w.wait(60) }, ""},
		"it died while we were away":  {func(w *world) { w.join("web"); w.restart(t, options()); w.wait(31) }, "-web"},
		"it was lost before we went":  {func(w *world) { w.join("web")(); w.wait(16); w.restart(t, options()); w.wait(60) }, "-web"},
		"its pool has since gone tcp": {func(w *world) { w.join("web"); w.restart(t, Options{}); w.wait(60) }, ""},
	} {
		w := newWorld()
		c.play(w)
		if got := strings.Join(w.changes, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPresenceFollowsItsEventsAndTheTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		id := rapid.SampledFrom([]string{"a", "b", "c"})
		open, accepted := map[string][]func(){}, map[string]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"accept":    func(t *rapid.T) { id := id.Draw(t, "id"); w.accept(id); accepted[id] = true },
			"subscribe": func(t *rapid.T) { id := id.Draw(t, "id"); open[id] = append(open[id], w.subscribe(id)) },
			"wait":      func(t *rapid.T) { w.wait(rapid.IntRange(1, 20).Draw(t, "seconds")) },
			"leave": func(t *rapid.T) {
				if id := id.Draw(t, "id"); len(open[id]) > 0 {
					i := rapid.IntRange(0, len(open[id])-1).Draw(t, "which")
					open[id][i]()
					open[id] = slices.Delete(open[id], i, i+1)
				}
			},
			"forget": func(*rapid.T) {
				for _, id := range w.Forget(func(string) bool { return true }, w.now).Forgotten {
					delete(accepted, id)
				}
			},
		})
		w.wait(20)

		told := map[string]bool{}
		for _, change := range w.changes {
			if told[change[1:]] == (change[0] == '+') {
				t.Fatalf("%s repeats what was known, in %v", change, w.changes)
			}
			told[change[1:]] = change[0] == '+'
		}
		want := Counts{Known: len(accepted)}
		for _, id := range []string{"a", "b", "c"} {
			truth := accepted[id] && len(open[id]) > 0
			if listed := strings.Contains(w.ids(Query{State: Present}), id); told[id] != truth || listed != truth {
				t.Fatalf("%s: told %t, listed %t, truth %t", id, told[id], listed, truth)
			}
			if truth {
				want.Present++
			} else if len(open[id]) > 0 {
				want.Unverified++
			}
		}
		if got := w.Counts(); got != want || len(w.minions) != want.Known+want.Unverified || w.List(Query{}).Total != want.Known {
			t.Fatalf("counts %+v, want %+v; %d held", got, want, len(w.minions))
		}
	})
}

func TestAChangeIsListedOnlyOnceShown(t *testing.T) {
	w := newWorld()
	w.join("web")()
	w.Advance(w.now, time.Minute)
	if changes := w.Advance(w.now, 0); len(changes) != 1 || w.ids(Query{State: Present}) != "web" {
		t.Fatalf("changes %v, present %q", changes, w.ids(Query{State: Present}))
	}
	w.Show(func() {})
	if got := w.ids(Query{State: Absent}); got != "web" {
		t.Errorf("absent: %q", got)
	}
}

func TestOnTCPNothingIsGuessed(t *testing.T) {
	w := newWorld()
	w.signIn("tcp", "web", "key", report.Accepted)
	w.subscribeAt("tcp", "", "192.0.2.1")
	w.wait(60)
	page := w.List(Query{Limit: 1})
	if m := page.Minions[0]; m.Present != nil || m.Address != "192.0.2.1" || page.Counts != (Counts{Known: 1, Unnamed: 1}) || w.changes != nil {
		t.Errorf("got %+v and %v", page, w.changes)
	}
}

func TestAnIDInAnOldEnvelopeProvesNothing(t *testing.T) {
	w := newWorld()
	for version, id := range map[int]string{2: "made-up", 3: "web"} {
		w.Report(&report.Request{Pool: "zmq", MinionID: id, Version: version, Kind: report.KindEncrypted, Verified: true})
	}
	if got := w.ids(Query{}); got != "web" {
		t.Errorf("listed %q", got)
	}
}

func TestMembersAreThoseWhoWouldNeedAStandby(t *testing.T) {
	w := newWorld()
	w.accept("long-ago")
	w.join("idle")
	w.now = w.now.Add(48 * time.Hour)
	w.join("lost")()
	w.join("deleted")
	w.signIn("zmq", "deleted", "key", report.Pending)
	w.signIn("zmq", "idle", "a stranger's key", report.Rejected)
	w.saltCall("calls")
	w.signIn("tcp", "elsewhere", "key", report.Accepted)
	w.wait(20)
	if got := w.Members("zmq", w.now); !slices.Equal(got, []Member{{"calls", false}, {"idle", true}}) {
		t.Errorf("got %v", got)
	}
}

func TestAFailoverIsSavedInStepsAndWhollyAtAStop(t *testing.T) {
	const size = 3*movesPerSave + 1
	opts := options()
	opts.MaxMinions = size
	w := newWorld()
	w.Roster = New(opts, nil)
	for i := range size {
		w.accept(fmt.Sprint("web", i))
		w.subscribe(fmt.Sprint("web", i))
	}
	w.wait(3)
	w.Save(&store.Batch{})
	for i := range uint64(size) {
		w.Report(&report.Subscription{Pool: "zmq", Serial: i + 1, Master: "b", Open: true})
	}
	dir := t.TempDir()
	for i, save := range []func(*store.Batch){w.Save, w.Save, w.SaveAll} {
		page := New(opts, saved(t, dir, save)).List(Query{Limit: size})
		onB := len(slices.DeleteFunc(page.Minions, func(m Minion) bool { return m.Master != "b" }))
		if want := []int{movesPerSave, 2 * movesPerSave, size}[i]; onB != want {
			t.Errorf("after save %d the folder has %d minions on the new master, want %d", i+1, onB, want)
		}
	}
}

func TestClones(t *testing.T) {
	w := newWorld()
	w.join("web")
	w.join("lanes")
	w.subscribeAt("lane2", "lanes", "192.0.2.8")
	leave := w.subscribeAt("zmq", "web", "192.0.2.9")
	if w.wait(60); w.Clones() != nil {
		t.Error("a minion that changed its address is called a clone")
	}
	if w.wait(40); fmt.Sprint(w.Clones()) != "[{web [192.0.2.1 192.0.2.9]}]" {
		t.Errorf("got %v", w.Clones())
	}
	if got := w.ids(Query{Network: netip.MustParsePrefix("192.0.2.9/32")}); got != "web" {
		t.Errorf("at the second address: %q", got)
	}
	if leave(); w.Clones() != nil {
		t.Error("it did not clear")
	}
}

func TestFiltersAndPages(t *testing.T) {
	w := newWorld()
	for _, id := range []string{"web2", "db1", "web1"} {
		w.join(id)
	}
	w.accept("web3")
	w.signIn("tcp", "\x1b[2J", "key", report.Accepted)
	for want, q := range map[string]Query{
		"web1 web2 web3": {ID: Glob("web*")},
		"web2":           {ID: Glob("web[!1]"), State: Present},
		"web3":           {State: Absent},
		`\x1b[2J`:        {State: Unknown, Pool: "tcp", Master: "a"},
		"web2 web3":      {After: "web1"},
		"":               {Master: "b"},
	} {
		if got := w.ids(q); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	first := w.List(Query{Limit: 3})
	second := w.List(Query{Limit: 2, After: first.Next})
	if first.Next != "web1" || first.Total != 5 || len(second.Minions) != 2 || second.Next != "" {
		t.Errorf("got %+v, then %+v", first, second)
	}
	if got := w.ids(Query{ID: Glob(`\x1b[2J`)}); got != `\x1b[2J` {
		t.Errorf("an odd id does not match itself: %q", got)
	}
}

func TestForgetting(t *testing.T) {
	w := newWorld()
	w.join("present")
	w.join("old")()
	w.wait(20)
	w.now = w.now.Add(2 * time.Hour)
	w.join("recent")()
	w.wait(20)
	dir := t.TempDir()
	saved(t, dir, w.Save)

	if got := w.Expire(w.now); !slices.Equal(got, []string{"old"}) {
		t.Errorf("by age: %v", got)
	}
	if got := w.Forget(func(string) bool { return true }, w.now); fmt.Sprint(got) != "{[recent] [present]}" {
		t.Errorf("by hand: %v", got)
	}
	w.accept("old")
	w.Roster = New(options(), saved(t, dir, w.Save))
	if got := w.ids(Query{}); got != "old present" {
		t.Errorf("after a restart: %q", got)
	}
}

func TestAFloodOfIDsLeavesNothingBehind(t *testing.T) {
	w := newWorld()
	w.join("web")
	for i := range 10_000 {
		id := fmt.Sprint("made-up", i)
		w.subscribe(id)()
		w.signIn("zmq", id, "key", report.Pending)
	}
	if w.wait(3); len(w.minions) != 1 || len(w.subs) != 1 || len(w.settling) != 0 {
		t.Errorf("%d minions, %d subscriptions, %d timers", len(w.minions), len(w.subs), len(w.settling))
	}

	// Under auto_accept the master vouches for them all.
	for i := range 10_000 {
		w.now = w.now.Add(time.Millisecond)
		w.accept(fmt.Sprint("made-up", i))
	}
	if len(w.minions) != 100 || !w.TurnedAway().Equal(w.now) {
		t.Fatalf("%d minions; turned away at %v", len(w.minions), w.TurnedAway())
	}
	if gone := w.Expire(w.now); len(gone) != 11 || slices.Contains(gone, "web") || !slices.Contains(gone, "made-up0") {
		t.Errorf("made room by forgetting %v", gone)
	}
}

func TestATCPMinionWhoseIDCannotBeReadIsNotCalledLost(t *testing.T) {
	w := newWorld()
	leave := w.join("web")
	leave()
	unread := report.Subscription{Pool: "zmq", Transport: "tcp", Serial: 100, Peer: peer("192.0.2.1"), Open: true}
	w.Report(new(unread))
	w.accept("db")
	w.wait(60)
	if len(w.changes) > 0 || w.ids(Query{State: Unknown}) != "db" {
		t.Errorf("got the changes %v, and %q unknown; want none, and db", w.changes, w.ids(Query{State: Unknown}))
	}
	unread.Open = false
	w.Report(&unread)
	w.wait(16)
	if !slices.Equal(w.changes, []string{"-web"}) {
		t.Errorf("once nothing is subscribed from its address, got %v, want web lost", w.changes)
	}

	unread.Serial, unread.Open = 101, true
	w.Report(&unread)
	leave = w.join("neighbour")
	w.wait(120)
	leave()
	if w.wait(16); !slices.Equal(w.changes, []string{"-neighbour"}) {
		t.Errorf("beside an older subscription, got %v, want the neighbour lost", w.changes)
	}
}
