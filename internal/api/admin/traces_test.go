package admin_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/saltweir/saltweir/internal/observe/advise"
	"github.com/saltweir/saltweir/internal/observe/journal"
	"github.com/saltweir/saltweir/internal/observe/traces"
	"github.com/saltweir/saltweir/report"
)

func TestTracesAreSelected(t *testing.T) {
	ring, from := traces.New(), sources(report.Status{})
	from.Traces = ring.List
	ring.Report(&report.Request{MinionID: "web1", Master: "a", Outcome: report.OK, Received: time.Now(), MasterTime: time.Second})
	ring.Report(&report.Request{MinionID: "db", Master: "b", Pool: "west", Outcome: report.Error, Received: time.Now()})
	address := serve(t, from)
	for query, want := range map[string]string{
		"": "[{db} {web1}]", "view=slowest": "[{web1} {db}]", "view=failed": "[{db}]", "limit=1": "[{db}]",
		"minion=web*": "[{web1}]", "minion=web1&minion=db": "[{db} {web1}]", "master=a": "[{web1}]", "pool=west": "[{db}]", "minion=web": "[]",
	} {
		var page struct{ Traces []struct{ Minion string } }
		_, body := call(t, "GET", address, "/api/v1/traces?"+query)
		if err := json.Unmarshal([]byte(body), &page); err != nil || page.Traces == nil || fmt.Sprint(page.Traces) != want {
			t.Errorf("%s: got %s, want %s", query, body, want)
		}
	}
}

func TestLatestEvents(t *testing.T) {
	j, from := journal.New(journal.Options{MaxEvents: 20_000, MaxAge: time.Hour}, nil, 0), sources(report.Status{})
	from.Events = j.Read
	j.Add(journal.Entry{Type: journal.MasterChanged})
	record(j, 15_000) // more than one read of the journal gives
	j.Add(journal.Entry{Type: journal.MasterHealth})
	record(j, 1)
	address := serve(t, from)
	for query, want := range map[string]string{
		"limit=2":                       "{[{15002} {15003}] true 15003}",
		"type=master.*":                 "{[{1} {15002}] false 15003}",
		"type=master.*&after=1":         "{[{15002}] false 15003}",
		"type=dns.*&type=master.health": "{[{15002}] false 15003}",
		"after=15003":                   "{[] false 15003}",
	} {
		var page struct {
			Events  []struct{ Seq int }
			More    bool
			LastSeq int `json:"last_seq"`
		}
		_, body := call(t, "GET", address, "/api/v1/events/latest?"+query)
		if err := json.Unmarshal([]byte(body), &page); err != nil || page.Events == nil || fmt.Sprint(page) != want {
			t.Errorf("%s: got %v (%v), want %s", query, page, err, want)
		}
	}
}

func TestQuestionsArePassedOnOrRefused(t *testing.T) {
	asked, from := make(chan any, 1), sources(report.Status{})
	from.History = func(seconds int) traces.History { asked <- seconds; return traces.History{} }
	from.Advice = func(q advise.Question) advise.Report { asked <- q; return advise.Report{} }
	address := serve(t, from)
	for path, want := range map[string]any{
		"history": 600, "history?seconds=30": 30, "history?seconds=9999": 600,
		"advice": advise.Question{}, "advice?workers=8&window=2m": advise.Question{Workers: 8, Window: 2 * time.Minute},
	} {
		if response, body := call(t, "GET", address, "/api/v1/"+path); response.StatusCode != 200 {
			t.Errorf("%s: %s", path, body)
		} else if got := <-asked; got != want {
			t.Errorf("%s asked for %v, want %v", path, got, want)
		}
	}
	for path, want := range map[string]string{
		"traces?view=slow":          "use recent, slowest or failed",
		"traces?id=web":             `there is no parameter "id"`,
		"history?seconds=0":         "give a number from 1 to 600",
		"events/latest?type=master": "matches none of",
		"advice?workers=10001":      "give a number from 1 to 10000",
		"advice?window=2h":          "give a duration from 1s to 1h",
	} {
		if response, body := call(t, "GET", address, "/api/v1/"+path); response.StatusCode != 400 || !strings.Contains(body, want) {
			t.Errorf("%s: %s %s", path, response.Status, body)
		}
	}
}
