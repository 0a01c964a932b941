package journal

import (
	"encoding/json"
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

func epoch() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func everything(j *Journal, now time.Time) []Entry {
	j.Number(now)
	j.Show()
	page, _ := j.Read(0, 1<<20)
	return page.Events
}

func types(entries []Entry) string {
	var all []string
	for _, e := range entries {
		all = append(all, string(e.Type))
	}
	return strings.Join(all, " ")
}

func signIn(id string, outcome report.Outcome, at time.Duration) *report.Request {
	return &report.Request{
		Kind: report.KindSignIn, MinionID: id, Outcome: outcome, Received: epoch().Add(at),
		Peer: netip.MustParseAddrPort("192.0.2.7:1"), Fingerprint: report.Fingerprint{Body: "aa:bb"},
	}
}

func TestWhatIsRecorded(t *testing.T) {
	lookup := func(changed bool, failure string) *report.Lookup {
		return &report.Lookup{Start: epoch(), Name: "salt", Changed: changed, Error: failure}
	}
	for name, c := range map[string]struct {
		events []report.Event
		want   string
	}{
		"masters":  {[]report.Event{&report.Health{}, &report.Move{}, &report.Serving{}}, "master.health master.changed"},
		"accepted": {[]report.Event{signIn("web", report.Accepted, 0), signIn("web", report.Abandoned, 0)}, ""},
		"a pending minion that keeps asking": {[]report.Event{
			signIn("web", report.Pending, 0), signIn("web", report.Pending, 10*time.Second),
			signIn("web", report.Rejected, time.Minute), signIn("web", report.Pending, 2*time.Hour),
		}, "auth.pending auth.rejected auth.pending"},
		"a name that fails for a while": {[]report.Event{
			lookup(true, ""), lookup(false, ""), lookup(false, "timeout"), lookup(false, "timeout"), lookup(false, ""), lookup(false, ""),
		}, "dns.changed dns.failed dns.changed"},
	} {
		j := New(Options{MaxEvents: 10, MaxAge: time.Hour}, nil, 0)
		for _, e := range c.events {
			j.Report(e)
		}
		if got := types(everything(j, epoch())); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARefusalNamesItsSenderHarmlessly(t *testing.T) {
	j := New(Options{MaxEvents: 10, MaxAge: time.Hour}, nil, 0)
	j.Report(signIn("\x1b[2J\xff<b>", report.Rejected, 0))
	e := everything(j, epoch())[0]
	if e.ID != `\x1b[2J\xff<b>` || e.Address != "192.0.2.7" || e.Fingerprint != "aa:bb" || strings.Contains(e.Message, "\x1b") {
		t.Errorf("got %+v", e)
	}
	if text, _ := json.Marshal(e); strings.Contains(string(text), "<") {
		t.Errorf("markup in %s", text)
	}
}

func TestAFloodPushesOutOnlyItsOwnKind(t *testing.T) {
	j := New(Options{MaxEvents: 50, MaxAge: time.Hour}, nil, 0)
	j.Report(&report.Move{From: "a", To: "b"})
	for i := range 50_000 {
		j.Report(signIn(fmt.Sprint("made-up", i), report.Pending, 0))
	}
	if n := len(j.inbox.entries); n > refusalBurst+1 {
		t.Errorf("%d entries wait", n)
	}
	for range 100 {
		j.Add(Entry{Type: MinionNew}, Entry{Type: MasterHealth}, Entry{Type: FindingRaised})
	}
	j.Report(signIn("later", report.Pending, time.Minute))
	all := everything(j, epoch())
	if len(all) != 201 || all[0].Type != MasterChanged || all[200].Omitted != 50_000-refusalBurst {
		t.Errorf("kept %d, from %+v to %+v", len(all), all[0], all[len(all)-1])
	}
}

func TestAnEntryIsSeenOnlyOnceShown(t *testing.T) {
	j := New(Options{MaxEvents: 10, MaxAge: time.Hour}, nil, 7)
	j.Add(Entry{Type: MinionNew})
	j.Number(epoch())
	page, more := j.Read(0, 10)
	if len(page.Events) != 0 || page.LastSeq != 7 {
		t.Fatalf("got %+v", page)
	}
	j.Show()
	<-more
	if page, _ = j.Read(0, 10); len(page.Events) != 1 || page.Events[0].Seq != 8 {
		t.Errorf("got %+v", page)
	}
}

func TestPagesCoverTheJournalOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j := New(Options{MaxEvents: rapid.IntRange(1, 20).Draw(t, "max"), MaxAge: time.Hour}, nil, 0)
		for _, kind := range rapid.SliceOf(rapid.SampledFrom([]Type{MinionNew, MasterChanged, AuthPending})).Draw(t, "types") {
			j.Add(Entry{Type: kind})
		}
		want, limit := everything(j, epoch()), rapid.IntRange(1, 5).Draw(t, "limit")
		var got []Entry
		for after, more := uint64(0), true; more; {
			page, _ := j.Read(after, limit)
			for _, e := range page.Events {
				if e.Seq <= after {
					t.Fatalf("%d follows %d", e.Seq, after)
				}
				got, after = append(got, e), e.Seq
			}
			more = page.More
		}
		if !slices.EqualFunc(got, want, func(a, b Entry) bool { return a.Seq == b.Seq }) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestTheFileHoldsNoMoreThanTheBounds(t *testing.T) {
	dir := t.TempDir()
	s, _, err := store.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	j := New(Options{MaxEvents: 2, MaxAge: time.Hour}, nil, 0)
	for i, kind := range []Type{MasterChanged, MinionNew, MinionNew, MinionLost} {
		j.Add(Entry{Type: kind})
		j.Number(epoch().Add(time.Duration(i) * 25 * time.Minute))
		var b store.Batch
		if j.Save(&b); s.Write(&b) != nil {
			t.Fatal("not written")
		}
	}
	_ = s.Close()

	s, stored, err := store.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	page, _ := New(Options{MaxEvents: 100, MaxAge: time.Hour}, stored, 0).Read(0, 100)
	if got := types(page.Events); got != "minion.new minion.lost" || page.LastSeq != 4 || page.Journal != j.id {
		t.Errorf("got %+v", page)
	}
}
