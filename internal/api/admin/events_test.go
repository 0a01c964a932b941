package admin_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/roster"
	"github.com/saltweir/saltweir/report"
)

func newJournal() *journal.Journal {
	return journal.New(journal.Options{MaxEvents: 5000, MaxAge: time.Hour}, nil, 100)
}

func record(j *journal.Journal, n int) {
	for range n {
		j.Add(journal.Entry{Type: journal.MinionNew, ID: "web", Message: "two\nlines"})
	}
	j.Number(time.Now())
	j.Show()
}

func serveJournal(t *testing.T) (*journal.Journal, string) {
	j, from := newJournal(), sources(report.Status{})
	from.Events = j.Read
	return j, serve(t, from)
}

func TestEventsAfter(t *testing.T) {
	j, address := serveJournal(t)
	record(j, 3)
	for query, want := range map[string]string{
		"": "[101 102 103] false", "?after=101&limit=1": "[102] true", "?after=103": "[] false", "?after=999": "[] false",
	} {
		var page journal.Page
		_, body := call(t, "GET", address, "/api/v1/events"+query)
		if err := json.Unmarshal([]byte(body), &page); err != nil || page.Events == nil || page.LastSeq != 103 {
			t.Fatalf("%s: %s", query, body)
		}
		var seqs []uint64
		for _, e := range page.Events {
			seqs = append(seqs, e.Seq)
		}
		if got := fmt.Sprint(seqs, page.More); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
}

func openStream(t *testing.T, address, query, lastID string) *http.Response {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), "GET", "http://"+address+"/api/v1/events/stream"+query, nil)
	request.Header.Set("Last-Event-ID", lastID)
	request.Close = true
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func TestTheStreamMissesAndRepeatsNothing(t *testing.T) {
	j, address := serveJournal(t)
	record(j, 2500)
	streams := map[*http.Response]uint64{
		openStream(t, address, "?after=0", ""):     101,
		openStream(t, address, "?after=0", "2000"): 2001,
		openStream(t, address, "", ""):             2601,
		openStream(t, address, "?after=9999", ""):  2601,
	}
	record(j, 2)
	for response, next := range streams {
		for lines := bufio.NewScanner(response.Body); next <= 2602; {
			if !lines.Scan() {
				t.Fatalf("it ended before %d: %v", next, lines.Err())
			}
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				var e journal.Entry
				if err := json.Unmarshal([]byte(data), &e); err != nil || e.Seq != next {
					t.Fatalf("got %s, want number %d", data, next)
				}
				next++
			}
		}
	}
}

func TestStreamsCannotCrowdOutHealthChecks(t *testing.T) {
	_, address := serveJournal(t)
	refused := 0
	for range 70 {
		if openStream(t, address, "", "").StatusCode == http.StatusServiceUnavailable {
			refused++
		}
	}
	if response, _ := call(t, "GET", address, "/healthz"); response.StatusCode != http.StatusOK || refused != 70-16 {
		t.Errorf("/healthz: %s, with %d streams refused", response.Status, refused)
	}
}

func TestMinionsAreFilteredAndStayText(t *testing.T) {
	minions, from := roster.New(roster.Options{MaxMinions: 10, Named: map[string]bool{"default": true}}, nil), sources(report.Status{})
	for i, id := range []string{"web1", "web2", "<b>\x1b\xff"} {
		minions.Report(&report.Request{
			Pool: "default", Master: "a", MinionID: id, Kind: report.KindSignIn, Verified: true,
			Peer: netip.MustParseAddrPort(fmt.Sprintf("192.0.2.%d:1", i)),
		})
	}
	from.Minions = minions.List
	address := serve(t, from)
	for query, want := range map[string]string{
		"?id=web*&limit=1": "web1", "?after=web1": "web2", "?address=192.0.2.1": "web2", "?address=192.0.2.0/31&master=a": "web1web2",
		"?state=present": "", "?pool=other": "", "?limit=1&state=absent": `<b>\x1b\xff`,
	} {
		var page roster.Page
		_, body := call(t, "GET", address, "/api/v1/minions"+query)
		if err := json.Unmarshal([]byte(body), &page); err != nil || page.Minions == nil || strings.Contains(body, "<") {
			t.Fatalf("%s: %s", query, body)
		}
		got := ""
		for _, m := range page.Minions {
			got += m.ID
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestABadParameterIsNamed(t *testing.T) {
	address := serve(t, sources(report.Status{}))
	for path, want := range map[string]string{
		"minions?present=true": `no parameter "present"`, "minions?state=up": `state is "up"`, "minions?limit=0": `limit is "0"`,
		"minions?address=web": `address is "web"`, "events?after=-1": `after is "-1"`, "events/stream?after=x": `after is "x"`,
	} {
		if response, body := call(t, "GET", address, "/api/v1/"+path); response.StatusCode != http.StatusBadRequest || !strings.Contains(body, want) {
			t.Errorf("%s: %s %s", path, response.Status, body)
		}
	}
}
